//! A catch-up on disk: a checkpoint in `staging/state`, its live parts in the journal's staging
//! area, and a plan that says how far the fetching has got. Every call blocks.
//!
//! A checkpoint is committed state, so once the plan says that all is here, installing it is right
//! whoever leads. A node killed at any step of [`install`] simply runs it again at its next start.

use std::{fs, path::PathBuf};

use holdfast_journal::{Purged, Register};
use prost::Message;

use super::{StorageError, Store, at, entry, remove_folder, state::Mark, sync_path};
use crate::{
    raft::LogId,
    wire::{Malformed, Plan, plan::Step},
};

const STAGING: &str = "staging";
const PLAN: &str = "plan";

pub fn checkpoint_folder(store: &Store) -> PathBuf {
    store.folder.join(STAGING).join("state")
}

pub fn exists(store: &Store) -> bool {
    store.folder.join(STAGING).exists()
}

/// The catch-up under way, unless there is none or it is of no use any more.
pub fn resume(store: &Store) -> Result<Option<(Plan, Mark)>, StorageError> {
    if !exists(store) {
        return Ok(None);
    }
    if let Some((plan, mark)) = load(store)?
        && checkpoint_folder(store).exists()
        && store.identity.get().descends_from(mark.cluster_id)
        && fits(store, mark.log_id)?
    {
        return Ok(Some((plan, mark)));
    }
    discard(store)?;
    Ok(None)
}

fn load(store: &Store) -> Result<Option<(Plan, Mark)>, StorageError> {
    let Some(stored) = Register::peek(&store.folder.join(STAGING), PLAN)?.here() else {
        return Ok(None);
    };
    let plan = Plan::decode(&stored[..]).map_err(Malformed::from)?;
    let mark = Mark::decode(plan.mark.clone())?;
    Ok(Some((plan, mark)))
}

/// Whether a checkpoint moves the state forward and can be joined to the log.
pub fn fits(store: &Store, at: LogId) -> Result<bool, StorageError> {
    let index = Some(at.index);
    if index <= store.state.applied_index() || index < store.purged() {
        return Ok(false);
    }
    // Without the entry's id there is no telling whether those after it are promises to keep or a
    // dead leader's to drop.
    Ok(index >= store.journal.bounds().last || store.log_id_at(at.index)?.is_some())
}

/// Starts afresh, for the checkpoint with this id and mark.
pub fn begin(store: &Store, checkpoint_id: u64, mark: bytes::Bytes) -> Result<Plan, StorageError> {
    discard(store)?;
    let folder = checkpoint_folder(store);
    fs::create_dir_all(&folder).map_err(at(&folder))?;
    sync_path(&store.folder)?;
    // Later records may be a dead leader's, with valid checksums, unless the checkpoint's own entry
    // is among them.
    let log_id = Mark::decode(mark.clone())?.log_id;
    let keep_through = match store.log_id_at(log_id.index)? == Some(log_id) {
        true => Some(log_id.index),
        false => store.committed(),
    };
    let mut plan = Plan { checkpoint_id, mark, keep_through, ..Plan::default() };
    advance(store, &mut plan, Step::Files)?;
    Ok(plan)
}

pub fn advance(store: &Store, plan: &mut Plan, step: Step) -> Result<(), StorageError> {
    plan.set_step(step);
    let (mut register, _) = Register::open(&store.folder.join(STAGING), PLAN)?;
    Ok(register.store(&plan.encode_to_vec())?)
}

pub fn discard(store: &Store) -> Result<(), StorageError> {
    // A rename, so that a crash cannot leave a plan with half of what it describes.
    let (staging, rubbish) = (store.folder.join(STAGING), store.folder.join("staging.old"));
    if staging.exists() {
        remove_folder(&rubbish)?;
        fs::rename(&staging, &rubbish).map_err(at(&staging))?;
        sync_path(&store.folder)?;
    }
    store.journal.staging()?.clear()?;
    remove_folder(&rubbish)
}

type InstallStep = fn(&Store, &Plan, LogId) -> Result<(), StorageError>;

/// The journal moves before the state, which must never be ahead of it.
pub const INSTALL_STEPS: [InstallStep; 4] = [
    |store, _, at| match store.log_id_at(at.index)? {
        Some(own) if own != at => store.truncate_after(at.index.checked_sub(1)),
        _ => Ok(()),
    },
    |store, plan, at| {
        let purged = Purged { index: at.index, label: entry::bare_label(at) };
        Ok(store.journal.adopt(store.journal.staging()?, plan.keep_through, purged)?)
    },
    |store, _, _| store.state.take(&checkpoint_folder(store)),
    |store, _, _| discard(store),
];

/// Makes the staged catch-up this node's state and journal.
pub fn install(store: &Store) -> Result<(), StorageError> {
    let (plan, mark) = load(store)?.ok_or_else(|| {
        at(&store.folder.join(STAGING))(std::io::Error::other("its plan is missing or damaged"))
    })?;
    INSTALL_STEPS.iter().try_for_each(|step| step(store, &plan, mark.log_id))
}
