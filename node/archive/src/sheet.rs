//! Some of the index in memory: rows, and the entries of which it has every run.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    ops::Range,
    path::Path,
};

use crate::{
    Error,
    block::{self, Block, Flaws},
    row::{Key, Row},
};

/// Ranges of entries that rise and do not touch.
#[derive(Debug, Default, Clone)]
pub struct Known(Vec<Range<u64>>);

impl Known {
    pub fn covers(&self, indexes: &Range<u64>) -> bool {
        let at = self.0.partition_point(|range| range.end < indexes.end);
        indexes.is_empty() || self.0.get(at).is_some_and(|range| range.start <= indexes.start)
    }

    pub fn has(&self, index: u64) -> bool {
        self.covers(&(index..index.saturating_add(1)))
    }

    /// One past the last entry.
    pub fn end(&self) -> u64 {
        self.0.last().map_or(0, |last| last.end)
    }

    fn add(&mut self, new: Range<u64>) {
        if !new.is_empty() {
            let first = self.0.partition_point(|range| range.end < new.start);
            let end = self.0.partition_point(|range| range.start <= new.end);
            let widen =
                |all: Range<u64>, it: &Range<u64>| all.start.min(it.start)..all.end.max(it.end);
            let joined = self.0[first..end].iter().fold(new, widen);
            self.0.splice(first..end, [joined]);
        }
    }

    fn within(&self, indexes: &Range<u64>) -> Self {
        let clipped = self.0.iter().map(|it| it.start.max(indexes.start)..it.end.min(indexes.end));
        Self(clipped.filter(|range| !range.is_empty()).collect())
    }
}

#[derive(Default)]
pub struct Sheet {
    pub rows: BTreeMap<Key, Row>,
    pub known: Known,
    pub history_elsewhere: bool,
}

impl Sheet {
    /// What a file says of these entries.
    pub fn read(path: &Path, indexes: &Range<u64>) -> Result<(Self, Flaws), Error> {
        let mut sheet = Self::default();
        let flaws = block::read(path, |block| sheet.add_block(block))?;
        sheet.rows.retain(|[index, ..], _| indexes.contains(index));
        sheet.known = sheet.known.within(indexes);
        Ok((sheet, flaws))
    }

    pub fn add_block(&mut self, block: Block) {
        self.history_elsewhere |= block.history_elsewhere;
        self.add_rows(block.rows);
        self.known.add(block.first..block.end);
    }

    pub fn add(&mut self, other: Self) {
        self.history_elsewhere |= other.history_elsewhere;
        self.add_rows(other.rows.into_values());
        other.known.0.into_iter().for_each(|range| self.known.add(range));
    }

    fn add_rows(&mut self, rows: impl IntoIterator<Item = Row>) {
        for row in rows {
            match self.rows.entry(row.key()) {
                Entry::Occupied(own) => own.into_mut().join(row),
                // A run that is absent from a known entry was dropped, and must not come back,
                // unless it has been made since.
                Entry::Vacant(_) if self.known.has(row.index) && !row.is_late() => {}
                Entry::Vacant(place) => _ = place.insert(row),
            }
        }
    }

    /// Whether it says anything of these entries.
    pub fn touches(&self, indexes: &Range<u64>) -> bool {
        self.rows.range(keys(indexes)).next().is_some() || !self.known.within(indexes).0.is_empty()
    }

    /// A copy of what it says of these entries.
    pub fn within(&self, indexes: &Range<u64>) -> Self {
        Self {
            rows: self.rows.range(keys(indexes)).map(|(key, row)| (*key, row.clone())).collect(),
            known: self.known.within(indexes),
            history_elsewhere: self.history_elsewhere,
        }
    }
}

/// The keys of the runs of these entries.
fn keys(indexes: &Range<u64>) -> Range<Key> {
    [indexes.start, 0, 0, 0]..[indexes.end.max(indexes.start), 0, 0, 0]
}
