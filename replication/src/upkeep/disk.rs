//! Watches free space, and decides what a full disk means.
//!
//! While a majority has room, a full node steps aside: it takes no entries and does not lead. When
//! none has, full nodes carry on and sends are refused instead, which leaves the reserve to the
//! acks and purges that will free space. The leader says which it is, since a majority with room is
//! of use only if the leader can reach it.

use std::{
    fs::{self, File},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use bytesize::ByteSize;
use parking_lot::Mutex;
use rustix::fs::{FallocateFlags, fallocate, statvfs};

use crate::{
    Config, Stop, StorageError, node::Node, raft::is_quorum, store::at, wire::report::Role,
};

const BALLAST: &str = "ballast";
/// How long a leader's word, or a catch-up's need, is taken to stand.
const MEMORY: Duration = Duration::from_secs(3);
const INTERVAL: Duration = Duration::from_millis(250);
const INTERVAL_WHEN_LOW: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Disk {
    free_bytes: AtomicU64,
    low: AtomicBool,
    full: AtomicBool,
    aside: AtomicBool,
    refusal: Mutex<Option<String>>,
    /// When a catch-up was last put off for lack of room.
    starved: Mutex<Option<Instant>>,
}

impl Disk {
    pub fn free_bytes(&self) -> u64 {
        self.free_bytes.load(Relaxed)
    }

    pub fn is_full(&self) -> bool {
        self.full.load(Relaxed)
    }

    pub fn is_aside(&self) -> bool {
        self.aside.load(Relaxed)
    }

    /// Whether lack of room keeps this node from applying acks, so that it must reclaim by what a
    /// peer says is live.
    pub fn hears_no_acks(&self) -> bool {
        self.is_aside() || self.starved.lock().is_some_and(|at| at.elapsed() < MEMORY)
    }

    pub fn has_room_to_catch_up(&self, config: &Config) -> bool {
        // A full node uses its reserve only when the cluster needs it, which refusing sends shows.
        let spared = self.is_full() && self.refusal().is_none();
        let room = !spared && self.free_bytes() >= 2 * config.segment_bytes;
        *self.starved.lock() = (!room).then(Instant::now);
        room
    }

    /// Why sends are refused, if they are.
    pub fn refusal(&self) -> Option<String> {
        self.refusal.lock().clone()
    }

    /// Blocks.
    pub fn measure(&self, config: &Config) -> Result<(), StorageError> {
        let usage =
            statvfs(&config.data_dir).map_err(|cause| at(&config.data_dir)(cause.into()))?;
        let free = usage.f_bavail.saturating_mul(usage.f_frsize);
        let (least, reserve) = (config.min_free_disk_bytes, config.min_free_disk_bytes / 4);
        // A margin on the way back, so that the state does not flap.
        let full = free < reserve + if self.is_full() { reserve / 8 } else { 0 };
        self.free_bytes.store(free, Relaxed);
        let was = (self.low.swap(free < least, Relaxed), self.full.swap(full, Relaxed));
        let (folder, left, least) = (config.data_dir.display(), ByteSize(free), ByteSize(least));
        match (free < config.min_free_disk_bytes, full) {
            now if now == was => {}
            (_, true) => tracing::error!(
                "the disk of {folder} is full: {left} free, below a quarter of min-free-disk ({least})"
            ),
            (true, _) => tracing::warn!(
                "the disk of {folder} is low: {left} free, below min-free-disk ({least})"
            ),
            _ => tracing::info!("the disk of {folder} has room again: {left} free"),
        }
        Ok(())
    }

    /// Another program can take the reserve too. The ballast is space that only this node can give
    /// back, enough for one more segment and a flush, without which nothing can be reclaimed. Blocks.
    pub fn trim_ballast(&self, config: &Config) {
        let path = config.data_dir.join(BALLAST);
        let bytes = (config.segment_bytes + (1 << 20)).min(config.min_free_disk_bytes / 4);
        let held = fs::metadata(&path).map_or(0, |file| file.len());
        // Best effort, since not every file system can set space aside.
        if held > 0 && self.free_bytes() < bytes {
            _ = fs::remove_file(&path);
        } else if held != bytes && !self.low.load(Relaxed) {
            _ = File::create(&path).map(|file| {
                fallocate(&file, FallocateFlags::empty(), 0, bytes)
                    .or_else(|_| rustix::fs::ftruncate(&file, bytes))
            });
        }
    }
}

pub async fn watch(node: Arc<Node>) -> Result<(), StorageError> {
    let mut told = None;
    loop {
        let shared = node.clone();
        node.store.blocking(move |_| shared.disk.measure(&shared.config)).await?;
        if node.disk.is_full() && node.config.shutdown_on_low_disk {
            node.store.stopper.stop(Stop::LowDisk(format!(
                "only {} of disk is free, below a quarter of min-free-disk, and shutdown-on-low-disk is set",
                ByteSize(node.disk.free_bytes())
            )));
        }
        told = leaders_word(&node).map(|room| (room, Instant::now())).or(told);
        told.take_if(|(_, at)| at.elapsed() > MEMORY);
        decide(&node, told.map(|(room, _)| room));
        let shared = node.clone();
        tokio::task::spawn_blocking(move || shared.disk.trim_ballast(&shared.config)).await?;
        tokio::time::sleep(if node.disk.low.load(Relaxed) { INTERVAL_WHEN_LOW } else { INTERVAL })
            .await;
    }
}

/// Whether a majority that this node can reach has room, and is fit to take entries.
pub fn majority_has_room(node: &Node) -> bool {
    let own_id = node.raft_id();
    is_quorum(&node.roster(), |id| match id == own_id {
        true => !node.disk.is_full(),
        false => node.link(id).and_then(|link| link.recent()).is_some_and(|it| {
            !it.disk_full && !it.disk_stalled && !it.catching_up && it.holdup.is_empty()
        }),
    })
}

fn leaders_word(node: &Node) -> Option<bool> {
    if node.is_leader() {
        return Some(majority_has_room(node));
    }
    let reports = node.peers().into_iter().filter_map(|link| link.recent());
    reports.filter(|it| it.role() == Role::Leader).map(|it| it.majority_has_room).min()
}

/// Without a leader nobody stands aside, since a full node may be the only one that can be elected.
fn decide(node: &Node, leaders_word: Option<bool>) {
    let (own_id, roster) = (node.raft_id(), node.roster());
    let is_full = |id: u64| match id == own_id {
        true => Some(node.disk.is_full()),
        false => Some(node.link(id)?.recent()?.disk_full),
    };
    let majority_has_room = leaders_word.unwrap_or_else(|| majority_has_room(node));
    let full = roster.voter_ids().filter(|id| is_full(*id) == Some(true));
    let mut full: Vec<_> =
        full.filter_map(|id| Some(roster.get_node(&id)?.name.as_str())).collect();
    full.sort_unstable();
    *node.disk.refusal.lock() = (!majority_has_room && !full.is_empty()).then(|| {
        format!("the disk is full on {}: consume or purge messages, or make room", full.join(", "))
    });
    let aside = node.disk.is_full() && leaders_word == Some(true);
    match (node.disk.aside.swap(aside, Relaxed), aside) {
        (false, true) => tracing::warn!("this node steps aside until its disk has room"),
        (true, false) => tracing::info!("this node takes entries again"),
        _ => {}
    }
}
