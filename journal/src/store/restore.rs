//! Mends the journal with records or parts from elsewhere. A segment is never patched in place: it
//! is copied with the new content merged in, so that a crash cannot add to the damage.

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::{Arc, atomic::Ordering::SeqCst},
};

use super::{Store, change::Plan};
use crate::{
    Error, Found, Record,
    disk::{Access, File},
    segment::{Draft, Kind, Layout, Scanner, Segment, Stored},
};

impl Store {
    /// `whole` says whether the records have all their parts, or only some.
    pub fn restore(&self, records: Vec<Record>, whole: bool) -> Result<(), Error> {
        let mut given = BTreeMap::new();
        for record in records {
            record.verify()?;
            let earlier = given.remove(&record.index);
            given.insert(record.index, merge(earlier, Stored { record, whole }));
        }
        let Some(last) = given.keys().next_back().copied() else { return Ok(()) };

        let _shape = self.shape.lock();
        if self.segments.lock().sealed.last_key_value().is_none_or(|(start, _)| *start <= last) {
            let mut active = self.pause()?;
            if active.as_ref().is_some_and(|active| active.segment.id.start <= last) {
                self.end_segment(&mut active);
            }
        }
        let extent = self.tail.lock().extent;
        let held = |index: &u64| {
            *index < extent.unpurged() || (extent.start..extent.synced).contains(index)
        };
        if let Some(&index) = given.keys().find(|index| !held(index)) {
            return Err(Error::OutOfRange { index, reason: "outside the journal" });
        }

        while let Some(&first) = given.keys().next() {
            let (source, end) = self.target(first);
            let later = given.split_off(&end);
            let here = std::mem::replace(&mut given, later);
            let drafts = Vec::from_iter(self.copy(source.as_deref(), 0..end, here)?);
            let plan = Plan { remove: Vec::from_iter(source), drafts, ..Plan::default() };
            self.change(plan, |_| (), |tail| tail.forget_below(end.min(last + 1)))?;
        }
        Ok(())
    }

    pub fn check_files(&self) -> Result<Vec<Range<u64>>, Error> {
        let _shape = self.shape.lock();
        self.tail.lock().running()?;
        let active = self.segments.lock().active.clone();
        if let Some(segment) = active {
            let bytes = segment.bytes();
            let size = self.find_file(&segment)?.map(|file| file.size()).transpose()?;
            if size.is_none_or(|size| size < bytes) {
                self.end_segment(&mut *self.pause()?);
            }
        }
        let sealed: Vec<_> = self.segments.lock().sealed.values().cloned().collect();
        let (mut altered, mut gone) = (Vec::new(), Vec::new());
        for segment in sealed {
            let Layout { end, bytes, places } = segment.layout.lock().clone();
            let file = match self.find_file(&segment) {
                Err(Error::HistoryAway { .. }) => continue,
                file => file?,
            };
            match file {
                // Its stub stays, as it would at a start.
                None if segment.shelf.is_some() => {
                    self.segments.lock().sealed.remove(&segment.id.start);
                    self.maps.forget(segment.id);
                }
                None => gone.push(segment.clone()),
                Some(file) => {
                    // Until it is settled, a file has its preallocated end.
                    let size = file.size()?;
                    if size == bytes || size > bytes && places.is_some() {
                        continue;
                    }
                    *segment.layout.lock() =
                        Layout { end, ..Layout::scan(&file, segment.id, end)? };
                    self.unsettled.store(true, SeqCst);
                }
            }
            altered.push(segment.indexes());
        }
        if !gone.is_empty() {
            self.change(Plan { remove: gone, ..Plan::default() }, |_| (), |_| ())?;
        }
        Ok(altered)
    }

    fn find_file(&self, segment: &Segment) -> Result<Option<File>, Error> {
        let name = segment.id.name(Kind::Segment);
        self.unless_away(segment, segment.folder(&self.folder).find(&name, Access::Read))
    }

    /// The segment that covers an index, or else none, with the end of that segment or gap.
    fn target(&self, index: u64) -> (Option<Arc<Segment>>, u64) {
        let segments = self.segments.lock();
        let covering = segments.covering(index);
        let next = segments.sealed.range(index..).next().map_or(u64::MAX, |(start, _)| *start);
        let end = covering.as_ref().map_or(next, |segment| segment.indexes().end);
        (covering, end)
    }

    /// A finished draft of what is intact within `indexes` in the source, merged with `given`.
    /// The caller holds `shape`.
    pub(super) fn copy(
        &self,
        source: Option<&Segment>,
        indexes: Range<u64>,
        mut given: BTreeMap<u64, Stored>,
    ) -> Result<Option<Draft>, Error> {
        let unpurged = self.tail.lock().extent.unpurged();
        let mut draft = None;
        let mut push =
            |Stored { record, whole }| Draft::push(&mut draft, &self.folder, record, whole);
        if let Some(source) = source
            && let Some(file) = self.find_file(source)?
        {
            let size = file.size()?.min(source.bytes());
            let mut scanner = Scanner::new(&file, source.id, indexes.end, size);
            while let Some(seen) = scanner.next().transpose()? {
                let index = seen.frame.index;
                while let Some(entry) = given.first_entry().filter(|entry| *entry.key() < index) {
                    push(entry.remove())?;
                }
                let own =
                    if indexes.contains(&index) { scanner.load(&seen)? } else { Found::Missing };
                match (own.here(), given.remove(&index)) {
                    // The journal has been truncated and appended to since the caller looked.
                    (_, Some(new))
                        if new.whole
                            && seen.frame.whole
                            && index >= unpurged
                            && new.record.label != seen.frame.label =>
                    {
                        return Err(Error::Unfit {
                            index,
                            reason: "is not the one in the journal",
                        });
                    }
                    (own, Some(new)) => push(merge(own, new))?,
                    // Its damaged parts go along, to be found and mended in their turn.
                    (Some(own), None) => push(own)?,
                    (None, None) => {}
                }
            }
        }
        given.into_values().try_for_each(push)?;
        draft.map(Draft::finish).transpose()
    }
}

/// The intact parts of both, with those of `new` preferred.
fn merge(old: Option<Stored>, new: Stored) -> Stored {
    let Some(old) = old.filter(|_| !new.whole) else { return new };
    let parts: BTreeMap<_, _> =
        old.record.intact_parts().chain(new.record.intact_parts()).collect();
    let whole = old.whole && old.record.parts.lengths().map(|it| it.0).eq(parts.keys().copied());
    Stored { record: Record { parts: parts.into_iter().collect(), ..old.record }, whole }
}
