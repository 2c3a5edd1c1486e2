//! The folder that holds every node's data, and the disk under it.

use std::{
    fs::{self, File},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process,
    time::Duration,
};

use anyhow::{Context, Error, Result, anyhow, ensure};
use holdfast_cluster_tests::harness::Undo;
use rustix::fs::{major, minor, statvfs, syncfs};
use tokio::time::sleep;

const GB: u64 = 1_000_000_000;
const BUDGET_BYTES: u64 = 24 * GB;
/// Above the level at which a broker would begin to protect itself.
const RESERVE_BYTES: u64 = 3 * GB;

/// A folder that goes with its handle, or with this process however that ends.
pub struct Folder {
    pub path: PathBuf,
    _removal: Undo,
}

impl Folder {
    fn create(path: PathBuf) -> Result<Self> {
        fs::create_dir(&path).with_context(|| format!("cannot make {}", path.display()))?;
        // After a kill, the first try races with nodes that are still writing.
        let script = r#"rm -rf "$1" || { sleep 2; rm -rf "$1"; }"#;
        Ok(Self { _removal: Undo::new(script, &[path.as_os_str()]), path })
    }

    /// The space that its files take.
    pub fn bytes(&self) -> u64 {
        allocated_bytes(&self.path)
    }
}

pub struct Site {
    root: Folder,
    pub logs: PathBuf,
    device_counters: PathBuf,
}

impl Site {
    pub fn create(parent: &Path, logs: &Path) -> Result<Self> {
        for folder in [parent, logs] {
            fs::create_dir_all(folder)
                .with_context(|| format!("cannot make {}", folder.display()))?;
        }
        let parent = parent.canonicalize()?;
        let device = parent.metadata()?.dev();
        let device_counters =
            PathBuf::from(format!("/sys/dev/block/{}:{}/stat", major(device), minor(device)));
        ensure!(
            device_counters.exists(),
            "{} is not directly on a block device: give --data a folder on ext4 or XFS",
            parent.display()
        );
        let (free, needed) = (free_bytes(&parent)?, BUDGET_BYTES + RESERVE_BYTES);
        ensure!(
            free >= needed,
            "{} has {} GB free, and the benchmark needs {}: make room, or give --data",
            parent.display(),
            free / GB,
            needed / GB
        );
        let root = Folder::create(parent.join(format!("bench-data-{}", process::id())))?;
        Ok(Self { root, logs: logs.into(), device_counters })
    }

    pub fn folder(&self, name: &str) -> Result<Folder> {
        Folder::create(self.root.path.join(name))
    }

    /// Writes back all that is cached, then gives the bytes that the device has ever been sent.
    pub fn device_bytes(&self) -> Result<u64> {
        syncfs(File::open(&self.root.path)?)?;
        let counters = fs::read_to_string(&self.device_counters)?;
        let sectors = counters.split_whitespace().nth(6).context("the device has no counters")?;
        Ok(sectors.parse::<u64>()? * 512)
    }

    /// Returns only if the nodes take too much of the disk.
    pub async fn guard_disk(&self) -> Error {
        loop {
            sleep(Duration::from_secs(1)).await;
            // Off the workload's thread, whose latencies are being measured.
            let path = self.root.path.clone();
            let check = tokio::task::spawn_blocking(move || {
                let used = allocated_bytes(&path);
                ensure!(used <= BUDGET_BYTES, "the nodes hold more than {} GB", BUDGET_BYTES / GB);
                ensure!(free_bytes(&path)? >= RESERVE_BYTES, "the disk is nearly full");
                Ok(())
            });
            if let Err(cause) = check.await.map_err(|panic| anyhow!(panic)).flatten() {
                return cause.context("the benchmark was stopped");
            }
        }
    }
}

fn free_bytes(path: &Path) -> Result<u64> {
    let space = statvfs(path)?;
    Ok(space.f_bavail * space.f_frsize)
}

/// Files come and go meanwhile, so one that cannot be read counts as gone.
fn allocated_bytes(folder: &Path) -> u64 {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .map(|entry| match entry.metadata() {
            Ok(file) if file.is_dir() => allocated_bytes(&entry.path()),
            Ok(file) => file.blocks() * 512,
            Err(_) => 0,
        })
        .sum()
}
