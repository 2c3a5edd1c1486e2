//! What has become of each run, for the index that offline tools read in place of the state.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    ops::Range,
};

use crate::{
    Machine, StateError, View,
    format::{Destination, Run},
    runs::RunKey,
    store::{Result, schema},
};

/// A run as it now stands.
pub struct RunOutcome<'a> {
    /// Its entry, its destination's id, its partition and its first offset.
    pub key: [u64; 4],
    pub run: &'a Run,
    /// Absent if only its messages' standings are news.
    pub destination: Option<&'a Destination>,
}

impl Machine {
    /// Visits the runs that the last entry made, or in which it changed a standing. Those that it
    /// dropped are among them.
    pub fn visit_outcomes(&self, mut visit: impl FnMut(RunOutcome<'_>)) -> Result<()> {
        for touched in self.runs.touched() {
            let (key, run) = touched?;
            let is_new = run.made_at() >= self.index();
            let destination = is_new.then(|| self.catalog.get(key.place.destination));
            visit(RunOutcome { key: key.encode(), run: &run, destination });
        }
        Ok(())
    }
}

impl View {
    /// Converts each run of these entries, in the order of their keys.
    pub fn outcomes<T>(
        &self,
        indexes: Range<u64>,
        convert: impl Fn(RunOutcome<'_>) -> T,
    ) -> impl Iterator<Item = Result<T>> {
        let mut destinations = BTreeMap::new();
        let rows = self.scan(schema::RUNS, [indexes.start, 0, 0, 0]..=[indexes.end, 0, 0, 0]);
        rows.map(move |row| {
            let (key, run) = row?;
            let id = RunKey::decode(key).place.destination;
            let missing = || StateError::Damaged(format!("destination {id} is missing"));
            let destination = match destinations.entry(id) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    new.insert(self.get(schema::DESTINATIONS, &[id])?.ok_or_else(missing)?)
                }
            };
            Ok(convert(RunOutcome { key, run: &run, destination: Some(destination) }))
        })
    }
}
