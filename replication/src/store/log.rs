//! The journal as openraft's log store.
//!
//! Raft's core waits for these calls and sends no heartbeat meanwhile, so those that a leader makes
//! never wait for the disk.

use std::{
    fmt::Debug,
    io,
    ops::{Bound, Range, RangeBounds},
    sync::Arc,
};

use futures::{Stream, TryStreamExt, stream};
use holdfast_journal::{Found, Record};
use openraft::{
    LogState, RaftLogReader,
    storage::{IOFlushed, RaftLogStorage},
};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use super::{StorageError, Store, entry};
use crate::raft::{Entry, LogId, Types, Vote};

/// A read stops at the entry that passes this size.
const READ_BYTES: usize = 2 << 20;

/// Asks for a damaged entry to be fetched from a peer. The sender is dropped if it cannot be.
pub type MendRequest = (u64, oneshot::Sender<()>);

#[derive(Clone)]
pub struct Log {
    store: Arc<Store>,
    /// Runs ahead of the journal's own purge point.
    purged: Arc<Mutex<Option<LogId>>>,
    mender: mpsc::Sender<MendRequest>,
}

impl Log {
    pub fn new(store: Arc<Store>, mender: mpsc::Sender<MendRequest>) -> Self {
        let purged = store.journal.bounds().purged;
        let purged = purged.map(|purged| entry::log_id(purged.index, &purged.label));
        Self { store, purged: Arc::new(Mutex::new(purged)), mender }
    }

    /// The part of a range that the log holds.
    fn held(&self, range: impl RangeBounds<u64>) -> Range<u64> {
        let bounds = self.store.journal.bounds();
        let Some((first, last)) = bounds.first.zip(bounds.last) else { return 0..0 };
        let start = match range.start_bound() {
            Bound::Included(start) => *start,
            Bound::Excluded(before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(last) => last.saturating_add(1),
            Bound::Excluded(end) => *end,
            Bound::Unbounded => u64::MAX,
        };
        let unpurged = self.purged.lock().map_or(first, |purged| first.max(purged.index + 1));
        start.max(unpurged)..end.min(last + 1)
    }

    /// The first entries of a range; none only if the log does not hold its start.
    async fn read_some(&self, range: Range<u64>) -> io::Result<Vec<Entry>> {
        let mut mended = false;
        loop {
            let held = self.held(range.clone());
            if held.is_empty() || held.start != range.start {
                return Ok(Vec::new());
            }
            let cached = leading(held.clone(), |index| Ok(self.store.journal.cached(index)))?;
            if !cached.is_empty() {
                return Ok(cached);
            }
            let read = move |store: &Store| {
                leading(held, |index| Ok(Found::here(store.journal.read(index)?)))
            };
            let entries = self.store.blocking(read).await?;
            if !entries.is_empty() || !self.held(..).contains(&range.start) {
                return Ok(entries);
            }
            let (done, outcome) = oneshot::channel();
            if mended
                || self.mender.send((range.start, done)).await.is_err()
                || outcome.await.is_err()
            {
                return Err(io::Error::other(format!("log entry {} is damaged", range.start)));
            }
            mended = true;
        }
    }

    fn batches(&self, range: Range<u64>) -> impl Stream<Item = io::Result<Vec<Entry>>> + use<> {
        stream::try_unfold((self.clone(), range), async |(log, range)| {
            if range.is_empty() {
                return Ok(None);
            }
            let entries = log.read_some(range.clone()).await?;
            let rest = range.start + entries.len() as u64..range.end;
            Ok((!entries.is_empty()).then_some((entries, (log, rest))))
        })
    }
}

/// The entries at the start of a range, up to the first that `read` lacks.
fn leading(
    range: Range<u64>,
    read: impl Fn(u64) -> Result<Option<Record>, StorageError>,
) -> Result<Vec<Entry>, StorageError> {
    let (mut entries, mut bytes) = (Vec::new(), 0);
    for index in range {
        let Some(record) = read(index)? else { break };
        let entry = entry::from_record(record)?;
        bytes += entry::bytes(&entry);
        entries.push(entry);
        if bytes >= READ_BYTES {
            break;
        }
    }
    Ok(entries)
}

impl RaftLogReader<Types> for Log {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        self.batches(self.held(range)).try_concat().await
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        self.read_some(start..end).await
    }

    async fn entries_stream<R>(&mut self, range: R) -> impl Stream<Item = io::Result<Entry>> + Send
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        let batches = self.batches(self.held(range));
        batches.map_ok(|entries| stream::iter(entries.into_iter().map(Ok))).try_flatten()
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.store.identity.vote())
    }
}

impl RaftLogStorage<Types> for Log {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let last_log_id = self.store.blocking(Store::last_log_id).await?;
        Ok(LogState { last_purged_log_id: *self.purged.lock(), last_log_id })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        let vote = *vote;
        self.store.identity.announce(vote);
        let save = move |store: &Store| {
            // Raft takes a saved vote to mean that every earlier append is on disk too.
            store.journal.flush()?;
            store.identity.update(|identity| identity.vote = Some(vote))
        };
        self.store.when_there_is_room(save).await
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry, IntoIter: Send> + Send,
    {
        let records: Vec<_> = entries.into_iter().map(entry::to_record).collect();
        if let Some(last) = records.last() {
            self.store.saw_time(entry::time_ms(&last.label));
        }
        self.store.journal.append(records, move |synced| {
            callback.io_completed(synced.map_err(io::Error::other));
        });
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        let last = last.map(|last| last.index);
        self.store.when_there_is_room(move |store| store.truncate_after(last)).await
    }

    async fn purge(&mut self, through: LogId) -> io::Result<()> {
        *self.purged.lock() = Some(through);
        if self.store.journal.bounds().last < Some(through.index) {
            // The next append follows the purge point, so it must move first.
            return self.store.when_there_is_room(move |store| store.purge(through)).await;
        }
        // A purge that a crash undoes only leaves more log, and reclaim reads the durable point.
        let store = self.store.clone();
        tokio::spawn(async move {
            let purged = store.when_there_is_room(move |store| store.purge(through)).await;
            purged.unwrap_or_else(|error| store.stopper.fail(error));
        });
        Ok(())
    }
}
