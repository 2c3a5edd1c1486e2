//! Catch-up: gathers a peer's records in segments of their own, then swaps them in at one stroke.

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::Ordering::SeqCst},
};

use super::Store;
use crate::{
    Error, Purged, Record,
    disk::Access,
    ledger::Ledger,
    record::after,
    segment::{Draft, Kind, Layout, Segment, SegmentId},
    tail::Tail,
};

/// Records that wait to be adopted. What was synced survives restarts until it is adopted or
/// cleared. After a failed write the rest is gone, and appending resumes after [`Self::through`].
pub struct Staging {
    store: Arc<Store>,
    segments: Vec<Arc<Segment>>,
    draft: Option<Draft>,
    /// The lowest index that may be appended.
    next: u64,
}

impl Staging {
    pub(crate) fn open(store: Arc<Store>) -> Result<Self, Error> {
        store.tail.lock().running()?;
        if store.staging_open.swap(true, SeqCst) {
            return Err(Error::StagingInUse);
        }
        let mut staging = Self { store, segments: Vec::new(), draft: None, next: 0 };
        let folder = &staging.store.folder;
        folder.sync()?;
        for name in folder.list()? {
            let Some((id, Kind::Staged)) = SegmentId::parse(&name) else { continue };
            let file = folder.open(&name, Access::Read)?;
            let indexed = Layout::load(folder, id, file.size()?)?;
            let layout = indexed.map_or_else(|| Layout::scan(&file, id, u64::MAX), Ok)?;
            staging.next = layout.end;
            staging.segments.push(Arc::new(Segment::new(id, layout)));
        }
        Ok(staging)
    }

    /// The last index that is staged durably.
    pub fn through(&self) -> Option<u64> {
        self.segments.last().map(|last| last.indexes().end - 1)
    }

    /// Stages some parts of a record. Indexes must rise, and may skip.
    pub fn append(&mut self, record: Record) -> Result<(), Error> {
        if record.index < self.next {
            return Err(Error::OutOfOrder { index: record.index, expected: self.next });
        }
        record.verify()?;
        self.next = after(record.index)?;
        Draft::push(&mut self.draft, &self.store.folder, record, false)
            .inspect_err(|_| self.rewind())?;
        let limit = self.store.options.segment_bytes;
        if self.draft.as_ref().is_some_and(|it| it.bytes() >= limit) { self.sync() } else { Ok(()) }
    }

    /// Makes everything appended durable. Each call ends a segment.
    pub fn sync(&mut self) -> Result<(), Error> {
        let Some(draft) = self.draft.take() else { return Ok(()) };
        let folder = &self.store.folder;
        let renamed = draft.finish().and_then(|draft| {
            let id = draft.segment.id;
            folder.rename(&id.name(Kind::Draft), &id.name(Kind::Staged))?;
            Ok(draft)
        });
        let draft = renamed.inspect_err(|_| self.rewind())?;
        self.segments.push(draft.segment.clone());
        draft.keep();
        self.store.sync_folder()
    }

    /// Discards everything staged.
    pub fn clear(&mut self) -> Result<(), Error> {
        // From the end, so that a crash leaves a shorter staging and not one with a hole.
        while let Some(last) = self.segments.last() {
            last.id.remove(&self.store.folder, Kind::Staged)?;
            self.segments.pop();
            self.rewind();
            self.store.sync_folder()?;
        }
        self.rewind();
        Ok(())
    }

    pub(crate) fn adopt(mut self, keep_through: Option<u64>, purged: Purged) -> Result<(), Error> {
        self.sync()?;
        let store = &self.store;
        let replaced = keep_through.map_or(0, |kept| kept.saturating_add(1))..after(purged.index)?;
        let ends = self.segments.first().map(|first| first.id.start).into_iter();
        if let Some(index) = ends.chain(self.through()).find(|index| !replaced.contains(index)) {
            return Err(Error::OutOfRange { index, reason: "staged outside the adopted range" });
        }

        let _shape = store.shape.lock();
        let mut active = store.pause()?;
        if self.segments.is_empty() && store.ledger.lock().1.adopted == replaced {
            // A repeat after a crash: the staged files are the journal's now, and must stay.
            return Ok(());
        }
        store.end_segment(&mut active);
        let mut plan = store.plan_cut(replaced.clone())?;
        plan.staged = self.segments.clone();
        let last = store.segments.lock().overlapping(&replaced).pop();
        if let Some(last) = last.filter(|last| last.indexes().end > replaced.end) {
            let above = replaced.end..last.indexes().end;
            plan.drafts.extend(store.copy(Some(&last), above, BTreeMap::new())?);
        }
        let edit_ledger = |ledger: &mut Ledger| {
            ledger.extent.purge(purged);
            ledger.adopted = replaced.clone();
        };
        let edit_tail = |tail: &mut Tail| {
            tail.purge(purged);
            tail.forget_below(replaced.end);
        };
        store.change(plan, edit_ledger, edit_tail)
    }

    /// Forgets what is not durable.
    fn rewind(&mut self) {
        self.draft = None;
        self.next = self.through().map_or(0, |last| last + 1);
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        self.store.staging_open.store(false, SeqCst);
    }
}
