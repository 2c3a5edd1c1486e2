//! Watches free space, and decides what a full disk means.
//!
//! While a majority has room, a full node steps aside: it takes no entries and does not lead. When
//! none has, full nodes carry on and sends are refused instead, which leaves the reserve to the
//! acks and purges that will free space.

use std::{
    fs::{self, File},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use bytesize::ByteSize;
use parking_lot::Mutex;
use rustix::fs::{FallocateFlags, fallocate, statvfs};

use crate::{Config, Stop, StorageError, node::Node, raft::is_quorum, store::at};

const BALLAST: &str = "ballast";
const INTERVAL: Duration = Duration::from_millis(250);
const INTERVAL_WHEN_LOW: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Disk {
    free_bytes: AtomicU64,
    low: AtomicBool,
    full: AtomicBool,
    aside: AtomicBool,
    refusal: Mutex<Option<String>>,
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
    loop {
        let shared = node.clone();
        node.store.blocking(move |_| shared.disk.measure(&shared.config)).await?;
        if node.disk.is_full() && node.config.shutdown_on_low_disk {
            node.store.stopper.stop(Stop::LowDisk(format!(
                "only {} of disk is free, below a quarter of min-free-disk, and shutdown-on-low-disk is set",
                ByteSize(node.disk.free_bytes())
            )));
        }
        decide(&node);
        let shared = node.clone();
        tokio::task::spawn_blocking(move || shared.disk.trim_ballast(&shared.config)).await?;
        tokio::time::sleep(if node.disk.low.load(Relaxed) { INTERVAL_WHEN_LOW } else { INTERVAL })
            .await;
    }
}

fn decide(node: &Node) {
    let (own_id, roster) = (node.raft_id(), node.roster());
    let is_full = |id: u64| match id == own_id {
        true => Some(node.disk.is_full()),
        false => Some(node.link(id)?.recent()?.disk_full),
    };
    let majority_has_room = is_quorum(&roster, |id| is_full(id) == Some(false));
    let full = roster.voter_ids().filter(|id| is_full(*id) == Some(true));
    let mut full: Vec<_> =
        full.filter_map(|id| Some(roster.get_node(&id)?.name.as_str())).collect();
    full.sort_unstable();
    *node.disk.refusal.lock() = (!majority_has_room && !full.is_empty()).then(|| {
        format!("the disk is full on {}: consume or purge messages, or make room", full.join(", "))
    });
    let aside = node.disk.is_full() && majority_has_room;
    match (node.disk.aside.swap(aside, Relaxed), aside) {
        (false, true) => tracing::warn!("this node steps aside until its disk has room"),
        (true, false) => tracing::info!("this node takes entries again"),
        _ => {}
    }
}
