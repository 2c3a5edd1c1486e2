//! A state machine that keeps every message until a command drops it. Its state is one checksummed
//! file, written only when it is flushed.

use std::{
    collections::BTreeMap,
    fs,
    ops::Range,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc,
    },
};

use bytes::Bytes;
use parking_lot::Mutex;
use prost::Message;

use crate::{Committed, Flushed, Live, MachineError, Position, StateMachine, StateView};

pub const FILE: &str = "table";
pub const BODY_BYTES: usize = 4096;

/// Part 0 of an entry. Its message `n` is part `n + 1`.
#[derive(Clone, Message)]
pub struct Command {
    /// Only the next number takes effect, so a submission can be repeated.
    #[prost(uint64)]
    pub number: u64,
    #[prost(uint64, repeated)]
    pub add: Vec<u64>,
    #[prost(uint64, repeated)]
    pub drop: Vec<u64>,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Place {
    #[prost(uint64)]
    pub index: u64,
    #[prost(uint32)]
    pub position: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct Table {
    #[prost(uint64, optional)]
    pub index: Option<u64>,
    #[prost(bytes = "bytes")]
    pub mark: Bytes,
    #[prost(uint64)]
    pub next_number: u64,
    #[prost(uint64)]
    pub time_ms: u64,
    #[prost(btree_map = "uint64, message")]
    pub messages: BTreeMap<u64, Place>,
}

impl Table {
    fn load(folder: &Path) -> Result<Self, MachineError> {
        let stored = fs::read(folder.join(FILE)).unwrap_or_default();
        match stored.split_first_chunk() {
            Some((sum, rest)) if *sum == crc32fast::hash(rest).to_le_bytes() => {
                Ok(Self::decode(rest).unwrap())
            }
            _ => Err(MachineError::Damaged("the table does not match its checksum".into())),
        }
    }

    fn save(&self, folder: &Path) {
        let (encoded, draft) = (self.encode_to_vec(), folder.with_extension("draft"));
        fs::create_dir_all(folder).unwrap();
        fs::write(&draft, [&crc32fast::hash(&encoded).to_le_bytes(), &encoded[..]].concat())
            .unwrap();
        fs::rename(draft, folder.join(FILE)).unwrap();
    }
}

impl StateView for Table {
    fn position(&self) -> Option<Position> {
        self.index.map(|index| Position { index, mark: self.mark.clone() })
    }

    fn live(&self, indexes: Range<u64>, limit: usize) -> Result<Vec<Live>, MachineError> {
        let mut entries = BTreeMap::<u64, Vec<u32>>::new();
        for place in self.messages.values().filter(|place| indexes.contains(&place.index)) {
            entries.entry(place.index).or_default().push(place.position);
        }
        Ok(entries
            .into_iter()
            .take(limit)
            .map(|(index, positions)| Live { index, positions })
            .collect())
    }
}

#[derive(Default)]
struct Open {
    folder: PathBuf,
    table: Arc<Table>,
    released: Vec<(Range<u64>, u64)>,
}

#[derive(Default)]
pub struct Machine {
    open: Mutex<Open>,
    pub fails: AtomicBool,
    flushes_held: Mutex<Option<mpsc::Receiver<()>>>,
    scrubbing: Mutex<()>,
}

impl Machine {
    /// Makes flushes wait until the result is dropped, and then fail.
    pub fn hold_flushes(&self) -> mpsc::Sender<()> {
        let (hold, held) = mpsc::channel();
        *self.flushes_held.lock() = Some(held);
        hold
    }

    pub fn hold_scrubs(&self) -> impl Drop {
        self.scrubbing.lock()
    }

    pub fn table(&self) -> Arc<Table> {
        self.open.lock().table.clone()
    }
}

impl StateMachine for Machine {
    fn open(&self, folder: &Path, create: bool) -> Result<Option<Position>, MachineError> {
        if create {
            Table::default().save(folder);
        }
        let table = Arc::new(Table::load(folder)?);
        *self.open.lock() =
            Open { folder: folder.into(), table: table.clone(), released: Vec::new() };
        Ok(table.position())
    }

    fn apply(&self, entries: &[Committed]) -> Result<(), MachineError> {
        if self.fails.load(Relaxed) {
            return Err(MachineError::Failed("the table cannot be written".into()));
        }
        let Open { table, released, .. } = &mut *self.open.lock();
        let table = Arc::make_mut(table);
        for Committed { position: Position { index, mark }, time_ms, parts } in entries {
            (table.index, table.mark) = (Some(*index), mark.clone());
            let Some(command) = parts.as_ref().and_then(|parts| parts.get(0).unwrap()) else {
                continue;
            };
            assert!(*time_ms >= table.time_ms, "time went back");
            table.time_ms = *time_ms;
            let command = Command::decode(command).unwrap();
            if command.number == table.next_number {
                table.next_number += 1;
                let places = (1..).map(|position| Place { index: *index, position });
                table.messages.extend(command.add.into_iter().zip(places));
                let dropped = command.drop.iter().filter_map(|id| table.messages.remove(id));
                released
                    .extend(dropped.map(|place| (place.index..place.index + 1, BODY_BYTES as u64)));
            }
        }
        Ok(())
    }

    fn view(&self) -> Result<Arc<dyn StateView>, MachineError> {
        Ok(self.table())
    }

    fn flush(&self) -> Result<Flushed, MachineError> {
        if let Some(held) = &*self.flushes_held.lock() {
            _ = held.recv();
            return Err(MachineError::Failed("the flush was called off".into()));
        }
        let mut open = self.open.lock();
        open.table.save(&open.folder);
        Ok(Flushed { view: open.table.clone(), released: std::mem::take(&mut open.released) })
    }

    fn checkpoint(&self, folder: &Path) -> Result<Option<Position>, MachineError> {
        let table = self.table();
        table.save(folder);
        Ok(table.position())
    }

    fn inspect(&self, folder: &Path) -> Result<Arc<dyn StateView>, MachineError> {
        Ok(Arc::new(Table::load(folder)?))
    }

    fn scrub(&self, folder: Option<&Path>) -> Result<(), MachineError> {
        let _turn = self.scrubbing.lock();
        Table::load(folder.unwrap_or(&self.open.lock().folder)).map(drop)
    }

    fn answer(&self, question: Bytes) -> Bytes {
        [&question[..], self.table().messages.len().to_string().as_bytes()].concat().into()
    }
}
