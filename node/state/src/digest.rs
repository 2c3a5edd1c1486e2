//! A replica's logical content, boiled down to one fingerprint for each thing that an operator
//! could name. Nothing in it depends on how files are laid out.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{
    View,
    format::{Digest, Fingerprint},
    store::{Key, Result, Schema, schema},
};

impl View {
    /// Digests the whole state, with each live body as `read` finds it on disk.
    pub fn digest(&self, read: impl Fn(u64, &[u32]) -> Vec<Option<Bytes>>) -> Result<Digest> {
        let mut by_destination: BTreeMap<u64, Fingerprint> = BTreeMap::new();
        for row in self.scan(schema::RUNS, schema::RUNS.all()) {
            let (key @ [index, destination, ..], run) = row?;
            let fingerprint = by_destination.entry(destination).or_default();
            fingerprint.add_row(&key, &run);
            for body in read(index, &run.live_positions().collect::<Vec<_>>()) {
                match body {
                    Some(body) => fingerprint.add(&body),
                    None => fingerprint.unreadable += 1,
                }
            }
        }
        for row in self.scan(schema::OFFSETS, schema::OFFSETS.all()) {
            let (key @ [destination, ..], pointer) = row?;
            by_destination.entry(destination).or_default().add_row(&key, &pointer);
        }

        let mut digest = Digest::default();
        for row in self.scan(schema::DESTINATIONS, schema::DESTINATIONS.all()) {
            let ([id], destination) = row?;
            if !destination.deleted {
                let mut fingerprint = by_destination.remove(&id).unwrap_or_default();
                fingerprint.add_row(&[id], &destination);
                fingerprint.messages = destination.messages();
                digest.subjects.insert(destination.title(), fingerprint);
                digest.destinations += 1;
            }
        }
        let deleted = digest.subjects.entry("deleted destinations".into()).or_default();
        for (id, fingerprint) in by_destination {
            deleted.add_row(&[id], &fingerprint);
            deleted.unreadable += fingerprint.unreadable;
        }
        self.add_table(&mut digest, "cluster settings and sessions", schema::CLUSTER)?;
        self.add_table(&mut digest, "producers", schema::PRODUCERS)?;
        self.add_table(&mut digest, "producers", schema::RECEIPTS)?;
        self.add_table(&mut digest, "duplicate ids", schema::DUPLICATE_IDS)?;
        self.add_table(&mut digest, "timers", schema::TIMERS)?;
        Ok(digest)
    }

    fn add_table<const N: usize, V: Message + Default>(
        &self,
        digest: &mut Digest,
        subject: &str,
        table: Schema<N, V>,
    ) -> Result<()> {
        let fingerprint = digest.subjects.entry(subject.into()).or_default();
        let keys = table.all();
        self.scan(table, keys)
            .try_for_each(|row| row.map(|(key, value)| fingerprint.add_row(&key, &value)))
    }
}

impl Fingerprint {
    fn add(&mut self, bytes: &[u8]) {
        self.hash = xxh3_64_with_seed(bytes, self.hash);
    }

    fn add_row<const N: usize>(&mut self, key: &Key<N>, value: &impl Message) {
        self.add(key.map(u64::to_be_bytes).as_flattened());
        self.add(&value.encode_to_vec());
    }
}
