//! A new data folder, made offline from entries that the caller composes. It has no name and no
//! members: the first node to start from it becomes a cluster of one. Every call blocks.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use holdfast_journal::{FolderLock, Journal, Options, Parts, Purged, Staging};
use prost::Message;

use crate::{
    Committed, Config, Position, StartError, StateMachine, StorageError, offline,
    raft::{Entry, LeaderId, LogId, Proposal, fresh_id},
    start,
    stop::Stopper,
    store::{JOURNAL, at, entry, state::State, sync_path},
    wire,
};

/// These files mark a folder while it is being made, and from then until its first start.
const UNFINISHED: &str = "unfinished";
const UNCLAIMED: &str = "unclaimed";

/// A data folder in the making.
pub struct Seed {
    folder: PathBuf,
    journal: Journal,
    staging: Staging,
    state: State,
    cluster_id: u64,
    _lock: FolderLock,
}

impl Seed {
    /// Begins in an empty folder, which is made if need be.
    pub fn begin(folder: &Path, machine: Arc<dyn StateMachine>) -> Result<Self, StartError> {
        let _lock = FolderLock::acquire(folder)?;
        fs::write(folder.join(UNFINISHED), "").map_err(at(folder))?;
        let options = Options { create: true, spare_segments: 0, ..Options::default() };
        let (journal, _) =
            Journal::open(&folder.join(JOURNAL), options).map_err(StorageError::from)?;
        let staging = journal.staging().map_err(StorageError::from)?;
        let state = State::new(folder, machine, Stopper::default());
        state.create()?;
        Ok(Self { folder: folder.into(), journal, staging, state, cluster_id: fresh_id(), _lock })
    }

    /// Stores and applies an entry. Indexes must rise, and may skip.
    pub fn push(&mut self, index: u64, time_ms: u64, parts: Parts) -> Result<(), StorageError> {
        let mark = wire::Mark {
            cluster_id: self.cluster_id,
            log_id: Some(log_id(index).into()),
            time_ms,
            ..wire::Mark::default()
        };
        let position = Position { index, mark: mark.encode_to_vec().into() };
        let committed = Committed { position, time_ms, parts: Some(parts.clone()) };
        self.state.with(|machine| machine.apply(&[committed]))?;
        let payload = openraft::EntryPayload::Normal(Proposal { time_ms, parts });
        let record = entry::to_record(Entry { log_id: log_id(index), payload });
        Ok(self.staging.append(record)?)
    }

    /// Makes the folder durable, and fit to start from. `last` is the last entry pushed.
    pub fn finish(self, last: u64) -> Result<(), StorageError> {
        let purged = Purged { index: last, label: entry::bare_label(log_id(last)) };
        self.journal.adopt(self.staging, None, purged)?;
        self.journal.close()?;
        self.state.flush(None)?;
        let folder = &self.folder;
        fs::rename(folder.join(UNFINISHED), folder.join(UNCLAIMED)).map_err(at(folder))?;
        sync_path(folder)
    }
}

fn log_id(index: u64) -> LogId {
    LogId::new(LeaderId { term: 1, node_id: 0 }, index)
}

/// Makes a seeded folder this node's own. Any other is left alone.
pub(crate) fn claim(config: &Config, machine: Arc<dyn StateMachine>) -> Result<(), StartError> {
    let folder = &config.data_dir;
    if folder.join(UNFINISHED).exists() {
        return Err(StartError::Config(format!(
            "the recovery into {} did not finish: empty it, and run `holdfast data recover` again",
            folder.display()
        )));
    } else if folder.join(UNCLAIMED).exists() {
        let (store, findings, _lock) = start::open_store(config, machine)?;
        if !store.state.is_open() {
            return Err(StartError::Config(format!(
                "the recovered state in {} is damaged: {}",
                folder.display(),
                findings.state_fault
            )));
        }
        offline::found_alone(config, &store, &findings.damaged)?;
        fs::remove_file(folder.join(UNCLAIMED)).map_err(at(folder))?;
        sync_path(folder)?;
    }
    Ok(())
}
