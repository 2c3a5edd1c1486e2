//! One moment of the state, readable at leisure on any thread while the machine moves on.

use std::ops::{Range, RangeInclusive};

use prost::Message;
use rocksdb::{ReadOptions, Snapshot};

use crate::{
    Database, StateError,
    format::Progress,
    store::{Key, Result, Schema, schema},
};

self_cell::self_cell!(
    struct Frozen {
        owner: Database,
        #[covariant]
        dependent: Snapshot,
    }
);

/// The state as it was when the view was taken. Its calls block.
pub struct View {
    frozen: Frozen,
    progress: Progress,
}

impl View {
    /// What has been committed to the database.
    pub fn of(database: &Database) -> Result<Self> {
        let frozen = Frozen::new(database.clone(), |database| database.raw().snapshot());
        let mut view = Self { frozen, progress: Progress::default() };
        view.progress = view.get(schema::PROGRESS, &[])?.unwrap_or_default();
        if view.progress.schema_version > schema::VERSION {
            return Err(StateError::Newer(format!(
                "the state's schema {}",
                view.progress.schema_version
            )));
        }
        Ok(view)
    }

    /// The last entry that the view reflects.
    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    /// The first `limit` entries in the range whose messages are still referred to, each with
    /// those messages' positions in rising order.
    pub fn live(&self, indexes: Range<u64>, limit: usize) -> Result<Vec<(u64, Vec<u32>)>> {
        let mut live: Vec<(u64, Vec<u32>)> = Vec::new();
        for row in self.scan(schema::RUNS, [indexes.start, 0, 0, 0]..=[indexes.end, 0, 0, 0]) {
            let ([index, ..], run) = row?;
            let full = live.len() == limit;
            match live.last_mut() {
                Some((last, positions)) if *last == index => positions.extend(run.live_positions()),
                _ if full => break,
                _ => live.push((index, run.live_positions().collect())),
            }
        }
        for (_, positions) in &mut live {
            positions.sort_unstable();
            positions.dedup();
        }
        Ok(live)
    }

    pub(crate) fn get<const N: usize, V: Message + Default>(
        &self,
        table: Schema<N, V>,
        key: &Key<N>,
    ) -> Result<Option<V>> {
        table.get(self.frozen.borrow_owner(), &self.options(), key)
    }

    pub(crate) fn scan<const N: usize, V: Message + Default>(
        &self,
        table: Schema<N, V>,
        keys: RangeInclusive<Key<N>>,
    ) -> impl Iterator<Item = Result<(Key<N>, V)>> {
        table.scan(self.frozen.borrow_owner(), self.options(), keys)
    }

    fn options(&self) -> ReadOptions {
        let mut options = ReadOptions::default();
        options.set_snapshot(self.frozen.borrow_dependent());
        // A long scan must not push out what `apply` is using.
        options.fill_cache(false);
        options
    }
}
