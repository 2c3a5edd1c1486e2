//! The end of the journal in memory: what waits for a sync, who waits for it, and a cache of what
//! was synced last. No I/O happens here, so its lock is never held for long.

use std::{collections::VecDeque, task::Waker, time::Instant};

use crate::{Bounds, Error, Purged, Record, ledger::Extent, record::after, segment::framed_bytes};

pub type OnSynced = Box<dyn FnOnce(Result<(), Error>) + Send>;

pub struct Tail {
    pub extent: Extent,
    /// The index of the next record.
    pub end: u64,
    /// Consecutive records that end at `end`, among them all that are not synced.
    records: VecDeque<Record>,
    bytes: u64,
    cache_bytes: u64,
    /// All that has been appended since the start.
    pub appended_bytes: u64,
    callbacks: Vec<OnSynced>,
    pub wakers: Vec<Waker>,
    waiting_since: Option<Instant>,
    writing_since: Option<Instant>,
    /// Why nothing more can be written.
    pub stopped: Option<Error>,
}

/// Everything that one sync will cover.
pub struct Batch {
    pub records: Vec<Record>,
    pub callbacks: Vec<OnSynced>,
}

impl Tail {
    pub fn new(extent: Extent, cache_bytes: usize) -> Self {
        Self {
            extent,
            end: extent.synced,
            records: VecDeque::new(),
            bytes: 0,
            cache_bytes: cache_bytes as u64,
            appended_bytes: 0,
            callbacks: Vec::new(),
            wakers: Vec::new(),
            waiting_since: None,
            writing_since: None,
            stopped: None,
        }
    }

    pub fn bounds(&self) -> Bounds {
        self.extent.bounds(self.end)
    }

    pub fn running(&self) -> Result<(), Error> {
        self.stopped.clone().map_or(Ok(()), Err)
    }

    pub fn has_work(&self) -> bool {
        !self.callbacks.is_empty()
    }

    /// When the oldest append that is not yet synced was made.
    pub fn unsynced_since(&self) -> Option<Instant> {
        self.writing_since.or(self.waiting_since)
    }

    pub fn get(&self, index: u64) -> Option<&Record> {
        self.records.get(index.checked_sub(self.records.front()?.index)?.try_into().ok()?)
    }

    /// Checks that the records can be appended.
    pub fn admits(&self, records: &[Record]) -> Result<(), Error> {
        self.running()?;
        let mut expected = self.bounds().last.map(|_| self.end);
        for Record { index, parts, .. } in records {
            if let Some(expected) = expected.filter(|expected| expected != index) {
                return Err(Error::OutOfOrder { index: *index, expected });
            }
            if u32::try_from(parts.encoded().len()).is_err() {
                return Err(Error::Unfit { index: *index, reason: "is 4 GiB or larger" });
            }
            expected = Some(after(*index)?);
        }
        Ok(())
    }

    /// Queues records that [`Self::admits`] has passed.
    pub fn push(&mut self, records: Vec<Record>, on_synced: OnSynced) {
        if let Some(first) = records.first().filter(|_| self.bounds().last.is_none()) {
            (self.extent.start, self.extent.synced) = (first.index, first.index);
        }
        for record in records {
            self.end = record.index + 1;
            self.bytes += framed_bytes(&record);
            self.appended_bytes += framed_bytes(&record);
            self.records.push_back(record);
        }
        self.callbacks.push(on_synced);
        self.waiting_since.get_or_insert_with(Instant::now);
    }

    pub fn take_batch(&mut self) -> Batch {
        self.writing_since = self.waiting_since.take();
        let unsynced = (self.end - self.extent.synced) as usize;
        Batch {
            records: self.records.range(self.records.len() - unsynced..).cloned().collect(),
            callbacks: std::mem::take(&mut self.callbacks),
        }
    }

    /// Puts a batch back, to be written again with whatever has been appended since.
    pub fn return_batch(&mut self, batch: Batch) {
        self.callbacks.splice(..0, batch.callbacks);
        self.waiting_since = self.writing_since.take().or(self.waiting_since);
    }

    /// Ends the batch, whatever became of it.
    pub fn finish_batch(&mut self) {
        self.writing_since = None;
        self.evict(|tail, _| tail.bytes > tail.cache_bytes);
    }

    /// Drops the cached copies below an index, which no longer match the disk.
    pub fn forget_below(&mut self, end: u64) {
        self.evict(|_, record| record.index < end);
    }

    /// Drops the records from `end` on.
    pub fn truncate(&mut self, end: u64) {
        while let Some(record) = self.records.pop_back_if(|record| record.index >= end) {
            self.bytes -= framed_bytes(&record);
        }
        self.end = self.end.min(end);
        self.extent.synced = self.extent.synced.min(end);
    }

    /// Moves the purge point, past the last record if need be.
    pub fn purge(&mut self, purged: Purged) {
        let (vacant, synced) = (self.bounds().last.is_none(), self.extent.synced);
        self.extent.purge(purged);
        if vacant || self.extent.synced > self.end {
            self.end = self.extent.synced;
            self.forget_below(self.end);
        } else {
            self.extent.synced = self.extent.synced.max(synced);
        }
    }

    fn evict(&mut self, due: impl Fn(&Self, &Record) -> bool) {
        while let Some(oldest) = self.records.front()
            && oldest.index < self.extent.synced
            && due(self, oldest)
        {
            self.bytes -= framed_bytes(oldest);
            self.records.pop_front();
        }
    }
}
