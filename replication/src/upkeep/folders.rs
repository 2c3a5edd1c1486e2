//! Watches `history-dir` and `archive-dir` for space, and keeps what is wrong with them for alerts.
//! Neither is needed to take a send, so no trouble with them stops the node.

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use bytesize::ByteSize;
use parking_lot::Mutex;
use rustix::fs::statvfs;

use crate::{Config, StorageError, node::Node};

const INTERVAL: Duration = Duration::from_secs(1);
/// Longer than the pause before anything that failed is tried again.
const ALERT_LIFE: Duration = Duration::from_secs(6);
/// Moving stops short of a full disk, which leaves room to rewrite what is there.
const RESERVE_SEGMENTS: u64 = 2;

/// Trouble that is reported for as long as it keeps coming up.
pub struct Alert {
    subject: &'static str,
    latest: Mutex<Option<(String, Instant)>>,
}

impl Alert {
    fn new(subject: &'static str) -> Self {
        Self { subject, latest: Mutex::default() }
    }

    pub fn raise(&self, cause: String) {
        if self.words().is_empty() {
            tracing::warn!("this node {}: {cause}", self.subject);
        }
        *self.latest.lock() = Some((cause, Instant::now()));
    }

    /// What completes the sentence "this node …", or nothing.
    pub fn words(&self) -> String {
        let latest = self.latest.lock();
        let current = latest.as_ref().filter(|(_, at)| at.elapsed() < ALERT_LIFE);
        current.map(|(cause, _)| format!("{}: {cause}", self.subject)).unwrap_or_default()
    }
}

pub struct Folders {
    pub history: Alert,
    pub archive: Alert,
    pub reclaim: Alert,
    history_has_room: AtomicBool,
}

impl Default for Folders {
    fn default() -> Self {
        Self {
            history: Alert::new("has trouble with its history-dir"),
            archive: Alert::new("has trouble with its archive-dir"),
            reclaim: Alert::new("keeps dead messages on disk"),
            history_has_room: AtomicBool::new(false),
        }
    }
}

impl Folders {
    pub fn history_has_room(&self) -> bool {
        self.history_has_room.load(Relaxed)
    }

    /// Blocks.
    fn measure(&self, config: &Config) {
        let reserve = RESERVE_SEGMENTS * config.segment_bytes;
        let least = config.min_free_disk_bytes.max(reserve);
        if let Some(folder) = &config.history_dir {
            self.history_has_room.store(check(folder, least, &self.history) >= reserve, Relaxed);
        }
        if let Some(folder) = &config.archive_dir {
            check(folder, least, &self.archive);
        }
    }
}

/// Returns the free bytes where the folder is, or would be made.
fn check(folder: &Path, least: u64, alert: &Alert) -> u64 {
    let usage = folder.ancestors().chain([Path::new(".")]).find_map(|path| statvfs(path).ok());
    let free = usage.map_or(0, |usage| usage.f_bavail.saturating_mul(usage.f_frsize));
    if free < least {
        let (folder, free, least) = (folder.display(), ByteSize(free), ByteSize(least));
        alert.raise(format!("{folder} has {free} free, and should have {least}"));
    }
    free
}

pub async fn watch(node: Arc<Node>) -> Result<(), StorageError> {
    loop {
        let shared = node.clone();
        tokio::task::spawn_blocking(move || shared.folders.measure(&shared.config)).await?;
        tokio::time::sleep(INTERVAL).await;
    }
}
