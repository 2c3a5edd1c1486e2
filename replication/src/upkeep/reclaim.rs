//! Gives back the disk that dead parts hold.
//!
//! A purged segment with nothing live goes at once. Sparse ones are rewritten, the most wasteful
//! first, but only while the segments take more than twice what is live: a queue that is being
//! drained in order frees whole segments by itself, and copying from it would be wasted.
//!
//! Only what is dead in the state on disk counts, since a crash goes back to that state. A segment
//! is measured again only when the state has hinted that enough of it may have died.

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use holdfast_journal::{Error, SegmentInfo};
use tokio::runtime::Handle;

use crate::{
    Live, StorageError,
    node::Node,
    peer::link::{self, Lane},
    wire::LiveQuery,
};

const INTERVAL: Duration = Duration::from_millis(500);
/// A peer gives no hints, so every round measures everything.
const INTERVAL_ASIDE: Duration = Duration::from_secs(2);
const PEER_TIMEOUT: Duration = Duration::from_secs(5);
const SLACK_SEGMENTS: u64 = 2;
const COPY_BYTES_PER_SECOND: f64 = (64 << 20) as f64;
const PAGE_ENTRIES: usize = 256;
/// About what the journal adds to a record and to a part.
const RECORD_BYTES: u64 = 80;
const PART_BYTES: u64 = 12;

type Keep = BTreeMap<u64, Vec<u32>>;

/// Why a round ends early.
enum Halt {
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
            Error::Pinned | Error::Changed => Self::Later,
            error if error.is_disk_full() => Self::Later,
            error => Self::Failed(error.into()),
        }
    }
}

struct Usage {
    segment: SegmentInfo,
    /// What a rewrite would have kept at the last measure, and the parts' share of that.
    kept_bytes: u64,
    part_bytes: u64,
    /// At most this much of the parts has died since; `None` if nothing has.
    released_bytes: Option<u64>,
    may_be_empty: bool,
}

impl Usage {
    fn unmeasured(segment: SegmentInfo) -> Self {
        let bytes = segment.bytes;
        Self {
            segment,
            kept_bytes: bytes,
            part_bytes: bytes,
            released_bytes: Some(bytes),
            may_be_empty: true,
        }
    }

    /// How far the segment may be over twice what is live in it.
    fn excess(&self) -> i128 {
        let surviving = self.part_bytes.saturating_sub(self.released_bytes.unwrap_or(0));
        let least_kept = i128::from(self.kept_bytes) * i128::from(surviving)
            / i128::from(self.part_bytes.max(1));
        i128::from(self.segment.bytes) - 2 * least_kept
    }
}

struct Reclaimer {
    node: Arc<Node>,
    runtime: Handle,
    /// The purged segments, in rising order.
    usages: Vec<Usage>,
    /// This node hears no acks, so it goes by what a peer says is live.
    aside: bool,
}

pub async fn run(node: Arc<Node>) -> Result<(), StorageError> {
    let mut reclaimer =
        Reclaimer { node, runtime: Handle::current(), usages: Vec::new(), aside: false };
    loop {
        tokio::time::sleep(if reclaimer.aside { INTERVAL_ASIDE } else { INTERVAL }).await;
        let round = tokio::task::spawn_blocking(move || (reclaimer.round(), reclaimer));
        reclaimer = match round.await? {
            (Err(Halt::Failed(error)), _) => return Err(error),
            (_, reclaimer) => reclaimer,
        };
    }
}

impl Reclaimer {
    fn round(&mut self) -> Result<(), Halt> {
        let node = self.node.clone();
        node.offers.expire(&node.store)?;
        self.aside = node.disk.is_aside();
        if self.aside {
            self.usages.clear();
            node.store.journal.seal()?;
        }
        self.take_stock();
        let mut at = 0;
        while let Some(usage) = self.usages.get(at) {
            if usage.may_be_empty && self.live(usage.segment.indexes.clone(), 1)?.is_empty() {
                self.ask_leave(usage.segment.indexes.clone(), &Keep::new())?;
                node.store.journal.rewrite(usage.segment.indexes.clone(), &Keep::new(), drop)?;
                self.usages.remove(at);
            } else {
                self.usages[at].may_be_empty = false;
                at += 1;
            }
        }
        let slack =
            if node.disk.is_full() { 0 } else { SLACK_SEGMENTS * node.config.segment_bytes };
        let started = Instant::now();
        // Ends in time for the next round to see what has died since.
        while self.usages.iter().map(Usage::excess).sum::<i128>() > i128::from(slack)
            && (self.aside || started.elapsed() < INTERVAL)
            && !node.closing.is_cancelled()
            && let Some(worst) = (0..self.usages.len()).max_by_key(|at| self.usages[*at].excess())
        {
            match self.usages[worst].released_bytes {
                Some(_) => self.measure(worst)?,
                None => self.rewrite(worst)?,
            }
        }
        Ok(())
    }

    /// Brings the list of segments and their hints up to date.
    fn take_stock(&mut self) {
        let store = &self.node.store;
        let limit = store.purged().min(store.state.flushed_index());
        let mut known: BTreeMap<_, _> =
            self.usages.drain(..).map(|it| (it.segment.indexes.start, it)).collect();
        let purged = store
            .journal
            .segments()
            .into_iter()
            .filter(|it| it.indexes.end.checked_sub(1) <= limit);
        self.usages.extend(purged.map(|segment| {
            let usage =
                known.remove(&segment.indexes.start).filter(|usage| usage.segment == segment);
            usage.unwrap_or_else(|| Usage::unmeasured(segment))
        }));
        for (indexes, bytes) in store.state.take_released() {
            let first =
                self.usages.partition_point(|usage| usage.segment.indexes.end <= indexes.start);
            for usage in self.usages[first..]
                .iter_mut()
                .take_while(|it| it.segment.indexes.start < indexes.end)
            {
                usage.released_bytes =
                    Some(usage.released_bytes.unwrap_or(0).saturating_add(bytes));
                usage.may_be_empty = true;
            }
        }
    }

    fn live(&self, indexes: Range<u64>, limit: usize) -> Result<Vec<Live>, Halt> {
        if !self.aside {
            return Ok(self.node.store.state.live_on_disk(indexes, limit)?);
        }
        let peer = self.node.peers().into_iter().max_by_key(|link| link.answering()?.applied);
        let peer = peer.ok_or(Halt::Later)?;
        let query = LiveQuery { start: indexes.start, end: indexes.end, limit: limit as u32 };
        let call =
            async { link::within(PEER_TIMEOUT, peer.client(Lane::Bulk)?.list_live(query)).await };
        let answer = self.runtime.block_on(self.node.closing.run_until_cancelled(call));
        Ok(answer
            .and_then(Result::ok)
            .ok_or(Halt::Later)?
            .entries
            .into_iter()
            .map(Into::into)
            .collect())
    }

    fn keep(&self, mut indexes: Range<u64>) -> Result<Keep, Halt> {
        let mut keep = Keep::new();
        while !indexes.is_empty() {
            let page = self.live(indexes.clone(), PAGE_ENTRIES)?;
            indexes.start = page.last().map_or(indexes.end, |last| last.index + 1);
            keep.extend(page.into_iter().map(|live| (live.index, live.positions)));
        }
        Ok(keep)
    }

    fn ask_leave(&self, indexes: Range<u64>, keep: &Keep) -> Result<(), Halt> {
        let store = &self.node.store;
        let read =
            |index, positions: &[u32]| match store.journal.read_parts_uncached(index, positions) {
                Ok(found) => found.into_iter().map(|part| part.here()).collect(),
                Err(_) => vec![None; positions.len()],
            };
        let allowed =
            store.state.with(|machine| Ok(machine.before_dropping(indexes, keep, &read)))?;
        allowed.then_some(()).ok_or(Halt::Later)
    }

    fn measure(&mut self, at: usize) -> Result<(), Halt> {
        let segment = self.usages[at].segment.clone();
        let (mut part_bytes, mut framing) = (0, 0);
        for (index, positions) in self.keep(segment.indexes.clone())? {
            let Some(outline) = self.node.store.journal.outline(index)?.here() else { continue };
            let kept = outline
                .lengths
                .iter()
                .filter(|(position, _)| positions.binary_search(position).is_ok());
            part_bytes += kept.map(|(_, length)| *length as u64).sum::<u64>();
            framing += RECORD_BYTES + PART_BYTES * positions.len() as u64;
        }
        let kept_bytes = part_bytes + framing;
        self.usages[at] =
            Usage { segment, kept_bytes, part_bytes, released_bytes: None, may_be_empty: false };
        Ok(())
    }

    /// Rewrites a segment together with the small or sparse ones beside it, to keep the files few.
    fn rewrite(&mut self, at: usize) -> Result<(), Halt> {
        let (node, segment_bytes) = (&self.node, self.node.config.segment_bytes);
        let mut room = segment_bytes.saturating_sub(self.usages[at].kept_bytes);
        let mut joins = |usage: &&Usage| {
            let worthwhile = usage.kept_bytes * 2 < usage.segment.bytes
                || usage.segment.bytes < segment_bytes / 4;
            worthwhile && room.checked_sub(usage.kept_bytes).map(|rest| room = rest).is_some()
        };
        let first = at - self.usages[..at].iter().rev().take_while(&mut joins).count();
        let last = at + self.usages[at + 1..].iter().take_while(&mut joins).count();
        let indexes =
            self.usages[first].segment.indexes.start..self.usages[last].segment.indexes.end;

        let (started, mut copied) = (Instant::now(), 0);
        let throttle = |bytes: u64| {
            copied += bytes;
            let ahead = Duration::from_secs_f64(copied as f64 / COPY_BYTES_PER_SECOND)
                .saturating_sub(started.elapsed());
            if ahead > Duration::from_millis(10) && !node.closing.is_cancelled() {
                thread::sleep(ahead);
            }
        };
        let keep = self.keep(indexes.clone())?;
        self.ask_leave(indexes.clone(), &keep)?;
        let rewritten = node.store.journal.rewrite(indexes.clone(), &keep, throttle)?;
        for (index, position) in rewritten.lost {
            node.damage.note(index, &[position]);
        }
        let made = node
            .store
            .journal
            .segments()
            .into_iter()
            .find(|it| indexes.contains(&it.indexes.start));
        self.usages.splice(first..=last, made.clone().map(Usage::unmeasured));
        if let Some(made) = made {
            self.measure(first)?;
            // It is dense whatever the estimate of its framing says, so it cannot be chosen again.
            self.usages[first].kept_bytes = made.bytes;
        }
        Ok(())
    }
}
