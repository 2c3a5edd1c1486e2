//! The outcome index of a running node.
//!
//! `apply` only appends to a log, without a sync. A flush of the state syncs that log first, and
//! upkeep later folds it into tables. So the tables never run ahead of the state on disk, and a
//! restart regenerates the rest by replay. Whatever they lack is rebuilt from that state.
//!
//! A failure here never stops the node, and holds reclaim back only for the sake of an archive.

mod companions;
mod keeper;
mod log;
mod rebuild;
mod tables;

use std::{
    collections::BTreeMap,
    fs::File,
    mem,
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use holdfast_replication::{JOURNAL, ReadParts};
use holdfast_state::{Machine, StateError, View};
use parking_lot::Mutex;

pub use self::log::Cut;
use self::{
    keeper::{Keeper, News},
    log::Log,
};
use crate::Error;

/// A failure that goes on is logged this often.
const REMINDER: Duration = Duration::from_secs(60);

/// Where a node keeps its messages.
#[derive(Debug, Clone)]
pub struct Folders {
    pub journal: PathBuf,
    pub history: Option<PathBuf>,
    pub archive: Option<PathBuf>,
}

impl Folders {
    /// A data folder with no other beside it.
    pub fn of(data_dir: &Path) -> Self {
        Self { journal: data_dir.join(JOURNAL), history: None, archive: None }
    }
}

/// Every call may block, but none that `apply` makes waits for a sync or for upkeep.
pub struct Index {
    folders: Folders,
    log: Mutex<Log>,
    /// What flushes have passed on, and the keeper has yet to take.
    news: Mutex<News>,
    keeper: Mutex<Option<Keeper>>,
    /// A shared lock on `history-dir` itself, by which a recovery sees that it is in use.
    history_lock: Mutex<Option<File>>,
    /// Whether the last failure that was logged was the archive's, and when.
    failure: Mutex<Option<(bool, Instant)>>,
}

impl Index {
    pub fn new(folders: Folders) -> Self {
        Self {
            log: Mutex::new(Log::new(&folders, 0)),
            news: Mutex::default(),
            keeper: Mutex::default(),
            history_lock: Mutex::default(),
            failure: Mutex::default(),
            folders,
        }
    }

    /// Lets go of the state, which is about to be replaced.
    pub fn close(&self) {
        *self.keeper.lock() = None;
        *self.news.lock() = News::default();
    }

    /// Goes on from a state that has just been opened. No file changes until it has been used,
    /// since it may yet turn out not to fit the journal.
    pub fn open(&self, view: Arc<View>) {
        let mut log = Log::new(&self.folders, end_of(&view));
        let sheet = log.take_over().unwrap_or_else(|error| {
            tracing::warn!("the outcome index will be rebuilt: {error}");
            Default::default()
        });
        *self.log.lock() = log;
        *self.keeper.lock() = Some(Keeper::new(self.folders.clone(), view, sheet));
    }

    /// Takes note of what the entry just applied has done.
    pub fn note(&self, machine: &Machine) -> Result<(), StateError> {
        self.log.lock().note(machine)
    }

    /// Appends what has been noted to the log.
    pub fn append(&self) {
        self.log.lock().append();
    }

    /// Ends the log at the last entry applied. The caller syncs it, flushes the state as of that
    /// entry, and calls [`Self::flushed`].
    pub fn cut(&self) -> Cut {
        self.log.lock().cut()
    }

    pub fn flushed(&self, cut: Cut, view: Arc<View>) {
        self.news.lock().add(cut, view);
    }

    /// Folds what has been flushed into the tables, and rebuilds what they lack.
    pub fn upkeep(&self) {
        // Taken anew each time, since the folder may have been made or mounted since.
        let history = self.folders.history.as_ref().and_then(|folder| File::open(folder).ok());
        *self.history_lock.lock() = history.filter(|folder| folder.try_lock_shared().is_ok());
        self.keep(|keeper| if keeper.is_in_use() { keeper.settle() } else { Ok(()) });
    }

    /// Has the next upkeep check every file.
    pub fn scrub(&self) {
        self.news.lock().scrub = true;
    }

    /// Makes the companions in a subfolder of `history-dir` match its segments.
    /// False if it could not.
    pub fn accompany(&self, folder: &Path) -> bool {
        self.keep(|keeper| keeper.accompany(folder))
    }

    /// Reclaim is about to drop every part of these entries but those in `keep`. Archives those
    /// that were in history, and forgets them all. False if reclaim must wait.
    pub fn before_dropping(
        &self,
        indexes: Range<u64>,
        keep: &BTreeMap<u64, Vec<u32>>,
        read: &ReadParts,
    ) -> bool {
        self.keep(|keeper| keeper.forget(&indexes, keep, read)) || self.folders.archive.is_none()
    }

    /// False if the work failed, or no state is open.
    fn keep(&self, work: impl FnOnce(&mut Keeper) -> Result<(), Error>) -> bool {
        let mut keeper = self.keeper.lock();
        let Some(keeper) = keeper.as_mut() else { return false };
        let news = mem::take(&mut *self.news.lock());
        keeper.hear(news);
        let Err(error) = work(keeper) else { return true };
        let mut logged = self.failure.lock();
        let is_archive = matches!(error, Error::Archive(_));
        if logged
            .is_none_or(|(was_archive, at)| was_archive != is_archive || at.elapsed() > REMINDER)
        {
            match is_archive {
                true => tracing::warn!("{error}"),
                false => tracing::warn!("cannot bring the outcome index up to date: {error}"),
            }
            *logged = Some((is_archive, Instant::now()));
        }
        false
    }
}

/// One past the last entry that a view reflects.
fn end_of(view: &View) -> u64 {
    view.progress().index.map_or(0, |index| index + 1)
}
