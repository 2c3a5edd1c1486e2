//! Keeps the tables in step with the state on disk and with the segments.

use std::{collections::BTreeMap, mem, ops::Range, path::Path, sync::Arc};

use holdfast_replication::ReadParts;
use holdfast_state::View;

use super::{Cut, Folders, companions, end_of, rebuild::Rebuild, tables};
use crate::{
    Error, archive, block,
    listing::{Listing, table_path},
    row::Mark,
    sheet::Sheet,
};

/// While the tables cannot be written, this many rows wait in memory. Then a rebuild replaces them.
const WAITING_ROWS: usize = 500_000;

/// What has happened since the keeper last heard.
#[derive(Default)]
pub struct News {
    cut: Cut,
    view: Option<Arc<View>>,
    pub scrub: bool,
}

impl News {
    pub fn add(&mut self, cut: Cut, view: Arc<View>) {
        join(&mut self.cut, cut);
        self.view = Some(view);
    }
}

fn join(earlier: &mut Cut, later: Cut) {
    earlier.sheet.add(later.sheet);
    earlier.files.extend(later.files);
    if earlier.sheet.rows.len() > WAITING_ROWS {
        // The gap that this leaves is what calls for the rebuild.
        earlier.sheet = Sheet::default();
    }
}

pub struct Keeper {
    folders: Folders,
    /// The state on disk.
    view: Arc<View>,
    /// What the tables do not have yet: the log up to that state, and what has been dropped.
    waiting: Cut,
    /// The entry that the tables end before, once that has been looked up.
    folded: Option<u64>,
    in_use: bool,
    /// Every file is to be read against its checksums.
    unchecked: bool,
    /// Every row is to be compared with the state.
    stale: bool,
}

impl Keeper {
    pub fn new(folders: Folders, view: Arc<View>, logged: Sheet) -> Self {
        let waiting = Cut { sheet: logged, files: Vec::new() };
        Self { folders, view, waiting, folded: None, in_use: false, unchecked: true, stale: false }
    }

    pub fn hear(&mut self, news: News) {
        join(&mut self.waiting, news.cut);
        self.unchecked |= news.scrub;
        if let Some(view) = news.view {
            (self.view, self.in_use) = (view, true);
        }
    }

    pub fn is_in_use(&self) -> bool {
        self.in_use
    }

    /// Makes the tables say what the state on disk does.
    pub fn settle(&mut self) -> Result<(), Error> {
        let end = end_of(&self.view);
        if self.folded == Some(end) && self.waiting.sheet.rows.is_empty() && !self.unchecked {
            return self.remove_logs();
        }
        let listing = Listing::of(&self.folders.journal)?;
        let mut spans = listing.table_spans();
        let folded = match (self.folded, spans.last()) {
            (None, Some(last)) => self.load(last)?.known.end().max(last.start),
            (folded, _) => folded.unwrap_or(0),
        };
        self.stale |= folded > end || !self.waiting.sheet.known.covers(&(folded..end));
        while let Some(beyond) = spans.pop_if(|span| span.start >= end.max(1)) {
            block::remove(&table_path(&self.folders.journal, beyond.start))?;
        }
        // The last table goes last: where it ends says that all the others are up to date.
        let rebuild = Rebuild::new(&self.folders, &self.view, folded)?;
        for span in spans.into_iter().map(|span| span.start..span.end.min(end)) {
            let changed = self.stale || self.waiting.sheet.touches(&span);
            if changed || self.unchecked {
                let mut sheet = self.load(&span)?;
                let was_whole = sheet.known.covers(&span);
                sheet.add(self.waiting.sheet.within(&span));
                if self.stale || !sheet.known.covers(&span) {
                    tables::write(&self.folders, &span, rebuild.rows(sheet, span.clone()))?;
                } else if changed || !was_whole {
                    self.store(&span, sheet)?;
                }
            }
        }
        (self.waiting.sheet, self.folded, self.stale) = (Sheet::default(), Some(end), false);
        self.remove_logs()?;
        if mem::take(&mut self.unchecked) {
            listing.drafts.iter().try_for_each(|draft| block::remove(draft))?;
            self.check_companions();
        }
        Ok(())
    }

    fn remove_logs(&mut self) -> Result<(), Error> {
        self.waiting.files.iter().try_for_each(|path| block::remove(path))?;
        self.waiting.files.clear();
        Ok(())
    }

    /// A `history-dir` that is away must not hold up the tables; it has an alert of its own.
    fn check_companions(&mut self) {
        for listing in self.folders.history.clone().iter().flat_map(|root| Listing::walk(root)) {
            let checked = listing.and_then(|it| companions::align(&it, true, |all| self.read(all)));
            if let Err(error) = checked {
                tracing::debug!("cannot check the outcome index of the history: {error}");
            }
        }
    }

    pub fn accompany(&mut self, folder: &Path) -> Result<(), Error> {
        let aligned = self.settle().and_then(|()| {
            companions::align(&Listing::of(folder)?, false, |indexes| self.read(indexes))
        });
        self.unchecked |= aligned.is_err();
        aligned
    }

    /// Marks the messages of these entries that are not kept as dropped, once the archive has
    /// those that it should. A full disk must be reclaimed, so the tables need not be writable.
    pub fn forget(
        &mut self,
        indexes: &Range<u64>,
        keep: &BTreeMap<u64, Vec<u32>>,
        read: &ReadParts,
    ) -> Result<(), Error> {
        self.in_use = true;
        if let Err(error) = self.settle()
            && self.stale
        {
            return Err(error);
        }
        for span in self.spans_over(indexes)? {
            let (mut dropped, mut leaving) = (Sheet::default(), Vec::new());
            for (key, mut row) in self.load_whole(&span)?.within(indexes).rows {
                let kept = keep.get(&row.index).map_or(&[][..], Vec::as_slice);
                let goes = |at, mark: Mark| !mark.is_dropped() && kept.binary_search(&at).is_err();
                if !row.messages().any(|(at, mark)| goes(at, mark)) {
                    continue;
                }
                if self.folders.archive.is_some() {
                    let mut copy = row.clone();
                    copy.remark(|at, mark| match goes(at, mark) && mark.entered_history() {
                        true => mark.ended().filed(),
                        false => mark.dropped(),
                    });
                    leaving.extend(copy.any(Mark::is_filed).then_some(copy));
                }
                row.remark(|at, mark| if goes(at, mark) { mark.dropped() } else { mark });
                dropped.rows.insert(key, row);
            }
            if let Some(root) = &self.folders.archive {
                archive::store(root, &leaving, read).map_err(|it| Error::Archive(it.into()))?;
            }
            self.waiting.sheet.add(dropped);
            // Upkeep tries again, and reports a failure.
            _ = self.settle();
        }
        _ = self.settle().and_then(|()| self.join_small_tables());
        Ok(())
    }

    fn join_small_tables(&mut self) -> Result<(), Error> {
        let spans = self.spans_over(&(0..u64::MAX))?;
        for group in tables::small_groups(&self.folders, &spans) {
            let joined = group[0].start..group[group.len() - 1].end;
            let sheet = self.read(&joined)?;
            self.store(&joined, sheet)?;
            for absorbed in &group[1..] {
                block::remove(&table_path(&self.folders.journal, absorbed.start))?;
            }
        }
        Ok(())
    }

    /// What the tables say of these entries.
    fn read(&mut self, indexes: &Range<u64>) -> Result<Sheet, Error> {
        let mut all = Sheet::default();
        for span in self.spans_over(indexes)? {
            all.add(self.load_whole(&span)?.within(indexes));
        }
        Ok(all)
    }

    fn spans_over(&self, indexes: &Range<u64>) -> Result<Vec<Range<u64>>, Error> {
        let spans = Listing::of(&self.folders.journal)?.table_spans().into_iter();
        let spans = spans.map(|span| span.start..span.end.min(end_of(&self.view)));
        Ok(spans.filter(|span| span.start < indexes.end && indexes.start < span.end).collect())
    }

    fn load(&self, span: &Range<u64>) -> Result<Sheet, Error> {
        Ok(Sheet::read(&table_path(&self.folders.journal, span.start), span)?.0)
    }

    fn load_whole(&mut self, span: &Range<u64>) -> Result<Sheet, Error> {
        let mut sheet = self.load(span)?;
        sheet.add(self.waiting.sheet.within(span));
        if !sheet.known.covers(span) {
            self.unchecked = true;
            return Err(Error::Incomplete);
        }
        Ok(sheet)
    }

    fn store(&self, span: &Range<u64>, sheet: Sheet) -> Result<(), Error> {
        tables::write(&self.folders, span, sheet.rows.into_values().map(Ok))
    }
}
