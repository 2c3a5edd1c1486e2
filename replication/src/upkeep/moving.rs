//! Moves purged segments that hold only history to `history-dir`, into a subfolder for their day.
//!
//! A moved segment is as readable as any other, only perhaps slower, so a few messages that are
//! still held do not keep it back for long.

use std::{
    collections::BTreeMap,
    ops::Range,
    time::{Duration, Instant},
};

use holdfast_journal::SegmentInfo;
use jiff::Timestamp;

use super::rewrite::{Halt, Rewriter, Target};
use crate::{Live, StorageError, node::Node, store::entry};

/// No new segment is begun later than this into a round.
const ROUND: Duration = Duration::from_millis(500);
/// Only this much of a round goes to segments that stay, of which a backlog has thousands.
const LOOKS: usize = 64;
/// After this long, a segment moves if no more than one in so many of its live messages is held.
const STRAGGLER_WAIT: Duration = Duration::from_secs(10 * 60);
const LIVE_PER_STRAGGLER: usize = 20;
/// Enough to get past Raft's own entries, which have no time.
const DATED_ENTRIES: usize = 16;

#[derive(Default)]
pub struct Mover {
    /// The next round goes on from this index.
    next: u64,
    /// When each segment that stays was first seen, or its stragglers were last counted.
    counted: BTreeMap<u64, Instant>,
}

impl Mover {
    pub fn round(&mut self, rewriter: &mut Rewriter) -> Result<(), Halt> {
        let (node, started) = (rewriter.node.clone(), Instant::now());
        if node.config.history_dir.is_none() {
            return Ok(());
        }
        let mut at_home = rewriter.purged();
        at_home.retain(|segment| segment.day.is_none());
        self.counted
            .retain(|start, _| at_home.binary_search_by_key(start, |it| it.indexes.start).is_ok());
        let (mut looks, next) = (0, std::mem::take(&mut self.next));
        for SegmentInfo { indexes, bytes, .. } in
            at_home.into_iter().filter(|it| it.indexes.start >= next)
        {
            if looks == LOOKS || started.elapsed() > ROUND || !rewriter.can_write_history() {
                self.next = indexes.start;
                break;
            }
            let mut moved = false;
            if self.is_history(&node, indexes.clone(), started)? {
                let day = day_of(&node, indexes.clone())?;
                let merged = rewriter.with_neighbours(&indexes, bytes, Some(&day));
                moved = rewriter.rewrite(merged, Target::History(&day))?;
            }
            looks += usize::from(!moved);
        }
        Ok(())
    }

    fn is_history(
        &mut self,
        node: &Node,
        indexes: Range<u64>,
        now: Instant,
    ) -> Result<bool, StorageError> {
        let counted = self.counted.entry(indexes.start).or_insert(now);
        let count_stragglers = now - *counted >= STRAGGLER_WAIT;
        if count_stragglers {
            *counted = now;
        }
        let count = |entries: Vec<Live>| entries.iter().map(|it| it.positions.len()).sum::<usize>();
        node.store.state.on_disk(|view| {
            Ok(view.held(indexes.clone(), 1)?.is_empty()
                || count_stragglers
                    && count(view.held(indexes.clone(), usize::MAX)?) * LIVE_PER_STRAGGLER
                        <= count(view.live(indexes, usize::MAX)?))
        })
    }
}

/// The day, in UTC, of a segment's first entry that has a time. Those fetched from a peer have
/// none, and count as today's.
fn day_of(node: &Node, indexes: Range<u64>) -> Result<String, Halt> {
    let mut first_ms = None;
    for index in indexes.take(DATED_ENTRIES) {
        let outline = node.store.journal.outline(index)?.here();
        first_ms = first_ms.or(outline.map(|it| entry::time_ms(&it.label)).filter(|ms| *ms > 0));
    }
    let time = Timestamp::from_millisecond(first_ms.unwrap_or_else(|| node.now_ms()) as i64);
    Ok(time.unwrap_or_default().strftime("%Y-%m-%d").to_string())
}
