//! Decides when to flush the state and how far to purge the log.
//!
//! Flushing bounds what a restart replays. Purging follows it, but waits for members that are
//! behind, since entries are cheaper to send than a checkpoint. Every node waits, because any may
//! lead next. It does not wait beyond a few segments, nor long for a member that is down.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use openraft::{async_runtime::WatchReceiver, errors::Fatal};
use parking_lot::Mutex;

use crate::{
    node::Node,
    raft::{Raft, Types},
};

const INTERVAL: Duration = Duration::from_millis(250);
/// The state is flushed after a segment's worth of entries, or at the first of these.
const FLUSH_ENTRIES: u64 = 100_000;
const FLUSH_AGE: Duration = Duration::from_secs(10);
const FLUSH_IDLE: Duration = Duration::from_secs(1);
/// With less free, a flush would fail and stop the node.
const FLUSH_ROOM_BYTES: u64 = 512 << 10;

const HOLD_SEGMENTS: u64 = 4;
const HOLD_FOR_SILENT: Duration = Duration::from_secs(10);
/// However small the segments, a follower that is being streamed to may be this far behind.
const STREAM_LAG_BYTES: u64 = 64 << 20;
/// A demand waits this long for members that are behind, so that sound ones need no checkpoint.
const DEMAND_GRACE: Duration = Duration::from_secs(2);

/// The last entry that must be flushed and purged soon, whoever is behind, and since when.
#[derive(Default)]
pub struct Demand(Mutex<Option<(u64, Instant)>>);

impl Demand {
    pub fn raise(&self, through: u64) {
        let mut demand = self.0.lock();
        if demand.is_none_or(|(index, _)| index < through) {
            *demand = Some((through, Instant::now()));
        }
    }

    fn older_than(&self, age: Duration) -> Option<u64> {
        self.0.lock().filter(|(_, since)| since.elapsed() >= age).map(|(index, _)| index)
    }
}

pub async fn run(node: Arc<Node>, raft: Raft) -> Result<(), Fatal<Types>> {
    let state = &node.store.state;
    let (mut clean_at, mut last_change) = (Instant::now(), (None, Instant::now()));
    loop {
        tokio::time::sleep(INTERVAL).await;
        let (applied, flushed) = (state.applied_index(), state.flushed_index());
        if applied != last_change.0 {
            last_change = (applied, Instant::now());
        }
        let demanded = node.purge_demand.older_than(Duration::ZERO);
        let due = flushed < demanded && demanded <= applied
            || state.unflushed_bytes() >= node.config.segment_bytes
            || applied > Some(flushed.unwrap_or(0) + FLUSH_ENTRIES)
            || clean_at.elapsed() >= FLUSH_AGE
            || last_change.1.elapsed() >= FLUSH_IDLE;
        if applied <= flushed {
            clean_at = Instant::now();
        } else if due && node.disk.free_bytes() >= FLUSH_ROOM_BYTES {
            raft.trigger().snapshot().await?;
            clean_at = Instant::now();
        }
        if flushed > node.store.purged() {
            purge(&node, &raft, flushed).await?;
        }
    }
}

async fn purge(node: &Node, raft: &Raft, flushed: Option<u64>) -> Result<(), Fatal<Types>> {
    let hold_bytes = HOLD_SEGMENTS * node.config.segment_bytes;
    let peers = node.peers();
    let needs = peers.iter().filter_map(|link| {
        let heard = link.heard.lock();
        (heard.at.elapsed() < HOLD_FOR_SILENT).then(|| heard.report.as_ref()?.flushed)
    });
    let held = needs.min().filter(|_| !node.disk.is_full()).unwrap_or(flushed);
    let demanded = node.purge_demand.older_than(DEMAND_GRACE);
    let target = flushed.min(held.max(index_behind(node, hold_bytes)).max(demanded));
    let Some(target) = target.filter(|_| target > node.store.purged()) else { return Ok(()) };
    raft.trigger().purge_log(target).await?;

    // Raft puts a purge off while it is streaming those entries to anyone.
    let too_far =
        index_behind(node, hold_bytes.max(STREAM_LAG_BYTES)).max(demanded).min(Some(target));
    let progress = raft.data_metrics().borrow_watched().replication.clone().unwrap_or_default();
    for link in peers {
        if progress.get(&link.id).is_some_and(|matched| matched.map(|it| it.index) < too_far) {
            link.cut.notify_waiters();
        }
    }
    Ok(())
}

/// The last index that has at least this much unpurged log after it.
fn index_behind(node: &Node, bytes: u64) -> Option<u64> {
    let (purged, mut after) = (node.store.purged(), 0);
    let segments = node.store.journal.segments().into_iter().rev();
    let mut unpurged = segments.take_while(|segment| Some(segment.indexes.start) > purged);
    let oldest_kept = unpurged.find(|segment| {
        after += segment.bytes;
        after >= bytes
    });
    oldest_kept?.indexes.start.checked_sub(1)
}
