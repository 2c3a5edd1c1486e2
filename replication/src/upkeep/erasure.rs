//! Removes the bytes of erased messages from this node's files, once its state has the erase.
//!
//! The work is driven by the state alone, so it is the same after a restart, after a catch-up by
//! log, and after one by checkpoint. How far it has got is kept in the state's folder, and goes
//! with it: a state from a peer may have old values in its files again.

use std::{
    collections::BTreeSet,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use holdfast_journal::Register;
use parking_lot::Mutex;
use tokio::{sync::Notify, time::sleep};

use crate::{
    StorageError,
    node::Node,
    repair::offers,
    store::{Store, staged},
};

const MARKER: &str = "erased";
const INTERVAL: Duration = Duration::from_millis(250);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Erasure {
    through: AtomicU64,
    sweep: Mutex<Option<Arc<Sweep>>>,
    pub sweep_wanted: Notify,
}

/// A request to reclaim: no segment up to this purged entry may keep a dead message.
pub struct Sweep {
    pub through: u64,
    pub progress: Mutex<SweepProgress>,
    pub done: Notify,
}

pub struct SweepProgress {
    /// Entries that were erased from, and whose segments must be looked at whatever the hints say.
    pub entries: BTreeSet<u64>,
    /// The segments below this index are done.
    pub next: u64,
}

impl Erasure {
    /// The last erase whose bytes have left this node, or 0.
    pub fn through(&self) -> u64 {
        self.through.load(Relaxed)
    }

    pub fn sweep(&self) -> Option<Arc<Sweep>> {
        self.sweep.lock().clone()
    }
}

/// The erases that one state has, and that have not been carried out.
struct Job {
    folder: PathBuf,
    through: u64,
    entries: BTreeSet<u64>,
}

pub async fn run(node: Arc<Node>) -> Result<(), StorageError> {
    let mut seen = None;
    loop {
        let applied = node.store.state.applied_index();
        let shared = node.clone();
        if seen.replace(applied) != Some(applied)
            && let Some(job) = node.store.blocking(move |_| next_job(&shared)).await?
        {
            carry_out(&node, job).await?;
            seen = None;
        } else {
            sleep(INTERVAL).await;
        }
    }
}

fn next_job(node: &Node) -> Result<Option<Job>, StorageError> {
    node.store.state.with_folder(|machine, folder| {
        let stored = Register::peek(folder, MARKER).ok().and_then(|found| found.here());
        let done = stored.and_then(|bytes| bytes.try_into().ok()).map_or(0, u64::from_le_bytes);
        node.erasure.through.store(done, Relaxed);
        let erasures = machine.view()?.erasures(done)?;
        let entries = erasures.iter().map(|(_, entry)| *entry).collect();
        Ok(erasures.last().map(|&(through, _)| Job { folder: folder.into(), through, entries }))
    })
}

async fn carry_out(node: &Arc<Node>, job: Job) -> Result<(), StorageError> {
    let job = Arc::new(job);
    for step in [purge, await_repairs] {
        persist(node, &job, step).await?;
    }
    let progress = Mutex::new(SweepProgress { entries: job.entries.clone(), next: 0 });
    let sweep = Arc::new(Sweep { through: job.through, progress, done: Notify::new() });
    *node.erasure.sweep.lock() = Some(sweep.clone());
    node.erasure.sweep_wanted.notify_one();
    sweep.done.notified().await;
    *node.erasure.sweep.lock() = None;
    for step in [discard_catch_up, shed, finish] {
        persist(node, &job, step).await?;
    }
    Ok(())
}

/// Repeats a step, which blocks, until it says that it is done.
async fn persist(
    node: &Arc<Node>,
    job: &Arc<Job>,
    step: fn(&Node, &Job) -> Result<bool, StorageError>,
) -> Result<(), StorageError> {
    let started = Instant::now();
    loop {
        let (shared, job) = (node.clone(), job.clone());
        match node.store.blocking(move |_| step(&shared, &job)).await {
            Ok(true) => return Ok(()),
            Err(error) if !error.is_disk_full() => return Err(error),
            _ => sleep((started.elapsed() / 8).clamp(FIRST_PAUSE, LONGEST_PAUSE)).await,
        }
    }
}

/// Makes the segment that has the erase, and so every earlier one, free to be rewritten.
fn purge(node: &Node, job: &Job) -> Result<bool, StorageError> {
    let Store { journal, state, .. } = &*node.store;
    if journal.segments().last().is_none_or(|last| last.indexes.end <= job.through) {
        journal.seal()?;
    }
    let own = journal.segments().into_iter().find(|it| it.indexes.contains(&job.through));
    let last = own.map_or(job.through, |segment| segment.indexes.end - 1);
    node.purge_demand.raise(last);
    Ok(node.store.purged().min(state.flushed_index()) >= Some(last))
}

/// A repair that began before the erase could otherwise write the message back after the sweep.
fn await_repairs(node: &Node, job: &Job) -> Result<bool, StorageError> {
    for damaged in node.damage.after(None, usize::MAX) {
        if job.entries.contains(&damaged.index)
            && !node.store.state.dead_among(damaged.index, &damaged.positions)?.is_empty()
        {
            return Ok(false);
        }
    }
    Ok(true)
}

fn discard_catch_up(node: &Node, _: &Job) -> Result<bool, StorageError> {
    let Ok(_turn) = node.catching_up.try_lock() else { return Ok(false) };
    staged::discard(&node.store).map(|()| true)
}

fn shed(node: &Node, job: &Job) -> Result<bool, StorageError> {
    // The state is written anew, and running out of room in that would stop the node.
    let needed = offers::sizes(&job.folder).map_or(0, |sizes| sizes.values().sum());
    Ok(node.disk.free_bytes() > needed
        && node.store.state.with(|machine| machine.shed(job.through))?)
}

fn finish(node: &Node, job: &Job) -> Result<bool, StorageError> {
    // They are links to the files that the state has just left behind.
    node.offers.withdraw(&node.store)?;
    let stored = node.store.state.with_folder(|_, folder| {
        let store = || Register::open(folder, MARKER)?.0.store(&job.through.to_le_bytes());
        // With another state, the next job begins again.
        Ok((folder == job.folder).then(store).transpose())
    })??;
    if stored.is_some() {
        tracing::info!("the messages erased up to entry {} have left this node", job.through);
    }
    Ok(true)
}
