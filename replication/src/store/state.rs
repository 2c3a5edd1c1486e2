//! The state machine's folder, and how far it has been applied and flushed.
//!
//! Each state lives in a numbered folder and the highest number counts, so replacing the state is
//! one rename.

use std::{
    fs, io, mem,
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
};

use bytes::Bytes;
use parking_lot::{Mutex, RwLock};
use prost::Message;

use super::{StorageError, at, remove_folder, sync_path};
use crate::{
    Committed, Live, MachineError, Position, StateMachine, StateView, Stop,
    raft::{LogId, Roster},
    stop::Stopper,
    wire::{self, Malformed},
};

pub const STATE: &str = "state";
/// Left in a state's folder when damage is found that opening it might not notice.
const CONDEMNED: &str = "DAMAGED";
const MAX_HINTS: usize = 4096;

/// Replication's record of the last applied entry.
#[derive(Debug, Clone)]
pub struct Mark {
    pub cluster_id: u64,
    pub log_id: LogId,
    pub time_ms: u64,
    pub roster: Arc<Roster>,
}

impl Mark {
    pub fn decode(encoded: Bytes) -> Result<Self, Malformed> {
        let mark = wire::Mark::decode(encoded)?;
        Ok(Self {
            cluster_id: mark.cluster_id,
            log_id: mark.log_id.ok_or(Malformed::Field("log id"))?.into(),
            time_ms: mark.time_ms,
            roster: Arc::new(wire::Roster::decode(mark.roster)?.try_into()?),
        })
    }

    pub fn of(position: Option<Position>) -> Result<Option<Self>, Malformed> {
        position.map(|position| Self::decode(position.mark)).transpose()
    }
}

/// The current state's folder, if there is one. Blocks.
pub fn current_folder(data_dir: &Path) -> Result<Option<PathBuf>, StorageError> {
    let root = data_dir.join(STATE);
    Ok(generations(&root)?.into_iter().max().map(|number| root.join(number.to_string())))
}

/// Fails if the state in this folder was found damaged while it was open. Blocks.
pub fn check_not_condemned(folder: &Path) -> Result<(), MachineError> {
    match folder.join(CONDEMNED).exists() {
        true => Err(MachineError::Damaged("its files failed their checksums".into())),
        false => Ok(()),
    }
}

fn generations(root: &Path) -> Result<Vec<u64>, StorageError> {
    match fs::read_dir(root) {
        Ok(names) => {
            Ok(names.filter_map(|name| name.ok()?.file_name().to_str()?.parse().ok()).collect())
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(at(root)(error)),
    }
}

#[derive(Default)]
struct Progress {
    applied: Option<Mark>,
    flushed: Option<Mark>,
    flushed_view: Option<Arc<dyn StateView>>,
    unflushed_bytes: u64,
    released: Vec<(Range<u64>, u64)>,
}

pub struct State {
    pub machine: Arc<dyn StateMachine>,
    data_dir: PathBuf,
    /// The open folder. Shared by every call on the machine, so that none straddles a replacement.
    open: RwLock<Option<PathBuf>>,
    progress: Mutex<Progress>,
    stopper: Stopper,
}

impl State {
    pub fn new(data_dir: &Path, machine: Arc<dyn StateMachine>, stopper: Stopper) -> Self {
        let (open, progress) = Default::default();
        Self { machine, data_dir: data_dir.to_owned(), open, progress, stopper }
    }

    /// Opens the current folder. Blocks.
    pub fn open(&self) -> Result<(), StorageError> {
        let folder = current_folder(&self.data_dir)?
            .ok_or_else(|| MachineError::Damaged("its folder is missing".into()))?;
        check_not_condemned(&folder)?;
        self.switch_to(folder, false)
    }

    /// Replaces whatever there is with an empty state. Blocks.
    pub fn create(&self) -> Result<(), StorageError> {
        let folder = self.next_folder()?;
        self.switch_to(folder, true)?;
        sync_path(&self.data_dir.join(STATE))
    }

    /// Replaces whatever there is with a checkpoint. Blocks.
    pub fn take(&self, checkpoint: &Path) -> Result<(), StorageError> {
        let folder = self.next_folder()?;
        fs::rename(checkpoint, &folder).map_err(at(checkpoint))?;
        sync_path(&self.data_dir.join(STATE))?;
        self.switch_to(folder, false)
    }

    /// Stops trusting the open state, which does not fit the journal.
    pub fn disown(&self) {
        *self.open.write() = None;
        *self.progress.lock() = Progress::default();
    }

    fn next_folder(&self) -> Result<PathBuf, StorageError> {
        let root = self.data_dir.join(STATE);
        fs::create_dir_all(&root).map_err(at(&root))?;
        sync_path(&self.data_dir)?;
        let last = generations(&root)?.into_iter().max().unwrap_or(0);
        Ok(root.join((last + 1).to_string()))
    }

    fn switch_to(&self, folder: PathBuf, create: bool) -> Result<(), StorageError> {
        let mut open = self.open.write();
        let mark = Mark::of(self.machine.open(&folder, create)?)?;
        *self.progress.lock() = Progress {
            applied: mark.clone(),
            flushed: mark,
            flushed_view: Some(self.machine.view()?),
            unflushed_bytes: 0,
            // Nobody knows what died between the old state and this one.
            released: vec![(0..u64::MAX, u64::MAX)],
        };
        let root = self.data_dir.join(STATE);
        let older = generations(&root)?.into_iter().map(|number| root.join(number.to_string()));
        older.filter(|older| *older != folder).try_for_each(|older| remove_folder(&older))?;
        *open = Some(folder);
        Ok(())
    }

    /// Calls the machine. If it turns out to be damaged, the node restarts to fetch another. Blocks.
    pub fn with<T>(
        &self,
        call: impl FnOnce(&dyn StateMachine) -> Result<T, MachineError>,
    ) -> Result<T, StorageError> {
        self.with_folder(|machine, _| call(machine))
    }

    /// As [`Self::with`], and names the state's folder, which stays for as long. Blocks.
    pub fn with_folder<T>(
        &self,
        call: impl FnOnce(&dyn StateMachine, &Path) -> Result<T, MachineError>,
    ) -> Result<T, StorageError> {
        let open = self.open.read();
        let folder = open.as_ref().ok_or(StorageError::NoState)?;
        let result = call(&*self.machine, folder);
        if let Err(damage @ MachineError::Damaged(_)) = &result {
            let note = folder.join(CONDEMNED);
            match fs::write(&note, "") {
                // A missing folder is noticed at the next start without a note.
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    self.stopper.fail(format!("{damage}; {}", at(&note)(error)));
                }
                _ => self.stopper.stop(Stop::Restart(damage.to_string())),
            }
        }
        Ok(result?)
    }

    /// Blocks.
    pub fn apply(&self, entries: &[Committed], last: Mark, bytes: u64) -> Result<(), StorageError> {
        self.with(|machine| machine.apply(entries))?;
        let mut progress = self.progress.lock();
        progress.applied = Some(last);
        progress.unflushed_bytes += bytes;
        Ok(())
    }

    /// Makes the state durable. The caller knows that `at_least` is applied. Blocks.
    pub fn flush(&self, at_least: Option<Mark>) -> Result<(), StorageError> {
        self.with(|machine| {
            self.progress.lock().unflushed_bytes = 0;
            let flushed = machine.flush()?;
            let index = |mark: &Option<Mark>| mark.as_ref().map(|mark| mark.log_id.index);
            let mut progress = self.progress.lock();
            if index(&at_least) > index(&progress.flushed) {
                progress.flushed = at_least;
            }
            progress.flushed_view = Some(flushed.view);
            progress.released.extend(flushed.released);
            if progress.released.len() > MAX_HINTS {
                progress.released = vec![(0..u64::MAX, u64::MAX)];
            }
            Ok(())
        })
    }

    /// What is live now, and the index at which that holds. Blocks.
    pub fn live(
        &self,
        indexes: Range<u64>,
        limit: usize,
    ) -> Result<(Option<u64>, Vec<Live>), StorageError> {
        self.with(|machine| {
            let view = machine.view()?;
            Ok((view.position().map(|position| position.index), view.live(indexes, limit)?))
        })
    }

    /// Those of an entry's parts that have died. Blocks.
    pub fn dead_among(&self, index: u64, positions: &[u32]) -> Result<Vec<u32>, StorageError> {
        let (as_of, live) = self.live(index..index.saturating_add(1), 1)?;
        let live = live.first().map_or(&[][..], |live| &live.positions);
        let dead = |position: &u32| as_of >= Some(index) && live.binary_search(position).is_err();
        Ok(positions.iter().copied().filter(dead).collect())
    }

    /// Reads the state on disk, which a crash would go back to. Blocks.
    pub fn on_disk<T>(
        &self,
        read: impl FnOnce(&dyn StateView) -> Result<T, MachineError>,
    ) -> Result<T, StorageError> {
        let view = || self.progress.lock().flushed_view.clone();
        self.with(|_| view().map(|view| read(&*view)).transpose())?.ok_or(StorageError::NoState)
    }

    /// The hints that flushes have given since the last call.
    pub fn take_released(&self) -> Vec<(Range<u64>, u64)> {
        mem::take(&mut self.progress.lock().released)
    }

    pub fn is_open(&self) -> bool {
        self.progress.lock().flushed_view.is_some()
    }

    pub fn applied(&self) -> Option<Mark> {
        self.progress.lock().applied.clone()
    }

    pub fn flushed(&self) -> Option<Mark> {
        self.progress.lock().flushed.clone()
    }

    pub fn applied_index(&self) -> Option<u64> {
        self.progress.lock().applied.as_ref().map(|mark| mark.log_id.index)
    }

    pub fn flushed_index(&self) -> Option<u64> {
        self.progress.lock().flushed.as_ref().map(|mark| mark.log_id.index)
    }

    pub fn time_ms(&self) -> u64 {
        self.progress.lock().applied.as_ref().map_or(0, |mark| mark.time_ms)
    }

    pub fn unflushed_bytes(&self) -> u64 {
        self.progress.lock().unflushed_bytes
    }
}
