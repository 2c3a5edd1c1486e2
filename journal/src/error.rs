//! What can go wrong. Damage is not among it: reads report that as [`Found`](crate::Found).

use std::{io, path::PathBuf, sync::Arc};

/// A failed operation on the journal or a register.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// A system call failed. The journal is intact and still usable.
    #[error("cannot {action} {}: {cause}", path.display())]
    Disk { action: &'static str, path: PathBuf, cause: Arc<io::Error> },
    /// A write or sync failed, so what is on disk is unknown until the journal is opened again.
    #[error("the journal has stopped: {0}")]
    Poisoned(Arc<Error>),
    /// The journal was closed.
    #[error("the journal is closed")]
    Closed,
    /// A file is in a format that this version does not know.
    #[error(
        "{} has format {version}, and this version reads format {}: run a newer Holdfast",
        path.display(),
        crate::preamble::VERSION
    )]
    NewerFormat { path: PathBuf, version: u32 },
    /// A record does not follow the one before it.
    #[error("record {index} is out of order: expected {expected}")]
    OutOfOrder { index: u64, expected: u64 },
    /// An index is outside what the operation may touch.
    #[error("record {index} is {reason}")]
    OutOfRange { index: u64, reason: &'static str },
    /// A record that was handed in cannot be stored.
    #[error("record {index} {reason}")]
    Unfit { index: u64, reason: &'static str },
    /// A [`Pin`](crate::Pin) holds the rewrite back.
    #[error("the segments are pinned")]
    Pinned,
    /// The segments were replaced while they were being rewritten.
    #[error("the segments changed during their rewrite")]
    Changed,
    /// Another [`Staging`](crate::Staging) is open.
    #[error("another catch-up is being staged")]
    StagingInUse,
    /// Segments were moved to a history folder that is missing, unmounted or unreadable.
    #[error(
        "segments were moved to the history-dir {}, which is missing or not mounted: put it back. \
         If it is lost for good, stop the node and remove {}/*.moved; it then fetches them from its peers",
        history.display(),
        journal.display()
    )]
    HistoryAway { history: PathBuf, journal: PathBuf },
    /// The history folder was filled by another journal.
    #[error(
        "the history-dir {} belongs to another data folder: give each node its own, and empty it when the node is wiped",
        .0.display()
    )]
    ForeignHistory(PathBuf),
    /// The journal was opened without a history folder, and needs one.
    #[error("history-dir is not set, but this node keeps segments in {}: set it again", .0.display())]
    HistoryNotSet(PathBuf),
}

impl Error {
    /// Whether the cause is a full disk or quota.
    pub fn is_disk_full(&self) -> bool {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        match self {
            Self::Disk { cause, .. } => matches!(cause.kind(), StorageFull | QuotaExceeded),
            Self::Poisoned(cause) => cause.is_disk_full(),
            _ => false,
        }
    }
}
