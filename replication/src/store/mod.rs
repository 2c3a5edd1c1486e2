//! This node's disk: the journal as Raft's log, the state machine's folder, and the identity.
//! Talks to no peer.
//!
//! ```text
//! lock          held while the node runs
//! vote.a/.b     identity and vote, in two copies
//! journal/      the log
//! state/N/      the state machine; the highest N counts
//! staging/      a checkpoint on its way in
//! offers/       checkpoints on their way out
//! ballast       space to give back when the disk is full
//! ```

pub mod apply;
pub mod entry;
pub mod findings;
pub mod identity;
pub mod log;
pub mod staged;
pub mod state;

use std::{
    fs, io,
    ops::Range,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use holdfast_journal::{FolderLock, Journal, LockError, Options, Recovery, Salvage};
use parking_lot::Mutex;

use self::{identity::IdentityFile, state::State};
use crate::{
    Config, MachineError, StateMachine,
    raft::{Entry, LogId, Vote},
    stop::Stopper,
    wire::Malformed,
};

/// The journal's folder, within the data folder.
pub const JOURNAL: &str = "journal";
/// About what one round of reclaim frees at full speed.
const SPARE_SEGMENTS: usize = 2;
const FULL_DISK_PAUSE: Duration = Duration::from_millis(50);

/// A failure of this node's own disk or state machine.
#[derive(Debug, thiserror::Error)]
pub enum StorageError {
    /// The journal failed.
    #[error(transparent)]
    Journal(#[from] holdfast_journal::Error),
    /// The state machine failed.
    #[error(transparent)]
    Machine(#[from] MachineError),
    /// One of replication's own files could not be read or written.
    #[error("{}: {cause}", path.display())]
    File {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// Data with a good checksum makes no sense to this version.
    #[error("the data folder was written by a newer version of Holdfast: {0}")]
    Format(String),
    /// There is no state until a peer has sent one.
    #[error("this node's state is being restored")]
    NoState,
    /// The thread that did the work panicked, or the process is ending.
    #[error("disk work was interrupted: {0}")]
    Interrupted(#[from] tokio::task::JoinError),
}

impl StorageError {
    pub(crate) fn is_disk_full(&self) -> bool {
        match self {
            Self::Journal(error) => error.is_disk_full(),
            Self::File { cause, .. } => cause.kind() == io::ErrorKind::StorageFull,
            _ => false,
        }
    }
}

impl From<Malformed> for StorageError {
    fn from(error: Malformed) -> Self {
        Self::Format(error.to_string())
    }
}

impl From<StorageError> for io::Error {
    fn from(error: StorageError) -> Self {
        Self::other(error.to_string())
    }
}

impl From<StorageError> for tonic::Status {
    fn from(error: StorageError) -> Self {
        Self::unavailable(error.to_string())
    }
}

/// Names the file in an error.
pub fn at(path: &Path) -> impl FnOnce(io::Error) -> StorageError {
    move |cause| StorageError::File { path: path.to_owned(), cause }
}

pub fn sync_path(path: &Path) -> Result<(), StorageError> {
    fs::File::open(path).and_then(|file| file.sync_all()).map_err(at(path))
}

pub fn remove_folder(folder: &Path) -> Result<(), StorageError> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(at(folder)(error)),
        _ => Ok(()),
    }
}

/// Fails if a node is running in the folder. Unlike taking the lock, it writes nothing.
pub fn check_not_in_use(folder: &Path) -> Result<(), LockError> {
    let held =
        fs::File::open(folder.join("lock")).is_ok_and(|lock| lock.try_lock_shared().is_err());
    if held { FolderLock::acquire(folder).map(drop) } else { Ok(()) }
}

pub struct Store {
    pub folder: PathBuf,
    pub journal: Journal,
    pub identity: IdentityFile,
    pub state: State,
    pub stopper: Stopper,
    /// Counts truncations. Held while the log is cut or mended, so that a copy fetched for an entry
    /// cannot land on the entry that replaced it.
    pub truncations: Mutex<u64>,
    /// The latest cluster time on any entry that this node has seen.
    latest_time_ms: AtomicU64,
}

impl Store {
    /// Opens the journal. The state is left for the caller to open. Blocks.
    pub fn open(
        config: &Config,
        identity: IdentityFile,
        machine: Arc<dyn StateMachine>,
    ) -> Result<(Self, Recovery), StorageError> {
        let options = Options {
            segment_bytes: config.segment_bytes,
            create: identity.vote().is_none(),
            spare_segments: SPARE_SEGMENTS,
            ..Options::default()
        };
        let (folder, history) = (config.data_dir.join(JOURNAL), config.history_dir.as_deref());
        let (journal, recovery) = Journal::open_with_history(&folder, history, options)?;
        let stopper = Stopper::default();
        let store = Self {
            folder: config.data_dir.clone(),
            journal,
            identity,
            state: State::new(&config.data_dir, machine, stopper.clone()),
            stopper,
            truncations: Mutex::new(0),
            latest_time_ms: AtomicU64::new(0),
        };
        Ok((store, recovery))
    }

    /// Runs disk work off the async threads.
    pub async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T, StorageError> + Send + 'static,
    ) -> Result<T, StorageError> {
        let store = self.clone();
        tokio::task::spawn_blocking(move || work(&store)).await?
    }

    /// As [`Self::blocking`], but waits out a full disk, since to Raft any error is fatal. The work
    /// must be safe to repeat.
    pub async fn when_there_is_room(
        self: &Arc<Self>,
        work: impl Fn(&Self) -> Result<(), StorageError> + Copy + Send + 'static,
    ) -> io::Result<()> {
        loop {
            match self.blocking(work).await {
                Err(error) if error.is_disk_full() => tokio::time::sleep(FULL_DISK_PAUSE).await,
                result => return Ok(result?),
            }
        }
    }

    pub fn purged(&self) -> Option<u64> {
        self.journal.bounds().purged.map(|purged| purged.index)
    }

    /// Records up to here are known to be committed.
    pub fn committed(&self) -> Option<u64> {
        self.state.applied_index().max(self.purged())
    }

    /// The id of an entry at or above the purge point, if its label can be read. Blocks.
    pub fn log_id_at(&self, index: u64) -> Result<Option<LogId>, StorageError> {
        Ok(self.label_at(index)?.map(|label| entry::log_id(index, &label)))
    }

    pub fn label_at(&self, index: u64) -> Result<Option<holdfast_journal::Label>, StorageError> {
        Ok(match self.journal.bounds().purged {
            Some(purged) if index == purged.index => Some(purged.label),
            Some(purged) if index < purged.index => None,
            _ => self.salvage(index)?.map(|salvaged| salvaged.record.label),
        })
    }

    /// What is intact of an entry, if its label is. Blocks.
    pub fn salvage(&self, index: u64) -> Result<Option<Salvage>, StorageError> {
        Ok(self.journal.salvage(index)?.filter(|it| it.record.label != entry::NO_LABEL))
    }

    /// Blocks.
    pub fn last_log_id(&self) -> Result<Option<LogId>, StorageError> {
        self.journal.bounds().last.map_or(Ok(None), |last| self.log_id_at(last))
    }

    /// Blocks.
    pub fn purge(&self, through: LogId) -> Result<(), StorageError> {
        if self.purged() < Some(through.index) {
            self.journal.purge(through.index, entry::bare_label(through))?;
        }
        Ok(())
    }

    /// Blocks.
    pub fn truncate_after(&self, index: Option<u64>) -> Result<(), StorageError> {
        let mut truncations = self.truncations.lock();
        *truncations += 1;
        Ok(self.journal.truncate_after(index)?)
    }

    /// Appends one entry that Raft has not seen, and syncs it. Blocks.
    pub fn write(&self, entry: Entry) -> Result<(), StorageError> {
        self.journal.append(vec![entry::to_record(entry)], drop);
        Ok(self.journal.flush()?)
    }

    /// Makes the log whole by dropping it from the first damage that the state does not cover.
    /// That breaks promises, so the caller must have left the id that made them. Blocks.
    pub fn abandon(&self, damaged: &[Range<u64>]) -> Result<(), StorageError> {
        let unapplied = self.state.applied_index().map_or(0, |applied| applied + 1);
        if let Some(run) = damaged.iter().find(|run| run.end > unapplied) {
            self.truncate_after(run.start.max(unapplied).checked_sub(1))?;
        }
        if let Some(applied) = self.state.applied() {
            self.purge(applied.log_id)?;
        }
        Ok(self.journal.accept_bounds()?)
    }

    /// Raft assumes that no entry is from a later leader than the vote, which a repair can undo.
    /// Raising a vote only promises more, so it is always safe. Blocks.
    pub fn raise_vote_to_log(&self) -> Result<(), StorageError> {
        let Some(last) = self.last_log_id()?.filter(|last| last.leader_id.term > 0) else {
            return Ok(());
        };
        let least = Vote { leader_id: last.leader_id, committed: false };
        if self.identity.vote() < Some(least) {
            self.identity.update(|identity| identity.vote = Some(least))?;
        }
        Ok(())
    }

    pub fn saw_time(&self, time_ms: u64) {
        self.latest_time_ms.fetch_max(time_ms, Ordering::Relaxed);
    }

    pub fn latest_time_ms(&self) -> u64 {
        self.latest_time_ms.load(Ordering::Relaxed).max(self.state.time_ms())
    }
}
