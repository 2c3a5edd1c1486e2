//! Looks for damage that no read has met: in live parts, the state, the vote, and files that have
//! gone. A copy that nobody reads would otherwise rot unseen until it was the last.

use std::{ops::Range, sync::Arc, time::Duration};

use tokio::time::{self, Instant};

use crate::{
    StorageError,
    node::Node,
    repair::parts,
    store::{Store, staged},
};

const FILE_CHECK_INTERVAL: Duration = Duration::from_secs(1);
const SHORTEST_REST: Duration = Duration::from_secs(15);
/// The rest between passes, in multiples of a pass's length.
const REST_FACTOR: u32 = 10;
const STEP_ENTRIES: usize = 256;
const STEP_BYTES: usize = 4 << 20;

/// The pause after each step of a pass, in multiples of the step's length.
#[derive(Clone, Copy)]
enum Pace {
    /// After a start, a catch-up or a missing file, when damage is likely.
    Urgent = 3,
    Routine = 50,
}

pub async fn run(node: Arc<Node>) -> Result<(), StorageError> {
    let mut pace = Pace::Urgent;
    loop {
        let started = Instant::now();
        let catching_up = node.catching_up.clone();
        let check_files = move |store: &Store| {
            if staged::exists(store)
                && let Ok(_turn) = catching_up.try_lock()
            {
                // Clears away a catch-up that the log has overtaken.
                staged::resume(store)?;
            }
            store.identity.scrub()?;
            store.state.with(|machine| machine.scrub(None))
        };
        node.store.blocking(check_files).await?;
        let routine = async {
            let finish = node.damage.begin_scrub();
            sweep(&node, 0..u64::MAX, pace).await?;
            finish();
            time::sleep(SHORTEST_REST.max(started.elapsed() * REST_FACTOR)).await;
            Ok::<_, StorageError>(Pace::Routine)
        };
        pace = tokio::select! {
            next = routine => next?,
            () = node.damage.scrub_wanted.notified() => Pace::Urgent,
        };
    }
}

/// Notices segments that were deleted or cut short, far sooner than a pass would.
pub async fn watch_files(node: Arc<Node>) -> Result<(), StorageError> {
    loop {
        let started = Instant::now();
        let altered = node.store.blocking(|store| Ok(store.journal.check_files()?)).await?;
        let rest =
            FILE_CHECK_INTERVAL.max(started.elapsed() * Pace::Routine as u32).min(SHORTEST_REST);
        for indexes in altered {
            tracing::warn!(
                "the segment with entries {} to {} was deleted or cut short",
                indexes.start,
                indexes.end - 1
            );
            node.damage.want_scrub(true);
            sweep(&node, indexes, Pace::Urgent).await?;
        }
        time::sleep(rest).await;
    }
}

/// Reads the live parts of applied entries from the disk.
async fn sweep(node: &Arc<Node>, mut indexes: Range<u64>, pace: Pace) -> Result<(), StorageError> {
    indexes.end =
        indexes.end.min(node.store.state.applied_index().map_or(0, |applied| applied + 1));
    while !indexes.is_empty() {
        // A node that has stepped aside drops parts that its own state still thinks are live.
        while node.damage.is_full() || node.disk.hears_no_acks() {
            time::sleep(FILE_CHECK_INTERVAL).await;
        }
        let (started, shared, range) = (Instant::now(), node.clone(), indexes.clone());
        indexes.start = node.store.blocking(move |_| step(&shared, range)).await?;
        time::sleep((started.elapsed() * pace as u32).min(SHORTEST_REST)).await;
    }
    Ok(())
}

/// Returns the index to go on from.
fn step(node: &Node, indexes: Range<u64>) -> Result<u64, StorageError> {
    let (mut next, mut bytes) = (indexes.end, 0);
    for live in node.store.state.live(indexes, STEP_ENTRIES)?.1 {
        let found = parts::check(node, live.index, &live.positions)?;
        bytes += found.iter().flatten().map(|part| part.len()).sum::<usize>();
        next = live.index + 1;
        if bytes >= STEP_BYTES {
            break;
        }
    }
    Ok(next)
}
