//! The one way in which parts leave this node's segments, whichever rule wants them gone.
//!
//! Only what is dead in the state on disk counts, since a crash goes back to that state.

use std::{
    collections::BTreeMap,
    ops::Range,
    path::Path,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use holdfast_journal::{Error, Found, SegmentInfo};
use tokio::runtime::Handle;

use crate::{
    Live, StorageError,
    node::Node,
    peer::link::{self, Lane},
    wire::LiveQuery,
};

const PEER_TIMEOUT: Duration = Duration::from_secs(5);
const COPY_BYTES_PER_SECOND: f64 = (64 << 20) as f64;
const PAGE_ENTRIES: usize = 256;
/// After a refusal by the state machine, or a failure of the history folder.
const RETRY_PAUSE: Duration = Duration::from_secs(3);
/// A neighbour of this size is always worth merging.
const TINY_BYTES: u64 = 256 << 10;

pub type Keep = BTreeMap<u64, Vec<u32>>;

/// Why a piece of work ends early.
pub enum Halt {
    /// Pinned, changed by a repair, out of room, or without a peer's answer.
    Later,
    Failed(StorageError),
}

impl From<StorageError> for Halt {
    fn from(error: StorageError) -> Self {
        Self::Failed(error)
    }
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        match error {
            Error::Pinned | Error::Changed | Error::HistoryAway { .. } => Self::Later,
            error if error.is_disk_full() => Self::Later,
            error => Self::Failed(error.into()),
        }
    }
}

/// What to do with the result of a rewrite.
#[derive(Clone, Copy)]
pub enum Target<'a> {
    /// In this subfolder of the history folder if it has one, and else or failing that at home.
    Anywhere(Option<&'a str>),
    /// In this subfolder of the history folder, or not at all.
    History(&'a str),
}

/// Every call blocks.
pub struct Rewriter {
    pub node: Arc<Node>,
    runtime: Handle,
    /// This node hears no acks, so it goes by what a peer says is live.
    pub aside: bool,
    /// The ranges that were turned down a moment ago.
    refused: Vec<(Range<u64>, Instant)>,
    history_failed: Option<Instant>,
}

impl Rewriter {
    pub fn new(node: Arc<Node>) -> Self {
        let runtime = Handle::current();
        Self { node, runtime, aside: false, refused: Vec::new(), history_failed: None }
    }

    /// The segments that may be rewritten, in rising order.
    pub fn purged(&self) -> Vec<SegmentInfo> {
        let store = &self.node.store;
        let limit = store.purged().min(store.state.flushed_index());
        let mut segments = store.journal.segments();
        segments.retain(|segment| segment.indexes.end.checked_sub(1) <= limit);
        segments
    }

    pub fn live(&self, indexes: Range<u64>, limit: usize) -> Result<Vec<Live>, Halt> {
        if !self.aside {
            return Ok(self.node.store.state.on_disk(|view| view.live(indexes, limit))?);
        }
        let peer = self.node.peers().into_iter().max_by_key(|link| link.answering()?.applied);
        let peer = peer.ok_or(Halt::Later)?;
        let query = LiveQuery { start: indexes.start, end: indexes.end, limit: limit as u32 };
        let call =
            async { link::within(PEER_TIMEOUT, peer.client(Lane::Bulk)?.list_live(query)).await };
        let answer = self.runtime.block_on(self.node.closing.run_until_cancelled(call));
        let answer = answer.and_then(Result::ok).ok_or(Halt::Later)?;
        Ok(answer.entries.into_iter().map(Into::into).collect())
    }

    pub fn keep(&self, mut indexes: Range<u64>) -> Result<Keep, Halt> {
        let mut keep = Keep::new();
        while !indexes.is_empty() {
            let page = self.live(indexes.clone(), PAGE_ENTRIES)?;
            indexes.start = page.last().map_or(indexes.end, |last| last.index + 1);
            keep.extend(page.into_iter().map(|live| (live.index, live.positions)));
        }
        Ok(keep)
    }

    /// Widens a segment, of which `bytes` will stay, by the small ones beside it that are in `day`.
    /// Each is at most twice all that is copied anyway, so no byte is merged more than a few times.
    pub fn with_neighbours(
        &self,
        own: &Range<u64>,
        mut bytes: u64,
        day: Option<&str>,
    ) -> Range<u64> {
        let (segments, limit) = (self.purged(), self.node.config.segment_bytes);
        let mut joins = |segment: &&SegmentInfo| {
            let small = segment.bytes <= TINY_BYTES.max(2 * bytes).min(limit / 4);
            let joins = small && segment.day.as_deref() == day && bytes + segment.bytes <= limit;
            bytes += if joins { segment.bytes } else { 0 };
            joins
        };
        let before = segments.iter().rev().filter(|it| it.indexes.end <= own.start);
        let start = before.take_while(&mut joins).last().map_or(own.start, |it| it.indexes.start);
        let after = segments.iter().filter(|it| it.indexes.start >= own.end);
        start..after.take_while(&mut joins).last().map_or(own.end, |it| it.indexes.end)
    }

    pub fn can_write_history(&self) -> bool {
        self.node.folders.history_has_room()
            && self.history_failed.is_none_or(|at| at.elapsed() > RETRY_PAUSE)
    }

    /// Replaces the segments in a range by one with only their live parts, or by none. With
    /// `false` nothing has changed, and other segments may fare better.
    pub fn rewrite(&mut self, indexes: Range<u64>, target: Target) -> Result<bool, Halt> {
        self.refused.retain(|(_, at)| at.elapsed() < RETRY_PAUSE);
        if self.refused.iter().any(|(refused, _)| *refused == indexes) {
            return Ok(false);
        }
        let keep = self.keep(indexes.clone())?;
        let done = self.machine_agrees(indexes.clone(), &keep)?
            && self.replace(indexes.clone(), &keep, target)?;
        if !done {
            self.refused.push((indexes, Instant::now()));
        }
        Ok(done)
    }

    /// Removes the files that rewrites have left in the history folder, and says if all are gone.
    pub fn tidy(&mut self) -> bool {
        let store = &self.node.store;
        let changed = |folder: &Path| {
            store.state.with(|machine| Ok(machine.segments_changed(folder))).unwrap_or(false)
        };
        let tidied = store.journal.tidy_history(changed);
        tidied.map_err(|error| self.node.folders.history.raise(error.to_string())).is_ok()
    }

    fn machine_agrees(&self, indexes: Range<u64>, keep: &Keep) -> Result<bool, Halt> {
        let store = &self.node.store;
        let read = |index, positions: &[u32]| {
            let found = store.journal.read_parts_uncached(index, positions);
            let intact = |found: Vec<_>| found.into_iter().map(Found::here).collect();
            found.map_or_else(|_| vec![None; positions.len()], intact)
        };
        // Out of reach, a segment would read as lost, and the machine would go without its parts.
        let moved = |it: &SegmentInfo| it.day.is_some() && indexes.contains(&it.indexes.start);
        if !store.journal.reaches_history() && store.journal.segments().iter().any(moved) {
            return Ok(false);
        }
        let agrees =
            store.state.with(|machine| Ok(machine.before_dropping(indexes, keep, &read)))?;
        if !agrees {
            self.node
                .folders
                .reclaim
                .raise("it cannot write its archive or its index of outcomes; see its log".into());
        }
        Ok(agrees)
    }

    fn replace(&mut self, indexes: Range<u64>, keep: &Keep, target: Target) -> Result<bool, Halt> {
        let node = self.node.clone();
        let (started, mut copied) = (Instant::now(), 0);
        let mut throttle = |bytes: u64| {
            copied += bytes;
            let ahead = Duration::from_secs_f64(copied as f64 / COPY_BYTES_PER_SECOND)
                .saturating_sub(started.elapsed());
            if ahead > Duration::from_millis(10) && !node.closing.is_cancelled() {
                thread::sleep(ahead);
            }
        };
        let mut rewritten = None;
        if let Target::Anywhere(Some(day)) | Target::History(day) = target
            && self.can_write_history()
        {
            match node.store.journal.move_to_history(day, indexes.clone(), keep, &mut throttle) {
                Err(
                    error @ (Error::Disk { .. }
                    | Error::HistoryAway { .. }
                    | Error::ForeignHistory(_)),
                ) => {
                    node.folders.history.raise(error.to_string());
                    self.history_failed = Some(Instant::now());
                }
                result => rewritten = Some(result?),
            }
        }
        let rewritten = match (rewritten, target) {
            (Some(rewritten), _) => rewritten,
            (None, Target::History(_)) => return Ok(false),
            (None, Target::Anywhere(_)) => {
                match node.store.journal.rewrite(indexes, keep, throttle) {
                    Err(Error::HistoryAway { .. }) => return Ok(false),
                    result => result?,
                }
            }
        };
        for (index, position) in rewritten.lost {
            node.damage.note(index, &[position]);
        }
        Ok(true)
    }
}
