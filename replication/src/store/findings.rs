//! Opens the state, and compares it with the journal to see what a node lacks at its start.
//!
//! | Found                                   | Meaning                       | Remedy            |
//! | --------------------------------------- | ----------------------------- | ----------------- |
//! | damaged entries that the state has      | only their bodies matter      | purge, then scrub |
//! | damaged entries after the state         | promised, and needed          | fetch them        |
//! | no usable state, nothing purged         | the log has it all            | replay            |
//! | no usable state, or one before the log  | the log cannot rebuild it     | a checkpoint      |
//! | state ahead of the log, or bounds lost  | promises of unknown extent    | a new Raft id     |

use std::ops::Range;

use holdfast_journal::Recovery;

use super::{StorageError, Store, staged};
use crate::{MachineError, wire::plan::Step};

#[derive(Debug, Default)]
pub struct Findings {
    /// Entries above the purge point that are damaged or missing, in rising order.
    pub damaged: Vec<Range<u64>>,
    /// Why the state cannot be used, while it is not open.
    pub state_fault: String,
    /// Why the node may have promised entries that it knows nothing of.
    pub amnesia: Option<String>,
    /// Records are gone, and a remedy may leave their parts to the scrub.
    pub parts_are_gone: bool,
}

impl Findings {
    /// Blocks.
    pub fn gather(store: &Store, recovery: Recovery) -> Result<Self, StorageError> {
        for file in &recovery.mended {
            tracing::warn!("mended the journal's file {file}");
        }
        let mut findings = Self { damaged: recovery.damaged, ..Self::default() };
        let bounds = store.journal.bounds();
        if let (None, Some(first @ 1..)) = (bounds.purged, bounds.first) {
            findings.damaged.insert(0, 0..first);
        }
        findings.attempt(store, |store| store.state.open())?;
        if recovery.bounds_lost {
            findings.amnesia = Some("has lost the record of where its journal ends".into());
        } else if let Some(fault) = misfit(store)? {
            findings.state_fault = fault.into();
            store.state.disown();
        } else if store.state.applied_index() > bounds.last {
            findings.amnesia =
                Some("has lost the end of its journal, which its state had applied".into());
        }
        findings.parts_are_gone = findings.amnesia.is_some() || !findings.damaged.is_empty();
        if findings.amnesia.is_none()
            && staged::resume(store)?.is_some_and(|(plan, _)| plan.step() == Step::Install)
        {
            findings.attempt(store, staged::install)?;
        }
        Ok(findings)
    }

    /// Runs a step that opens a state. Damage to that state is a finding, not a failure.
    pub fn attempt(
        &mut self,
        store: &Store,
        open: impl FnOnce(&Store) -> Result<(), StorageError>,
    ) -> Result<(), StorageError> {
        match open(store) {
            Err(StorageError::Machine(MachineError::Damaged(cause))) => {
                self.state_fault = cause;
                store.state.disown();
                Ok(())
            }
            other => other,
        }
    }

    /// Applies the remedies that need no peer. Blocks.
    pub fn settle(&mut self, store: &Store) -> Result<(), StorageError> {
        if !store.state.is_open() && store.purged().is_none() {
            store.state.create()?;
        }
        if let (None, Some(applied)) = (&self.amnesia, store.state.applied())
            && self.damaged.first().is_some_and(|run| run.start <= applied.log_id.index)
        {
            store.purge(applied.log_id)?;
        }
        let bounds = store.journal.bounds();
        let start = bounds.purged.map_or(0, |purged| purged.index + 1);
        let end = bounds.last.map_or(0, |last| last + 1);
        self.damaged.iter_mut().for_each(|run| *run = run.start.max(start)..run.end.min(end));
        self.damaged.retain(|run| !run.is_empty());
        Ok(())
    }
}

/// Why the open state does not belong with this journal.
fn misfit(store: &Store) -> Result<Option<&'static str>, StorageError> {
    if store.state.is_open() && store.state.applied_index() < store.purged() {
        return Ok(Some("it is older than the journal's first entry"));
    }
    let Some(mark) = store.state.applied() else { return Ok(None) };
    let identity = store.identity.get();
    let foreign = identity.cluster_id != 0 && !identity.descends_from(mark.cluster_id);
    let differs = store.log_id_at(mark.log_id.index)?.is_some_and(|own| own != mark.log_id);
    Ok((foreign || differs).then_some("it was not made from this journal"))
}
