//! Moves segments to the [history folder](crate::history), and removes what no longer counts there.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    path::Path,
    sync::Arc,
};

use super::{Rewritten, Store};
use crate::{
    Error,
    disk::Access,
    history::{self, History, Shelf},
    segment::{Draft, Kind, Segment, SegmentId},
};

impl Store {
    pub fn move_to_history(
        &self,
        day: &str,
        indexes: Range<u64>,
        keep: &BTreeMap<u64, Vec<u32>>,
        throttle: impl FnMut(u64),
    ) -> Result<Rewritten, Error> {
        let Some(history) = self.history.as_ref().filter(|_| history::is_day(day)) else {
            return Err(Error::Unfit { index: indexes.start, reason: "has no folder to move to" });
        };
        let _moving = self.moving.lock();
        self.tail.lock().running()?;
        let shelf = history.shelf(day);
        if !history.is_there() {
            history.claim(self.has_moved())?;
        }
        // Whatever becomes of the move, it may leave files.
        self.untidy.lock().insert(day.into());
        shelf.folder.clone().made()?;
        history.claim(true)?;
        self.rewrite_to(Some(&shelf), indexes, keep, throttle)
    }

    /// Makes a finished draft durable under its final name, with a stub that awaits its commit.
    pub(super) fn shelve(&self, draft: Draft, shelf: &Shelf) -> Result<Arc<Segment>, Error> {
        let (id, layout) = (draft.segment.id, draft.segment.layout.lock().clone());
        let name = id.name(Kind::Segment);
        shelf.folder.rename(&id.name(Kind::Draft), &name)?;
        draft.keep();
        shelf.folder.sync()?;
        // The folder may have been unmounted since the copy began.
        shelf.folder.open(&name, Access::Read)?;
        self.folder.open(&id.name(Kind::Moving), Access::Create)?;
        self.folder.sync()?;
        Ok(Arc::new(Segment { shelf: Some(shelf.clone()), ..Segment::new(id, layout) }))
    }

    pub fn reaches_history(&self) -> bool {
        self.history.as_ref().is_some_and(History::is_there)
    }

    pub fn tidy_history(&self, mut changed: impl FnMut(&Path) -> bool) -> Result<(), Error> {
        let Some(history) = &self.history else { return Ok(()) };
        let _moving = self.moving.lock();
        // After a change that failed halfway, only recovery can tell which files count.
        self.tail.lock().running()?;
        if !history.is_there() {
            let vacant = !self.has_moved() && self.untidy.lock().is_empty();
            return if vacant { Ok(()) } else { Err(history.away()) };
        }
        let mut days = std::mem::take(&mut *self.untidy.lock());
        let tidied = self.tidy(history, &mut days, &mut changed);
        self.untidy.lock().extend(days);
        tidied
    }

    /// Leaves in `days` those that need another turn.
    fn tidy(
        &self,
        history: &History,
        days: &mut BTreeSet<String>,
        changed: &mut impl FnMut(&Path) -> bool,
    ) -> Result<(), Error> {
        if days.is_empty() {
            return Ok(());
        }
        let names = self.folder.list()?;
        let mut wanted: BTreeSet<_> = history::stubs(&names).collect();
        wanted.extend(self.segments.lock().sealed.values().map(|segment| segment.id));
        for (id, kind) in names.iter().filter_map(|name| SegmentId::parse(name)) {
            if kind == Kind::Moving {
                self.folder.remove(&id.name(kind))?;
            }
        }
        for day in days.clone() {
            let Shelf { folder, .. } = history.shelf(&day);
            let files = folder.list_if_there()?;
            for name in &files {
                if SegmentId::parse(name).is_some_and(|(id, _)| !wanted.contains(&id)) {
                    folder.remove(name)?;
                }
            }
            if !files.is_empty() {
                folder.sync()?;
            }
            if files.is_empty() || changed(folder.path()) {
                folder.remove_if_empty();
                days.remove(&day);
            }
        }
        Ok(())
    }

    /// Passes on the result of opening a segment, unless it only shows that the history folder is
    /// out of reach. Taking that for a lost file would drop records that are intact.
    pub(super) fn unless_away<T>(
        &self,
        segment: &Segment,
        opened: Result<Option<T>, Error>,
    ) -> Result<Option<T>, Error> {
        match (self.history.as_ref().filter(|_| segment.shelf.is_some()), opened) {
            (Some(history), Err(Error::Disk { .. })) => Err(history.away()),
            (Some(history), Ok(None)) if !history.is_there() => Err(history.away()),
            (_, opened) => opened,
        }
    }

    fn has_moved(&self) -> bool {
        self.segments.lock().sealed.values().any(|segment| segment.shelf.is_some())
    }
}
