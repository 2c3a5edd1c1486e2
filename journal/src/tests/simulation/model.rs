//! What a journal should hold, with no files and no failures.

use std::{collections::BTreeMap, ops::Range};

use bytes::Bytes;

use crate::{
    Bounds, Found, Label, Purged, Record,
    store::{Source, Store},
};

pub const POSITIONS: [u32; 4] = [0, 1, 2, 3];

#[derive(Clone, Default)]
pub struct Model {
    pub records: BTreeMap<u64, Entry>,
    pub purged: Option<Purged>,
    /// The records above the purge point.
    pub log: Range<u64>,
    /// No record has ever had this index or a higher one.
    horizon: u64,
}

#[derive(Clone)]
pub struct Entry {
    pub label: Label,
    pub parts: BTreeMap<u32, Bytes>,
    pub whole: bool,
}

impl Entry {
    pub fn record(&self, index: u64) -> Record {
        let parts = self.parts.iter().map(|(position, part)| (*position, part)).collect();
        Record { index, label: self.label, parts }
    }
}

impl Model {
    pub fn is_vacant(&self) -> bool {
        self.purged.is_none() && self.log.is_empty()
    }

    pub fn append(&mut self, index: u64, entry: Entry) {
        self.log = if self.is_vacant() { index } else { self.log.start }..index + 1;
        self.insert(index, entry);
    }

    pub fn insert(&mut self, index: u64, entry: Entry) {
        self.records.insert(index, entry);
        self.horizon = self.horizon.max(index + 1);
    }

    pub fn truncate(&mut self, end: u64) {
        self.log.end = end.clamp(self.log.start, self.log.end);
        self.records.split_off(&self.log.end);
    }

    pub fn purge(&mut self, purged: Purged) {
        if self.purged.is_none_or(|old| old.index < purged.index) {
            let start = purged.index + 1;
            self.log = start..if self.is_vacant() { start } else { self.log.end.max(start) };
            self.purged = Some(purged);
        }
    }

    pub fn rewrite(&mut self, indexes: Range<u64>, keep: &BTreeMap<u64, Vec<u32>>) {
        for (index, entry) in self.records.range_mut(indexes.clone()) {
            entry.parts.retain(|at, _| keep.get(index).is_some_and(|kept| kept.contains(at)));
            entry.whole = false;
        }
        self.records.retain(|index, entry| !indexes.contains(index) || !entry.parts.is_empty());
    }

    /// The first way in which the store differs.
    pub fn difference(&self, store: &Store, source: Source) -> Option<String> {
        let Bounds { purged, first, last, .. } = store.tail.lock().bounds();
        let model_last = self.log.clone().next_back().or(self.purged.map(|it| it.index));
        let expected = (self.purged, self.log.clone().next(), model_last);
        if (purged, first, last) != expected {
            return Some(format!("bounds {:?} should be {expected:?}", (purged, first, last)));
        }
        (0..self.horizon.max(self.log.end)).find_map(|index| {
            let entry = self.records.get(&index);
            let whole = entry.filter(|it| it.whole).map(|it| it.record(index));
            let parts = POSITIONS.map(|at| found(entry.and_then(|it| it.parts.get(&at)).cloned()));
            let expected = (found(whole), parts.to_vec());
            let actual = (
                store.read(index, source).unwrap(),
                store.read_parts(index, &POSITIONS, source).unwrap(),
            );
            (actual != expected).then(|| format!("{index} is {actual:?}, not {expected:?}"))
        })
    }
}

fn found<T>(value: Option<T>) -> Found<T> {
    value.map_or(Found::Missing, Found::Here)
}
