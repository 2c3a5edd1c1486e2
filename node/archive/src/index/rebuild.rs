//! Bringing rows into line with the state, after a catch-up or damage.

use std::{cell::OnceCell, collections::BTreeSet, iter, ops::Range};

use holdfast_state::View;

use super::Folders;
use crate::{
    Error,
    listing::Listing,
    row::{Mark, Row},
    sheet::Sheet,
};

pub struct Rebuild<'a> {
    folders: &'a Folders,
    view: &'a View,
    /// The entries that this node's segments lie over, by their start.
    on_disk: OnceCell<Vec<Range<u64>>>,
    /// The entries that were erased from while the index was not following.
    erased_from: BTreeSet<u64>,
}

impl<'a> Rebuild<'a> {
    /// The index has followed the entries before `followed`.
    pub fn new(folders: &'a Folders, view: &'a View, followed: u64) -> Result<Self, Error> {
        let erasures = view.erasures(followed.saturating_sub(1))?;
        let erased_from = erasures.into_iter().map(|(_, entry)| entry).collect();
        Ok(Self { folders, view, on_disk: OnceCell::new(), erased_from })
    }

    /// The rows of these entries, from what the index had and what the state has.
    pub fn rows(
        &self,
        sheet: Sheet,
        indexes: Range<u64>,
    ) -> impl Iterator<Item = Result<Row, Error>> {
        let Sheet { rows, known, .. } = sheet;
        let mut own = rows.into_values().peekable();
        let mut stated = self.view.outcomes(indexes, Row::of).peekable();
        iter::from_fn(move || {
            let next = stated.peek().map(|row| row.as_ref().map_or([0; 4], Row::key));
            if let Some(row) = own.next_if(|own| next.is_none_or(|next| own.key() < next)) {
                return Some(Ok(self.forgotten(row)));
            }
            Some(stated.next()?.map_err(Error::from).map(|mut row| {
                match own.next_if(|own| own.key() == row.key()) {
                    Some(own) => row.join(own),
                    None if known.has(row.index) => row.remark(|_, mark| drop_if_dead(mark)),
                    None => self.drop_if_absent(&mut row),
                }
                row
            }))
        })
    }

    /// A run that the state has dropped. Its messages are dead, and nothing says how they died.
    fn forgotten(&self, mut row: Row) -> Row {
        let suspect = self.erased_from.contains(&row.index);
        row.remark(|_, mark| if suspect { mark.barred_from_archive() } else { mark }.ended());
        row
    }

    /// The state keeps runs for their traces long after the bodies, and reclaim will only ever
    /// tell of entries that a segment lies over.
    fn drop_if_absent(&self, row: &mut Row) {
        if row.any(|mark| !mark.is_live()) {
            let on_disk = self.on_disk.get_or_init(|| self.survey());
            let before = &on_disk[..on_disk.partition_point(|range| range.start <= row.index)];
            if before.last().is_none_or(|range| range.end <= row.index) {
                row.remark(|_, mark| drop_if_dead(mark));
            }
        }
    }

    fn survey(&self) -> Vec<Range<u64>> {
        let roots = iter::once(&self.folders.journal).chain(&self.folders.history);
        let segments = roots.flat_map(|it| Listing::walk(it)).flatten().flat_map(|it| it.segments);
        let mut ranges: Vec<_> = segments.filter_map(|segment| segment.indexes().ok()).collect();
        ranges.sort_by_key(|range| range.start);
        ranges
    }
}

fn drop_if_dead(mark: Mark) -> Mark {
    if mark.is_live() { mark } else { mark.dropped() }
}
