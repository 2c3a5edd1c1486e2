//! A store on a disk in memory, with records of one size so that tests can say where each lies.

use std::{
    collections::BTreeMap,
    ops::{Deref, Range},
    sync::{Arc, mpsc},
};

use bytes::Bytes;

use super::memory_disk::{MemoryDisk, Step};
use crate::{
    Error, Found, Options, Purged, Record, Recovery, preamble,
    segment::Frame,
    store::{Source, Store},
};

pub const PART_BYTES: usize = 40;
pub const RECORD_BYTES: usize = Frame::BYTES + 3 * (PART_BYTES + 12) + 4;
/// Four records fit into a segment.
pub const OPTIONS: Options =
    Options { segment_bytes: 1024, cache_bytes: 0, spare_segments: 2, create: true };
/// Offsets into a stored record.
pub const IN_FRAME: usize = 30;
pub const IN_PART_1: usize = Frame::BYTES + PART_BYTES + 1;
pub const IN_TABLE: usize = RECORD_BYTES - 10;

pub struct Rig {
    pub disk: MemoryDisk,
    pub store: Arc<Store>,
    /// Whether a restart is given the history folder.
    pub history: bool,
}

pub fn part(index: u64, position: u32) -> Bytes {
    format!("{:.<PART_BYTES$}", format!("part {position} of record {index}")).into()
}

pub fn thinned(index: u64, positions: &[u32]) -> Record {
    let parts = positions.iter().map(|position| (*position, part(index, *position))).collect();
    Record { index, label: [1; 32], parts }
}

pub fn record(index: u64) -> Record {
    thinned(index, &[0, 1, 2])
}

pub fn purged(index: u64) -> Purged {
    Purged { index, label: [index as u8; 32] }
}

/// The report of a recovery that found these records damaged, and nothing else.
pub fn damaged(indexes: Range<u64>) -> Recovery {
    Recovery { damaged: vec![indexes], ..Recovery::default() }
}

impl Rig {
    pub fn with(options: Options) -> Self {
        let disk = MemoryDisk::new(1);
        Self {
            store: Arc::new(Store::open(disk.folder(), None, options).unwrap().0),
            disk,
            history: false,
        }
    }

    /// A journal with these records, each synced on its own. The marker is still at the first.
    pub fn holding(indexes: Range<u64>) -> Self {
        let rig = Self::with(OPTIONS);
        indexes.for_each(|index| rig.write([record(index)]));
        rig
    }

    /// Like `holding`, but with every segment sealed and the marker at the end.
    pub fn sealed(indexes: Range<u64>) -> Self {
        let rig = Self::holding(indexes);
        rig.seal().and_then(|()| rig.upkeep()).unwrap();
        rig
    }

    pub fn queue(
        &self,
        records: impl IntoIterator<Item = Record>,
    ) -> mpsc::Receiver<Result<(), Error>> {
        let (sender, receiver) = mpsc::channel();
        self.append(Vec::from_iter(records), Box::new(move |result| drop(sender.send(result))));
        receiver
    }

    /// Appends and syncs one batch.
    pub fn write(&self, records: impl IntoIterator<Item = Record>) {
        let synced = self.queue(records);
        self.commit().unwrap();
        synced.try_recv().unwrap().unwrap();
    }

    /// Cuts the power and opens the journal again.
    pub fn restart(&mut self) -> Recovery {
        self.try_restart().unwrap()
    }

    pub fn try_restart(&mut self) -> Result<Recovery, Error> {
        self.disk.cut_power();
        let history = self.history.then(|| self.disk.history());
        let (store, recovery) = Store::open(self.disk.folder(), history, OPTIONS)?;
        self.store = Arc::new(store);
        Ok(recovery)
    }

    pub fn last(&self) -> Option<u64> {
        self.tail.lock().bounds().last
    }

    pub fn get(&self, index: u64) -> Found<Record> {
        self.read(index, Source::Fastest).unwrap()
    }

    /// The positions of the record's parts that can be read. Their content is checked.
    pub fn positions(&self, index: u64) -> Vec<u32> {
        let parts = self.read_parts(index, &[0, 1, 2], Source::Fastest).unwrap();
        let found = (0..).zip(parts).filter_map(|(position, it)| Some((position, it.here()?)));
        found
            .inspect(|(position, it)| assert_eq!(*it, part(index, *position)))
            .map(|it| it.0)
            .collect()
    }

    #[track_caller]
    pub fn assert_whole(&self, indexes: impl IntoIterator<Item = u64>) {
        for index in indexes {
            assert_eq!(self.get(index), Found::Here(record(index)));
        }
    }

    pub fn ranges(&self) -> Vec<(u64, u64)> {
        self.store.sealed().iter().map(|it| (it.indexes.start, it.indexes.end)).collect()
    }

    pub fn reclaim(
        &self,
        indexes: Range<u64>,
        keep: &[(u64, &[u32])],
    ) -> Result<crate::Rewritten, Error> {
        let keep: BTreeMap<_, _> = keep.iter().map(|(index, at)| (*index, at.to_vec())).collect();
        self.rewrite(indexes, &keep, |_| ())
    }

    /// The file that holds a record, and the record's offset in it.
    pub fn place(&self, index: u64) -> (String, usize) {
        let start = |name: &str| name[..20].parse::<u64>().unwrap();
        let name = self.disk.names(".seg").into_iter().rfind(|name| start(name) <= index).unwrap();
        let offset = preamble::BYTES + (index - start(&name)) as usize * RECORD_BYTES;
        (name, offset)
    }

    pub fn flip(&self, index: u64, within: usize) {
        let (name, offset) = self.place(index);
        self.disk.edit(&name, |bytes| bytes[offset + within] ^= 4);
    }

    /// The steps that the disk takes during an action.
    pub fn steps(&self, action: impl FnOnce()) -> Vec<Step> {
        let before = self.disk.state().steps.len();
        action();
        self.disk.state().steps[before..].to_vec()
    }
}

impl Deref for Rig {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}
