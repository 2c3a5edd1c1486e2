//! The references to messages: one row for each run of them, found by log index or by offset,
//! with what has become of each message.

use std::{borrow::Cow, collections::BTreeMap, ops::Range};

use holdfast_client::proto::MessageId;
use rocksdb::WriteBatch;

use crate::{
    Database, Slice, StateError,
    format::{Partition, Run, RunPointer},
    store::{Key, Result, Table, schema},
};

/// What a part takes on disk beyond the message's own size, at a generous guess.
const PART_OVERHEAD_BYTES: u64 = 64;

/// Hints for reclaim are merged into coarser ranges beyond this many.
const RELEASED_HINTS: usize = 1 << 14;

/// What has become of a message in one destination. The numbers are stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Fate {
    Held = 0,
    Acked = 1,
    /// Removed by retention.
    Retired = 2,
    Purged = 3,
    /// Given up, since no replica had its body.
    Lost = 4,
}

/// One partition of one destination.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Place {
    pub destination: u64,
    pub partition: u32,
}

impl Place {
    pub fn new(destination: u64, partition: usize) -> Self {
        Self { destination, partition: partition as u32 }
    }

    pub fn offset_key(self, offset: u64) -> Key<3> {
        [self.destination, self.partition.into(), offset]
    }

    pub fn run_key(self, pointer: &RunPointer) -> Key<4> {
        [pointer.index, self.destination, self.partition.into(), pointer.first_offset]
    }
}

/// A run, with where it stands.
pub struct Located<'a> {
    pub place: Place,
    pub pointer: RunPointer,
    pub run: Cow<'a, Run>,
}

impl Located<'_> {
    pub fn offsets(&self) -> Range<u64> {
        self.pointer.first_offset..self.pointer.first_offset + self.run.fates.len() as u64
    }

    /// The offset and size of each held message from `offset` on.
    pub fn held_from(&self, offset: u64) -> impl Iterator<Item = (u64, u32)> {
        let skipped = offset.saturating_sub(self.pointer.first_offset) as usize;
        let messages = self.offsets().zip(self.run.fates.iter().zip(&self.run.sizes)).skip(skipped);
        messages
            .filter(|(_, (fate, _))| **fate == Fate::Held as u8)
            .map(|(offset, (_, &size))| (offset, size))
    }

    pub fn slice(&self, offsets: Range<u64>, delivery_count: u32) -> Slice {
        let skipped = offsets.start - self.pointer.first_offset;
        let within = skipped as usize..(offsets.end - self.pointer.first_offset) as usize;
        Slice {
            index: self.pointer.index,
            positions: self.run.positions[within].to_vec(),
            time_ms: self.run.time_ms,
            partition: self.place.partition,
            first_offset: offsets.start,
            delivery_count,
            first_acceptance: if self.run.first_acceptance == 0 {
                0
            } else {
                self.run.first_acceptance + skipped
            },
        }
    }
}

impl Run {
    /// The positions whose bodies must stay on disk.
    pub(crate) fn live_positions(&self) -> impl Iterator<Item = u32> {
        self.positions
            .iter()
            .zip(&self.fates)
            .filter(|(_, fate)| **fate == Fate::Held as u8)
            .map(|(&at, _)| at)
    }
}

impl Partition {
    pub(crate) fn is_unswept(&self) -> bool {
        self.unswept_first < self.unswept_end
    }
}

pub struct Runs {
    runs: Table<4, Run>,
    offsets: Table<3, RunPointer>,
    /// Bytes that may have died, by log index shifted right by `released_shift`. Local, not state.
    released: BTreeMap<u64, u64>,
    released_shift: u32,
}

impl Runs {
    pub fn new(database: &Database) -> Self {
        Self {
            runs: Table::new(schema::RUNS, database),
            offsets: Table::new(schema::OFFSETS, database),
            released: BTreeMap::new(),
            released_shift: 0,
        }
    }

    /// Puts a run of the entry at `index`, which has at least one message, at the end of a partition.
    pub fn append(&mut self, place: Place, partition: &mut Partition, index: u64, mut run: Run) {
        run.fates = vec![Fate::Held as u8; run.positions.len()];
        let pointer = RunPointer { index, first_offset: partition.next };
        if partition.messages == 0 {
            partition.oldest_ms = run.time_ms;
        }
        partition.next += run.positions.len() as u64;
        partition.messages += run.positions.len() as u64;
        partition.bytes += run.sizes.iter().map(|&size| u64::from(size)).sum::<u64>();
        self.runs.insert_new(place.run_key(&pointer), run);
        self.offsets.insert_new(place.offset_key(partition.next - 1), pointer);
    }

    fn pointer(&self, place: Place, offsets: &Range<u64>) -> Result<Option<RunPointer>> {
        if offsets.is_empty() {
            return Ok(None);
        }
        let found =
            self.offsets.first(place.offset_key(offsets.start)..=place.offset_key(u64::MAX))?;
        Ok(found.map(|(_, pointer)| *pointer).filter(|pointer| pointer.first_offset < offsets.end))
    }

    /// The first held message among the offsets, and its run.
    pub fn first_held(
        &self,
        place: Place,
        mut offsets: Range<u64>,
    ) -> Result<Option<(u64, Located<'_>)>> {
        while let Some(pointer) = self.pointer(place, &offsets)? {
            let key = place.run_key(&pointer);
            let located =
                Located { place, pointer, run: self.runs.get(&key)?.ok_or_else(|| missing(&key))? };
            let held = located.held_from(offsets.start).next();
            match held {
                Some((offset, _)) => return Ok((offset < offsets.end).then_some((offset, located))),
                None => offsets.start = located.offsets().end,
            }
        }
        Ok(None)
    }

    /// Removes whatever is still held among the offsets.
    pub fn remove(
        &mut self,
        place: Place,
        partition: &mut Partition,
        offsets: Range<u64>,
        fate: Fate,
    ) -> Result<()> {
        let mut rest = offsets.start.max(partition.first)..offsets.end;
        let from_head = rest.contains(&partition.first);
        while let Some((end, messages, bytes)) = self.mark_first_run(place, &rest, fate)? {
            partition.messages -= messages;
            partition.bytes -= bytes;
            rest.start = end;
        }
        if from_head {
            let end = if partition.messages == 0 { 0 } else { partition.next };
            let head = self.first_held(place, offsets.end..end)?;
            (partition.first, partition.oldest_ms) =
                head.map_or((partition.next, 0), |(offset, located)| (offset, located.run.time_ms));
        }
        Ok(())
    }

    /// Goes through one run of those that a purge has already taken off the partition's counts.
    pub fn sweep_purged(&mut self, place: Place, partition: &mut Partition) -> Result<()> {
        let marked = self.mark_first_run(
            place,
            &(partition.unswept_first..partition.unswept_end),
            Fate::Purged,
        )?;
        partition.unswept_first = marked.map_or(partition.unswept_end, |(end, ..)| end);
        Ok(())
    }

    /// Gives the fate to the held messages among the offsets, in the first run that has any of
    /// them. Returns where that run ends, and the messages and bytes affected.
    fn mark_first_run(
        &mut self,
        place: Place,
        offsets: &Range<u64>,
        fate: Fate,
    ) -> Result<Option<(u64, u64, u64)>> {
        let Some(pointer) = self.pointer(place, offsets)? else { return Ok(None) };
        let key = place.run_key(&pointer);
        let run = self.runs.get_mut(&key)?.ok_or_else(|| missing(&key))?;
        let end = pointer.first_offset + run.fates.len() as u64;
        let within = offsets.start.saturating_sub(pointer.first_offset) as usize
            ..(offsets.end.min(end) - pointer.first_offset) as usize;
        let (mut messages, mut bytes) = (0, 0);
        for (current, &size) in run.fates[within.clone()].iter_mut().zip(&run.sizes[within]) {
            if *current == Fate::Held as u8 {
                *current = fate as u8;
                messages += 1;
                bytes += u64::from(size);
            }
        }
        if !run.fates.contains(&(Fate::Held as u8)) {
            self.runs.remove(&key);
            self.offsets.remove(&place.offset_key(end - 1));
        }
        self.release(pointer.index, bytes + messages * PART_OVERHEAD_BYTES);
        Ok(Some((end, messages, bytes)))
    }

    /// Every place that holds a message, with its offset there.
    pub fn holders(&self, message: &MessageId) -> Result<Vec<(Place, u64)>> {
        let mut holders = Vec::new();
        let mut from = [message.index, 0, 0, 0];
        while let Some((key, run)) =
            self.runs.first(from..=[message.index, u64::MAX, u64::MAX, u64::MAX])?
        {
            let [index, destination, partition, first_offset] = key;
            if let Ok(at) = run.positions.binary_search(&message.position)
                && run.fates[at] == Fate::Held as u8
            {
                holders
                    .push((Place::new(destination, partition as usize), first_offset + at as u64));
            }
            from = [index, destination, partition, first_offset + 1];
        }
        Ok(holders)
    }

    fn release(&mut self, index: u64, bytes: u64) {
        *self.released.entry(index >> self.released_shift).or_default() += bytes;
        while self.released.len() > RELEASED_HINTS {
            self.released_shift += 1;
            for (bucket, bytes) in std::mem::take(&mut self.released) {
                *self.released.entry(bucket >> 1).or_default() += bytes;
            }
        }
    }

    pub fn take_released(&mut self) -> Vec<(Range<u64>, u64)> {
        let shift = std::mem::take(&mut self.released_shift);
        let hints = std::mem::take(&mut self.released).into_iter();
        hints.map(|(bucket, bytes)| (bucket << shift..(bucket + 1) << shift, bytes)).collect()
    }

    pub fn pending_rows(&self) -> usize {
        self.runs.pending_rows() + self.offsets.pending_rows()
    }

    pub fn drain_into(&mut self, batch: &mut WriteBatch) {
        self.runs.drain_into(batch);
        self.offsets.drain_into(batch);
    }
}

pub fn missing(key: &Key<4>) -> StateError {
    StateError::Damaged(format!("the run {key:?} is missing"))
}
