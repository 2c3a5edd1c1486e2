//! Gives back the disk that dead parts hold, and runs the other rules that rewrite segments.
//!
//! A purged segment with nothing live goes at once. Sparse ones are rewritten, the most wasteful
//! first, but only while the segments take more than twice what is live: a queue that is being
//! drained in order frees whole segments by itself, and copying from it would be wasted. The rest
//! is left to [`Linger`].
//!
//! A segment is measured again only when the state has hinted that enough of it may have died.

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

use holdfast_journal::SegmentInfo;

use super::{
    linger::Linger,
    moving::Mover,
    rewrite::{Halt, Rewriter, Target},
};
use crate::{StorageError, node::Node};

const INTERVAL: Duration = Duration::from_millis(500);
/// A peer gives no hints, so every round measures everything.
const INTERVAL_ASIDE: Duration = Duration::from_secs(2);
const SLACK_SEGMENTS: u64 = 2;
/// About what the journal adds to a record and to a part.
const RECORD_BYTES: u64 = 80;
const PART_BYTES: u64 = 12;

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
    rewriter: Rewriter,
    /// The purged segments, in rising order.
    usages: Vec<Usage>,
    linger: Linger,
    mover: Mover,
}

pub async fn run(node: Arc<Node>) -> Result<(), StorageError> {
    let (rewriter, linger) = (Rewriter::new(node.clone()), Linger::new());
    let mut reclaimer = Reclaimer { rewriter, usages: Vec::new(), linger, mover: Mover::default() };
    loop {
        let interval = if reclaimer.rewriter.aside { INTERVAL_ASIDE } else { INTERVAL };
        _ = tokio::time::timeout(interval, node.erasure.sweep_wanted.notified()).await;
        let round = tokio::task::spawn_blocking(move || reclaimer.round().map(|()| reclaimer));
        reclaimer = round.await??;
    }
}

/// Work that must wait is simply tried again in the next round.
fn unless_later(result: Result<(), Halt>) -> Result<(), StorageError> {
    match result {
        Err(Halt::Failed(error)) => Err(error),
        Ok(()) | Err(Halt::Later) => Ok(()),
    }
}

impl Reclaimer {
    fn round(&mut self) -> Result<(), StorageError> {
        let node = self.rewriter.node.clone();
        node.offers.expire(&node.store)?;
        self.rewriter.aside = node.disk.hears_no_acks();
        // Before the hints, which then cover all that had died when it was asked for.
        let sweep = node.erasure.sweep();
        let hints = node.store.state.take_released();
        unless_later(self.free_space(&hints))?;
        self.linger.take_stock(&node, &hints);
        let Self { rewriter, linger, mover, .. } = self;
        if !rewriter.aside {
            unless_later(sweep.map_or(Ok(()), |sweep| linger.sweep(rewriter, &sweep)))?;
            unless_later(linger.round(rewriter))?;
            unless_later(mover.round(rewriter))?;
        }
        rewriter.tidy();
        Ok(())
    }

    fn free_space(&mut self, hints: &[(Range<u64>, u64)]) -> Result<(), Halt> {
        let node = self.rewriter.node.clone();
        if self.rewriter.aside {
            self.usages.clear();
            node.store.journal.seal()?;
        }
        self.take_stock(hints);
        let mut at = 0;
        while let Some(usage) = self.usages.get_mut(at) {
            let indexes = usage.segment.indexes.clone();
            usage.may_be_empty =
                usage.may_be_empty && self.rewriter.live(indexes.clone(), 1)?.is_empty();
            if usage.may_be_empty && self.rewriter.rewrite(indexes, Target::Anywhere(None))? {
                self.usages.remove(at);
            } else {
                at += 1;
            }
        }
        let slack =
            if node.disk.is_full() { 0 } else { SLACK_SEGMENTS * node.config.segment_bytes };
        let (started, mut refused) = (Instant::now(), Vec::new());
        // Ends in time for the next round to see what has died since.
        while (self.rewriter.aside || started.elapsed() < INTERVAL)
            && !node.closing.is_cancelled()
            && let Some(worst) = self.worst(slack, &refused)
        {
            let usage = &self.usages[worst];
            let start = usage.segment.indexes.start;
            match usage.released_bytes {
                Some(_) => self.measure(worst)?,
                None => refused.extend((!self.rewrite(worst)?).then_some(start)),
            }
        }
        Ok(())
    }

    /// The most wasteful segment, if those that can be rewritten waste too much between them.
    fn worst(&self, slack: u64, refused: &[u64]) -> Option<usize> {
        let open = |usage: &Usage| !refused.contains(&usage.segment.indexes.start);
        let excesses = self.usages.iter().enumerate().filter(|(_, usage)| open(usage));
        let excesses = excesses.map(|(at, usage)| (usage.excess(), at));
        let total: i128 = excesses.clone().map(|(excess, _)| excess).sum();
        excesses.max().filter(|_| total > i128::from(slack)).map(|(_, at)| at)
    }

    /// Brings the list of segments and their hints up to date.
    fn take_stock(&mut self, hints: &[(Range<u64>, u64)]) {
        let mut known: BTreeMap<_, _> =
            self.usages.drain(..).map(|it| (it.segment.indexes.start, it)).collect();
        self.usages.extend(self.rewriter.purged().into_iter().map(|segment| {
            let usage =
                known.remove(&segment.indexes.start).filter(|usage| usage.segment == segment);
            usage.unwrap_or_else(|| Usage::unmeasured(segment))
        }));
        for (indexes, bytes) in hints {
            let first =
                self.usages.partition_point(|usage| usage.segment.indexes.end <= indexes.start);
            for usage in self.usages[first..]
                .iter_mut()
                .take_while(|it| it.segment.indexes.start < indexes.end)
            {
                usage.released_bytes =
                    Some(usage.released_bytes.unwrap_or(0).saturating_add(*bytes));
                usage.may_be_empty = true;
            }
        }
    }

    fn measure(&mut self, at: usize) -> Result<(), Halt> {
        let segment = self.usages[at].segment.clone();
        let (mut part_bytes, mut framing) = (0, 0);
        for (index, positions) in self.rewriter.keep(segment.indexes.clone())? {
            let Some(outline) = self.rewriter.node.store.journal.outline(index)?.here() else {
                continue;
            };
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
    fn rewrite(&mut self, at: usize) -> Result<bool, Halt> {
        let (own, segment_bytes) = (&self.usages[at], self.rewriter.node.config.segment_bytes);
        let mut room = segment_bytes.saturating_sub(own.kept_bytes);
        let mut joins = |usage: &&Usage| {
            let worthwhile = usage.kept_bytes * 2 < usage.segment.bytes
                || usage.segment.bytes < segment_bytes / 4;
            worthwhile
                && usage.segment.day == own.segment.day
                && room.checked_sub(usage.kept_bytes).map(|rest| room = rest).is_some()
        };
        let first = at - self.usages[..at].iter().rev().take_while(&mut joins).count();
        let last = at + self.usages[at + 1..].iter().take_while(&mut joins).count();
        let indexes =
            self.usages[first].segment.indexes.start..self.usages[last].segment.indexes.end;
        if !self.rewriter.rewrite(indexes.clone(), Target::Anywhere(own.segment.day.as_deref()))? {
            return Ok(false);
        }
        let made =
            self.rewriter.purged().into_iter().find(|it| indexes.contains(&it.indexes.start));
        self.usages.splice(first..=last, made.clone().map(Usage::unmeasured));
        if let Some(made) = made {
            self.measure(first)?;
            // It is dense whatever the estimate of its framing says, so it cannot be chosen again.
            self.usages[first].kept_bytes = made.bytes;
        }
        Ok(true)
    }
}
