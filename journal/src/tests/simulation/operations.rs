//! The random operations, each done to the store and to the model.

use std::{collections::BTreeMap, sync::atomic::Ordering::SeqCst};

use bytes::Bytes;

use super::{
    model::{Entry, POSITIONS},
    world::World,
};
use crate::{Error, Purged, Staging, store::Source};

impl World {
    pub fn step(&mut self) {
        match self.random.u8(..100) {
            0..30 => self.append(),
            30..50 => self.unseen(self.store.commit()),
            50..55 => self.unseen(self.store.upkeep()),
            55..57 => self.scour(),
            57..59 => self.unseen(self.store.seal()),
            59..65 => self.truncate(),
            65..73 => self.purge(),
            73..81 => self.rewrite(),
            81..86 => self.restore(),
            86..90 => self.catch_up(),
            90..93 => self.restart(Vec::new()),
            93..95 => self.calmly(Self::damage_and_mend),
            95..97 => self.inspect(),
            _ => self.check(),
        }
        // Upkeep and cleaning up swallow errors, the crash among them.
        if self.disk.state().crashed {
            self.restart(Vec::new());
        }
    }

    /// The result of an operation that changes no content.
    fn unseen(&mut self, result: Result<(), Error>) {
        self.outcome(result, Vec::new());
    }

    fn entry(&mut self, whole: bool) -> Entry {
        let mut parts = BTreeMap::new();
        for position in POSITIONS {
            let length = if self.random.u8(..40) == 0 { 2500 } else { self.random.usize(..60) };
            let mut part = vec![0; length];
            self.random.fill(&mut part);
            let part = Bytes::from(part);
            // A shorter one could turn up by chance.
            self.made.extend((length >= 16).then(|| part.clone()));
            parts.extend((self.random.u8(..4) > 0).then_some((position, part)));
        }
        Entry { label: [self.random.u8(..); 32], parts, whole }
    }

    fn purge_point(&mut self) -> Purged {
        let log = &self.model.log;
        let index = self.random.u64(log.start.saturating_sub(1)..log.end + 3);
        Purged { index, label: [self.random.u8(..); 32] }
    }

    fn append(&mut self) {
        let first = if self.model.is_vacant() { self.random.u64(..3) } else { self.model.log.end };
        if self.model.is_vacant() {
            self.confirmed.store(0, SeqCst);
        }
        let end = first + self.random.u64(1..4);
        let mut records = Vec::new();
        for index in first..end {
            let entry = self.entry(true);
            records.push(entry.record(index));
            self.model.append(index, entry);
        }
        let confirmed = self.confirmed.clone();
        let on_synced = move |result: Result<(), Error>| {
            if result.is_ok() {
                confirmed.store(end, SeqCst);
            }
        };
        self.store.append(records, Box::new(on_synced));
    }

    fn truncate(&mut self) {
        let end = self.model.log.end.saturating_sub(self.random.u64(..8));
        let mut after = self.model.clone();
        after.truncate(end);
        self.outcome(self.store.truncate_after(end.checked_sub(1)), vec![after]);
    }

    fn purge(&mut self) {
        let purged = self.purge_point();
        if purged.index + 1 >= self.model.log.start {
            let mut after = self.model.clone();
            after.purge(purged);
            self.outcome(self.store.purge(purged), vec![after]);
        }
    }

    fn rewrite(&mut self) {
        let mut segments = self.store.sealed();
        segments.retain(|it| self.model.purged.is_some_and(|at| it.indexes.end <= at.index + 1));
        let Some(first) = self.random.choice(0..segments.len()) else { return };
        let last = self.random.usize(first..segments.len());
        let indexes = segments[first].indexes.start..segments[last].indexes.end;
        let percent_kept = [0, 20, 80][self.random.usize(..3)];
        let mut keep = BTreeMap::new();
        for (index, entry) in self.model.records.range(indexes.clone()) {
            let kept = entry.parts.keys().filter(|_| self.random.u8(..100) < percent_kept);
            keep.insert(*index, kept.copied().collect());
        }
        let mut after = self.model.clone();
        after.rewrite(indexes.clone(), &keep);
        let result = match self.random.choice([None, None, Some("2026-01-01"), Some("2026-01-02")])
        {
            Some(Some(day)) => self.store.move_to_history(day, indexes, &keep, |_| ()),
            _ => self.store.rewrite(indexes, &keep, |_| ()),
        };
        assert!(result.iter().all(|rewritten| rewritten.lost.is_empty()));
        self.outcome(result, vec![after]);
    }

    /// Afterwards no file may have a part that was ever dropped, even after a power cut.
    fn scour(&mut self) {
        let result = self.store.scour().and_then(|()| self.store.tidy_history(|_| true));
        if !self.outcome(result, Vec::new()) {
            return;
        }
        self.calmly(|world| {
            if world.random.bool() {
                world.restart(Vec::new());
            }
            let kept =
                Vec::from_iter(world.model.records.values().flat_map(|it| it.parts.values()));
            for part in world.made.iter().filter(|part| !kept.contains(part)) {
                assert!(!world.disk.holds(part), "a dropped part is still on disk");
            }
        });
    }

    /// Restores whole records above the purge point, or adds parts below it.
    fn restore(&mut self) {
        let whole = self.random.bool();
        let unpurged = self.model.purged.map_or(0, |it| it.index + 1);
        let mut indexes = Vec::from_iter(if whole { self.model.log.clone() } else { 0..unpurged });
        self.random.shuffle(&mut indexes);
        indexes.truncate(3);
        indexes.sort_unstable();
        let (mut records, mut stages, mut after) = (Vec::new(), Vec::new(), self.model.clone());
        for index in indexes {
            let mut entry = self.entry(whole);
            let old = after.records.get(&index);
            entry.label = old.map_or(entry.label, |old| old.label);
            records.push(entry.record(index));
            if let Some(old) = old.filter(|_| !whole) {
                entry.whole = old.whole && entry.parts.keys().all(|at| old.parts.contains_key(at));
                entry.parts = old.parts.clone().into_iter().chain(entry.parts).collect();
            }
            after.insert(index, entry);
            stages.push(after.clone());
        }
        self.outcome(self.store.restore(records, whole), stages);
    }

    /// Stages and adopts, resuming after each failure as a follower would.
    fn catch_up(&mut self) {
        let mut purged = self.purge_point();
        purged.index = purged.index.max(self.model.log.start);
        let start = self.random.u64(purged.index.saturating_sub(12)..=purged.index);
        let mut staged = BTreeMap::new();
        for index in start..=purged.index {
            let entry = self.entry(false);
            staged.extend(self.random.bool().then_some((index, entry)));
        }
        let mut durable = None;
        loop {
            let result = Staging::open(self.store.clone()).and_then(|mut staging| {
                assert!(staging.through() >= durable);
                for (index, entry) in staged.range(staging.through().map_or(0, |it| it + 1)..) {
                    staging.append(entry.record(*index))?;
                    durable = staging.through();
                }
                staging.sync()
            });
            if self.outcome(result, Vec::new()) {
                break;
            }
        }
        loop {
            let mut after = self.model.clone();
            after.records.retain(|index, _| !(start..=purged.index).contains(index));
            staged.iter().for_each(|(index, entry)| after.insert(*index, entry.clone()));
            after.purge(purged);
            let staging = Staging::open(self.store.clone());
            let result = staging.and_then(|it| it.adopt(start.checked_sub(1), purged));
            if self.outcome(result, vec![after]) {
                break;
            }
        }
    }

    /// Harms any one file. Exactly what is lost must be reported, and restoring it must heal all.
    fn damage_and_mend(&mut self) {
        self.store.commit().and_then(|()| self.store.upkeep()).unwrap();
        // Damage can leave pieces of a part that no record accounts for.
        self.made.clear();
        let mut names = self.disk.names("");
        // Without one of these the journal refuses to start.
        names.retain(|name| !name.ends_with(".owner"));
        let name = self.random.choice(names).unwrap();
        let at = self.random.usize(..self.disk.content(&name).len().max(1));
        match self.random.u8(..4) {
            0 => self.disk.delete(&name),
            1 => self.disk.edit(&name, |bytes| bytes.truncate(at)),
            _ => self
                .disk
                .edit(&name, |bytes| bytes.iter_mut().skip(at).take(1).for_each(|it| *it ^= 8)),
        }
        let reported = self.random.bool().then(|| self.reopen().damaged);
        self.store.check_files().unwrap();
        for (index, entry) in &self.model.records {
            let record = entry.record(*index);
            let salvage =
                self.store.salvage(*index).unwrap().filter(|it| it.damaged == Some(vec![]));
            assert!(salvage.iter().all(|it| it.record == record));
            if let Some(reported) = reported.as_ref().filter(|_| self.model.log.contains(index)) {
                let intact = self.store.read(*index, Source::Files).unwrap().here().is_some();
                assert_ne!(intact, reported.iter().any(|range| range.contains(index)));
            }
            if salvage.is_none() {
                self.store.restore(vec![record], entry.whole).unwrap();
            }
        }
        // Damage to a register's copy or a header is mended at the next start.
        self.restart(Vec::new());
    }
}
