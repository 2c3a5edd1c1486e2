//! Finds the place to read a record from: the cache, a memory map, or the file itself.

use std::{
    collections::VecDeque,
    sync::{Arc, atomic::Ordering::SeqCst},
};

use bytes::Bytes;
use parking_lot::Mutex;

use super::Store;
use crate::{
    Error, Found, Outline, Record, Salvage,
    disk::Access,
    segment::{Kind, Opened, Segment, SegmentId},
};

const MAPS: usize = 8;
/// Pages that were read through a map count as this process's memory until it is unmapped.
const RESIDENT_BYTES_PER_MAP: usize = 4 << 20;
/// Linux maps this much around each fault.
const FAULT_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Fastest,
    /// Freshly opened files and plain reads, which see a file that was removed or replaced and
    /// survive a bad sector. Only records that are not yet synced come from memory.
    Files,
}

/// The most recently used maps, each with how much has been read through it.
#[derive(Default)]
pub struct Maps(Mutex<VecDeque<(Opened, usize)>>);

impl Maps {
    pub fn forget(&self, id: SegmentId) {
        // A reader that found its map in use has left a second one.
        while self.take(id).is_some() {}
    }

    fn take(&self, id: SegmentId) -> Option<(Opened, usize)> {
        let mut maps = self.0.lock();
        let at = maps.iter().position(|(opened, _)| opened.segment.id == id)?;
        maps.remove(at)
    }

    fn put(&self, opened: Opened, resident_bytes: usize) {
        if resident_bytes < RESIDENT_BYTES_PER_MAP {
            let mut maps = self.0.lock();
            maps.push_back((opened, resident_bytes));
            let _oldest = (maps.len() > MAPS).then(|| maps.pop_front());
            drop(maps);
        }
    }
}

impl Store {
    pub fn read(&self, index: u64, source: Source) -> Result<Found<Record>, Error> {
        if let Some(record) = self.in_memory(index, source) {
            return Ok(record.parts.verify().map_or(Found::Damaged, |()| Found::Here(record)));
        }
        let size = |found: &Found<Record>| match found {
            Found::Here(record) => record.parts.encoded().len(),
            Found::Missing | Found::Damaged => 0,
        };
        let found = self.on_disk(index, source, |opened| opened.read(index), size)?;
        Ok(found.unwrap_or(Found::Missing))
    }

    pub fn read_parts(
        &self,
        index: u64,
        positions: &[u32],
        source: Source,
    ) -> Result<Vec<Found<Bytes>>, Error> {
        if let Some(record) = self.in_memory(index, source) {
            return Ok(positions.iter().map(|position| record.part(*position)).collect());
        }
        let size = |parts: &Vec<Found<Bytes>>| {
            parts.iter().map(|it| if let Found::Here(part) = it { part.len() } else { 0 }).sum()
        };
        let parts = self.on_disk(index, source, |it| it.read_parts(index, positions), size)?;
        Ok(parts.unwrap_or_else(|| vec![Found::Missing; positions.len()]))
    }

    pub fn outline(&self, index: u64) -> Result<Found<Outline>, Error> {
        if let Some(Record { label, parts, .. }) = self.in_memory(index, Source::Fastest) {
            return Ok(Found::Here(Outline { label, lengths: parts.lengths().collect() }));
        }
        let found = self.on_disk(index, Source::Fastest, |opened| opened.outline(index), |_| 0)?;
        Ok(found.unwrap_or(Found::Missing))
    }

    /// It holds no lock, so a segment that is replaced meanwhile may seem to have damage.
    pub fn outlines(&self, index: u64, visit: impl FnMut(u64, Outline)) -> Result<u64, Error> {
        self.tail.lock().running()?;
        let Some(segment) = self.segments.lock().covering(index) else { return Ok(0) };
        self.open_source(&segment)?.map_or(Ok(0), |opened| opened.outlines(visit))
    }

    pub fn salvage(&self, index: u64) -> Result<Option<Salvage>, Error> {
        if let Some(record) = self.in_memory(index, Source::Files) {
            return Ok(Some(record.salvage(true)));
        }
        Ok(self.on_disk(index, Source::Files, |opened| opened.salvage(index), |_| 0)?.flatten())
    }

    fn in_memory(&self, index: u64, source: Source) -> Option<Record> {
        let tail = self.tail.lock();
        tail.get(index)
            .filter(|_| source == Source::Fastest || index >= tail.extent.synced)
            .cloned()
    }

    /// `None` if no file covers the index.
    fn on_disk<T>(
        &self,
        index: u64,
        source: Source,
        read: impl FnOnce(&Opened) -> Result<T, Error>,
        size: impl FnOnce(&T) -> usize,
    ) -> Result<Option<T>, Error> {
        let _inside = self.readers.read();
        // A change that failed halfway would make records look missing that are not.
        self.tail.lock().running()?;
        let Some(segment) = self.segments.lock().covering(index) else { return Ok(None) };
        let settled = |segment: &Segment| segment.layout.lock().places.is_none();
        let was_settled = settled(&segment);
        let access =
            if was_settled && source == Source::Fastest { Access::Map } else { Access::Read };

        let mapped = if access == Access::Map { self.maps.take(segment.id) } else { None };
        let (opened, resident_bytes) = match mapped {
            Some(mapped) if mapped.0.is_current()? => mapped,
            _ => match self.open_segment(&segment, access) {
                Ok(Some(opened)) => (opened, 0),
                // A history folder that fails is damage, and no reason to stop.
                Err(error) if segment.shelf.is_none() => return Err(error),
                Ok(None) | Err(_) => return Ok(None),
            },
        };
        let value = read(&opened);
        if was_settled && !settled(&segment) {
            tracing::warn!("rebuilt the damaged index {}", segment.id.name(Kind::Index));
            self.maps.forget(segment.id);
            self.unsettled.store(true, SeqCst);
        } else if let (Ok(value), Access::Map) = (&value, access) {
            self.maps.put(opened, resident_bytes + size(value).max(FAULT_BYTES));
        }
        value.map(Some)
    }

    /// Opens a segment to copy from it. `None` only if the file is gone, not if it is out of reach.
    pub(super) fn open_source(&self, segment: &Arc<Segment>) -> Result<Option<Opened>, Error> {
        self.unless_away(segment, self.open_segment(segment, Access::Read))
    }

    fn open_segment(
        &self,
        segment: &Arc<Segment>,
        access: Access,
    ) -> Result<Option<Opened>, Error> {
        Opened::new(&self.folder, segment.clone(), Kind::Segment, access)
    }
}
