//! Changes to the bounds and to the set of segments. Each is committed by one store of the ledger,
//! before any file is touched, so a crash leaves all of it or none.

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::Ordering::SeqCst},
};

use super::Store;
use crate::{
    Error, Purged,
    disk::{Access, Folder},
    ledger::{Change, Ledger},
    record::after,
    segment::{Draft, Kind, Segment, SegmentId},
    tail::Tail,
};

/// What to do to the sealed segments.
#[derive(Default)]
pub struct Plan {
    pub remove: Vec<Arc<Segment>>,
    /// Finished.
    pub drafts: Vec<Draft>,
    /// Those whose staged files, or stubs, are durable.
    pub staged: Vec<Arc<Segment>>,
    /// What is left of a segment that loses its end.
    pub cut: Option<Arc<Segment>>,
}

impl Store {
    pub fn truncate_after(&self, last: Option<u64>) -> Result<(), Error> {
        let _shape = self.shape.lock();
        let mut active = self.pause()?;
        let extent = self.tail.lock().extent;
        let end = last.map_or(0, |last| last.saturating_add(1)).max(extent.start);
        if end >= extent.synced {
            return Ok(());
        }
        self.end_segment(&mut active);
        let plan = self.plan_cut(end..u64::MAX)?;
        self.change(plan, |ledger| ledger.extent.synced = end, |tail| tail.truncate(end))
    }

    pub fn purge(&self, purged: Purged) -> Result<(), Error> {
        let end = after(purged.index)?;
        let _shape = self.shape.lock();
        let extent = self.tail.lock().extent;
        if end <= extent.unpurged() {
            return self.tail.lock().running();
        }
        // The usual purge is of records synced long ago, and need not hold up the writer.
        let usual = extent.start < extent.synced && end <= extent.synced;
        let mut active = if usual { None } else { Some(self.pause()?) };
        if let Some(active) = active.as_mut().filter(|_| end > self.tail.lock().extent.synced) {
            self.end_segment(active);
        }
        self.change(
            Plan::default(),
            |ledger| ledger.extent.purge(purged),
            |tail| tail.purge(purged),
        )
    }

    pub fn accept_bounds(&self) -> Result<(), Error> {
        let _shape = self.shape.lock();
        self.change(Plan::default(), |ledger| ledger.bounds_lost = false, |_| ())
    }

    /// Plans to drop every segment with an index in the range, except for what lies below it.
    pub(super) fn plan_cut(&self, indexes: std::ops::Range<u64>) -> Result<Plan, Error> {
        let mut plan =
            Plan { remove: self.segments.lock().overlapping(&indexes), ..Plan::default() };
        match plan.remove.first().filter(|first| first.id.start < indexes.start) {
            // A commit must not depend on the history folder.
            Some(first) if first.shelf.is_some() => {
                plan.drafts.extend(self.copy(Some(first), 0..indexes.start, BTreeMap::new())?);
            }
            Some(_) => {
                plan.cut = Some(Arc::new(plan.remove.remove(0).cut(&self.folder, indexes.start)?));
            }
            None => {}
        }
        Ok(plan)
    }

    /// Commits a plan together with an edit of the ledger, and makes the same edit in memory. The
    /// caller holds `shape`. A failure before the commit changes nothing; one after it poisons.
    pub(super) fn change(
        &self,
        plan: Plan,
        edit_ledger: impl FnOnce(&mut Ledger),
        edit_tail: impl FnOnce(&mut Tail),
    ) -> Result<(), Error> {
        let Plan { remove, drafts, mut staged, cut } = plan;
        staged.extend(drafts.iter().map(|draft| draft.segment.clone()));
        let add = staged;
        let ids = |segments: &[Arc<Segment>]| segments.iter().map(|it| it.id).collect();
        let change = Change {
            remove: ids(&remove),
            add: ids(&add),
            cut: cut.as_ref().map(|segment| (segment.id, segment.bytes())),
        };
        if !drafts.is_empty() {
            self.folder.sync()?;
        }

        let (register, ledger) = &mut *self.ledger.lock();
        self.tail.lock().running()?;
        let mut next = Ledger { extent: self.tail.lock().extent, change, ..ledger.clone() };
        edit_ledger(&mut next);
        let encoded = next.encode();
        register.reserve(encoded.len())?;
        drafts.into_iter().for_each(Draft::keep);
        register.store(&encoded).map_err(|cause| self.poison(cause))?;
        *ledger = next;
        if ledger.change == Change::default() {
            edit_tail(&mut self.tail.lock());
            self.wake();
            return Ok(());
        }

        let alone = self.readers.write();
        remove.iter().chain(&cut).for_each(|segment| self.maps.forget(segment.id));
        let mut removed = remove.iter();
        let recycle = |_| removed.next().map_or(Ok(()), |segment| self.discard(segment));
        carry_out(&self.folder, &ledger.change, recycle).map_err(|cause| self.poison(cause))?;
        let mut segments = self.segments.lock();
        for segment in remove {
            segments.sealed.remove(&segment.id.start);
            self.untidy.lock().extend(segment.shelf.iter().map(|shelf| shelf.day.clone()));
        }
        segments.sealed.extend(add.into_iter().chain(cut).map(|it| (it.id.start, it)));
        edit_tail(&mut self.tail.lock());
        drop((segments, alone));
        self.wake();
        self.unsettled.store(true, SeqCst);
        // The next store of the ledger forgets this change, so it must be durable by then.
        self.sync_folder()
    }

    fn discard(&self, segment: &Segment) -> Result<(), Error> {
        match segment.shelf {
            Some(_) => self.folder.remove(&segment.id.name(Kind::Moved)),
            None => self.spares.recycle(&segment.id.name(Kind::Segment), segment.bytes()),
        }
    }
}

/// Does to the files what the change says, skipping what is done already. `discard` gets each
/// removed segment, in order.
pub fn carry_out(
    folder: &Folder,
    change: &Change,
    mut discard: impl FnMut(SegmentId) -> Result<(), Error>,
) -> Result<(), Error> {
    for id in &change.remove {
        discard(*id)?;
        folder.remove(&id.name(Kind::Index))?;
    }
    if let Some((id, size)) = change.cut
        && let Some(file) = folder.find(&id.name(Kind::Segment), Access::Write)?
    {
        file.shorten(size)?;
        file.sync()?;
    }
    for id in &change.add {
        let name = id.name(Kind::Segment);
        if !folder.rename(&id.name(Kind::Draft), &name)?
            && !folder.rename(&id.name(Kind::Staged), &name)?
        {
            folder.rename(&id.name(Kind::Moving), &id.name(Kind::Moved))?;
        }
    }
    Ok(())
}
