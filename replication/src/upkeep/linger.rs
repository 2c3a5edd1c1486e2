//! Bounds how long a dead message stays on disk when its space is not needed.
//!
//! A segment in which something may have died is looked at, and rewritten if it has, at the first
//! of two moments: a fixed [`DEADLINE`], or once both it and the node have been quiet for a time in
//! proportion to its size. That time doubles whenever it is rewritten. So a busy node copies
//! nothing young, a backlog that is draining is left to free itself, and a trickle of deaths
//! cannot have a large segment copied over and over.
//!
//! Commands (part 0) are no reason to rewrite, or every segment would be written twice.

use std::{
    collections::BTreeMap,
    ops::Range,
    time::{Duration, Instant},
};

use holdfast_journal::SegmentInfo;

use super::{
    erasure::Sweep,
    rewrite::{Halt, Rewriter, Target},
};
use crate::node::Node;

/// These two add up to less than the hour that is promised.
const DEADLINE: Duration = Duration::from_secs(45 * 60);
const SCOUR_DEADLINE: Duration = Duration::from_secs(10 * 60);
const LEAST_QUIET: Duration = Duration::from_secs(1);
const BYTES_PER_QUIET_SECOND: f64 = (512 << 10) as f64;
/// A node that appends more than this is not quiet.
const BUSY_BYTES_PER_SECOND: f64 = (64 << 10) as f64;
/// No new piece of work is begun later than this into a round.
const ROUND: Duration = Duration::from_millis(100);
const SWEEP_ROUND: Duration = Duration::from_secs(2);

/// What is known of one segment.
struct Watch {
    segment: SegmentInfo,
    /// `None` while it is known to hold no dead message.
    doubt: Option<Doubt>,
    rewrites: u32,
}

#[derive(Clone, Copy)]
struct Doubt {
    since: Instant,
    last_death: Instant,
    /// It does hold dead messages, and at most this much would stay.
    kept_bytes: Option<u64>,
}

pub struct Linger {
    /// Every segment, by its first index.
    watches: BTreeMap<u64, Watch>,
    /// When the journal's count of appended bytes was last read, and what it was.
    appended: (Instant, u64),
    last_busy: Instant,
    /// Deaths are hinted only at a flush. This is its index, and a time up to which all are known.
    flushed: (Option<u64>, Instant),
    stale_since: Option<Instant>,
}

/// How long it must be quiet before this much is copied once more.
fn quiet_needed(bytes: u64, rewrites: u32) -> Duration {
    let once = Duration::from_secs_f64(bytes as f64 / BYTES_PER_QUIET_SECOND);
    LEAST_QUIET.saturating_add(once.saturating_mul(2_u32.saturating_pow(rewrites)))
}

impl Watch {
    fn doubt(&mut self, now: Instant) -> &mut Doubt {
        self.doubt.get_or_insert(Doubt { since: now, last_death: now, kept_bytes: None })
    }

    fn is_overdue(&self, now: Instant) -> bool {
        self.doubt.is_some_and(|doubt| now - doubt.since >= DEADLINE)
    }

    /// `known` is the time up to which its deaths are known.
    fn is_due(&self, now: Instant, known: Instant, last_busy: Instant) -> bool {
        let quiet = |doubt: Doubt| (known - doubt.last_death).min(now - last_busy);
        let needed = quiet_needed(self.segment.bytes, self.rewrites);
        self.is_overdue(now) || self.doubt.is_some_and(|doubt| quiet(doubt) >= needed)
    }
}

impl Linger {
    pub fn new() -> Self {
        let now = Instant::now();
        let (appended, flushed) = ((now, 0), (None, now));
        Self { watches: BTreeMap::new(), appended, last_busy: now, flushed, stale_since: None }
    }

    pub fn take_stock(&mut self, node: &Node, hints: &[(Range<u64>, u64)]) {
        let (now, journal, state) = (Instant::now(), &node.store.journal, &node.store.state);
        let (then, before) = std::mem::replace(&mut self.appended, (now, journal.appended_bytes()));
        if (self.appended.1 - before) as f64 > BUSY_BYTES_PER_SECOND * (now - then).as_secs_f64() {
            self.last_busy = now;
        }
        let flushed = state.flushed_index();
        if flushed != self.flushed.0 || flushed >= state.applied_index() {
            self.flushed = (flushed, now);
        }
        self.list(node, now);
        for (indexes, _) in hints {
            self.overlapping(indexes).for_each(|watch| watch.doubt(now).last_death = now);
        }
    }

    /// Removes the dead messages that have lingered long enough.
    pub fn round(&mut self, rewriter: &mut Rewriter) -> Result<(), Halt> {
        let (now, node) = (Instant::now(), rewriter.node.clone());
        self.scour_when_due(&node, now)?;
        let due = self.watches.values().filter(|it| it.is_due(now, self.flushed.1, self.last_busy));
        let due: Vec<_> = due.map(|it| (it.segment.indexes.clone(), it.is_overdue(now))).collect();
        for (indexes, overdue) in due.into_iter().take_while(|_| now.elapsed() < ROUND) {
            if !self.clean(rewriter, indexes.start, 1)? && overdue {
                node.purge_demand.raise(indexes.end - 1);
            }
        }
        Ok(())
    }

    /// Removes every dead message up to an erase, now. An erased message may have dead twins that
    /// no state knows of, in an entry that was submitted twice or a batch that was resent.
    pub fn sweep(&mut self, rewriter: &mut Rewriter, sweep: &Sweep) -> Result<(), Halt> {
        let (now, mut progress) = (Instant::now(), sweep.progress.lock());
        for entry in std::mem::take(&mut progress.entries) {
            self.overlapping(&(entry..entry + 1)).for_each(|watch| _ = watch.doubt(now));
        }
        let left = self.overlapping(&(progress.next..sweep.through + 1));
        let mut left: Vec<_> = left.map(|watch| watch.segment.indexes.start).collect();
        left.reverse();
        let mut first_left = None;
        for start in left {
            if now.elapsed() > SWEEP_ROUND || !self.clean(rewriter, start, 0)? {
                first_left.get_or_insert(start);
            }
        }
        progress.next = first_left.unwrap_or(sweep.through + 1);
        if first_left.is_none() && rewriter.tidy() {
            rewriter.node.store.journal.scour()?;
            sweep.done.notify_one();
        }
        Ok(())
    }

    /// A new or changed segment is in doubt, since a part may be dead on arrival.
    fn list(&mut self, node: &Node, now: Instant) {
        let mut known = std::mem::take(&mut self.watches);
        for segment in node.store.journal.all_segments() {
            let start = segment.indexes.start;
            let watch = match known.remove(&start) {
                Some(watch) if watch.segment == segment => watch,
                old => {
                    let (doubt, rewrites) = old.map_or((None, 0), |old| (old.doubt, old.rewrites));
                    let mut watch = Watch { segment, doubt, rewrites };
                    watch.doubt(now).kept_bytes = None;
                    watch
                }
            };
            self.watches.insert(start, watch);
        }
    }

    /// In falling order.
    fn overlapping(&mut self, indexes: &Range<u64>) -> impl Iterator<Item = &mut Watch> + use<'_> {
        let start = indexes.start;
        let below = self.watches.range_mut(..indexes.end).rev().map(|(_, watch)| watch);
        below.take_while(move |watch| watch.segment.indexes.end > start)
    }

    fn scour_when_due(&mut self, node: &Node, now: Instant) -> Result<(), Halt> {
        let journal = &node.store.journal;
        self.stale_since = journal.has_stale_bytes().then(|| self.stale_since.unwrap_or(now));
        let Some(since) = self.stale_since else { return Ok(()) };
        let quiet = now - since.max(self.last_busy);
        if now - since >= SCOUR_DEADLINE || quiet >= quiet_needed(node.config.segment_bytes, 0) {
            journal.scour()?;
            self.stale_since = None;
        }
        Ok(())
    }

    /// Rewrites a segment if it has dead messages. With `false` they are still there.
    fn clean(&mut self, rewriter: &mut Rewriter, start: u64, backoff: u32) -> Result<bool, Halt> {
        let node = rewriter.node.clone();
        // It may have been merged into a neighbour a moment ago.
        let Some(watch) = self.watches.get_mut(&start) else { return Ok(true) };
        let Some(doubt) = &mut watch.doubt else { return Ok(true) };
        let SegmentInfo { indexes, day, .. } = watch.segment.clone();
        let flushed_end = node.store.state.flushed_index().map_or(0, |flushed| flushed + 1);
        if doubt.kept_bytes.is_none() {
            doubt.kept_bytes = kept_if_any_dead(rewriter, start..indexes.end.min(flushed_end))?;
        }
        let Some(kept_bytes) = doubt.kept_bytes else {
            watch.doubt = None;
            if indexes.end > flushed_end {
                watch.doubt(Instant::now());
            }
            return Ok(true);
        };
        if !rewriter.purged().contains(&watch.segment) {
            if node.store.journal.segments().last().is_none_or(|last| last.indexes.start < start) {
                node.store.journal.seal()?;
            }
            return Ok(false);
        }

        let rewrites = watch.rewrites + backoff;
        let merged = match kept_bytes {
            0 => indexes,
            bytes => rewriter.with_neighbours(&indexes, bytes, day.as_deref()),
        };
        if !rewriter.rewrite(merged.clone(), Target::Anywhere(day.as_deref()))? {
            return Ok(false);
        }
        self.watches.retain(|start, _| !merged.contains(start));
        let made = rewriter.purged().into_iter().filter(|it| merged.contains(&it.indexes.start));
        let watch = |segment| Watch { segment, doubt: None, rewrites };
        self.watches.extend(made.map(|segment| (segment.indexes.start, watch(segment))));
        Ok(true)
    }
}

/// The bytes of the live parts among these entries of one segment, unless no message there is dead.
/// Bytes that cannot be read may be anything, so they count as dead.
fn kept_if_any_dead(rewriter: &Rewriter, indexes: Range<u64>) -> Result<Option<u64>, Halt> {
    let keep = rewriter.keep(indexes.clone())?;
    let (mut kept_bytes, mut any_dead) = (0, false);
    let unreadable = rewriter.node.store.journal.outlines(indexes.start, |index, outline| {
        let live = keep.get(&index).map_or(&[][..], Vec::as_slice);
        for (position, length) in outline.lengths {
            match live.binary_search(&position) {
                Ok(_) => kept_bytes += length as u64,
                Err(_) => any_dead |= position > 0 && indexes.contains(&index),
            }
        }
    })?;
    Ok((any_dead || unreadable > 0).then_some(kept_bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    /// How many seconds after its first death a segment is due, if that is followed by one death
    /// and one burst of load at these intervals.
    fn wait(bytes: u64, rewrites: u32, deaths: u64, bursts: u64) -> u64 {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let segment = SegmentInfo { indexes: 0..1, bytes, day: None };
        let mut watch = Watch { segment, doubt: None, rewrites };
        let mut is_due = |now: &u64| {
            watch.doubt(start).last_death = at(now - now % deaths);
            watch.is_due(at(*now), at(*now), at(now - now % bursts))
        };
        (0..).find(&mut is_due).unwrap()
    }

    #[test]
    fn a_quiet_segment_waits_in_proportion_to_its_size_and_longer_each_time() {
        let waits = [(MIB, 0), (64 * MIB, 0), (64 * MIB, 2), (64 * MIB, 90)]
            .map(|(bytes, rewrites)| wait(bytes, rewrites, u64::MAX, u64::MAX));
        assert_eq!(waits, [3, 129, 513, DEADLINE.as_secs()]);
    }

    #[test]
    fn under_load_or_while_it_drains_a_segment_waits_for_the_deadline() {
        assert_eq!([wait(MIB, 0, 2, u64::MAX), wait(MIB, 0, u64::MAX, 2)], [DEADLINE.as_secs(); 2]);
    }
}
