//! Keeps a second process out of a data folder.

use std::{
    fs::{File, TryLockError},
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use crate::{Error, disk::Folder};

/// An exclusive lock on a folder. The system releases it when its holder ends, however it ends.
#[derive(Debug)]
pub struct FolderLock(File);

/// Why a folder could not be locked.
#[derive(Debug, thiserror::Error)]
pub enum LockError {
    /// Someone else holds the lock.
    #[error(
        "the data folder {} is in use by {}: stop it, or use another folder",
        folder.display(),
        holder.map_or("another process".to_owned(), |pid| format!("process {pid}"))
    )]
    Held { folder: PathBuf, holder: Option<u32> },
    /// The folder could not be made.
    #[error(transparent)]
    Folder(#[from] Error),
    /// The lock file could not be opened or locked.
    #[error("cannot lock the data folder {}: {cause}", folder.display())]
    Failed { folder: PathBuf, cause: io::Error },
}

impl FolderLock {
    /// Locks the folder, making it if need be. A refusal changes nothing in it.
    pub fn acquire(folder: &Path) -> Result<Self, LockError> {
        Folder::make(folder)?;
        let failed = |cause| LockError::Failed { folder: folder.to_owned(), cause };
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(false);
        let mut file = options.open(folder.join("lock")).map_err(failed)?;
        match file.try_lock() {
            Ok(()) => {
                // The number only improves a message, so a full disk must not stop the start.
                let _ = file.set_len(0).and_then(|()| writeln!(file, "{}", std::process::id()));
                Ok(Self(file))
            }
            Err(TryLockError::WouldBlock) => {
                let text = io::read_to_string(file.take(32)).unwrap_or_default();
                Err(LockError::Held { folder: folder.to_owned(), holder: text.trim().parse().ok() })
            }
            Err(TryLockError::Error(cause)) => Err(failed(cause)),
        }
    }
}

impl Drop for FolderLock {
    fn drop(&mut self) {
        // Closing is not enough while a child between fork and exec shares the descriptor.
        let _ = self.0.unlock();
    }
}
