//! A table whose recent changes wait in memory, decoded, until the machine commits them all in
//! one batch. A row that comes and goes between two commits never reaches RocksDB.

use std::{
    borrow::Cow,
    cell::RefCell,
    collections::{BTreeMap, btree_map},
    marker::PhantomData,
    ops::RangeInclusive,
};

use prost::Message;
use rocksdb::{DBRawIterator, ReadOptions, WriteBatch};

use super::{Database, Result, StateError};

pub type Key<const N: usize> = [u64; N];

/// The most searches that a table remembers.
const SEARCHES: usize = 4096;

/// A table's place in the key space, and its types.
pub struct Schema<const N: usize, V> {
    prefix: u8,
    value: PhantomData<fn() -> V>,
}

impl<const N: usize, V: Message + Default> Schema<N, V> {
    pub const fn new(prefix: u8) -> Self {
        Self { prefix, value: PhantomData }
    }

    /// The range of all keys.
    pub fn all(&self) -> RangeInclusive<Key<N>> {
        [0; N]..=[u64::MAX; N]
    }

    pub fn encode(&self, key: &Key<N>) -> Vec<u8> {
        let mut encoded = Vec::with_capacity(2 + 8 * N);
        encoded.push(self.prefix);
        encoded.extend(key.iter().flat_map(|number| number.to_be_bytes()));
        encoded
    }

    pub fn put(&self, batch: &mut WriteBatch, key: &Key<N>, value: &V) {
        batch.put(self.encode(key), value.encode_to_vec());
    }

    pub fn get(
        &self,
        database: &Database,
        options: &ReadOptions,
        key: &Key<N>,
    ) -> Result<Option<V>> {
        let value = database.raw().get_pinned_opt(self.encode(key), options)?;
        Ok(value.map(|value| V::decode(&*value)).transpose()?)
    }

    /// The stored rows in a range, in order.
    pub fn scan<'a>(
        &self,
        database: &'a Database,
        mut options: ReadOptions,
        keys: RangeInclusive<Key<N>>,
    ) -> Rows<'a, N, V> {
        let mut end = self.encode(keys.end());
        end.push(0);
        options.set_iterate_upper_bound(end);
        let mut cursor = database.raw().raw_iterator_opt(options);
        cursor.seek(self.encode(keys.start()));
        Rows { cursor, started: false, value: PhantomData }
    }
}

pub struct Rows<'a, const N: usize, V> {
    cursor: DBRawIterator<'a>,
    started: bool,
    value: PhantomData<fn() -> V>,
}

impl<const N: usize, V: Message + Default> Iterator for Rows<'_, N, V> {
    type Item = Result<(Key<N>, V)>;

    fn next(&mut self) -> Option<Self::Item> {
        // Stepping only on demand spares a caller that wants one row the tombstones after it.
        if std::mem::replace(&mut self.started, true) {
            if !self.cursor.valid() {
                return None;
            }
            self.cursor.next();
        }
        let Some((key, value)) = self.cursor.item() else {
            return self.cursor.status().err().map(|error| Err(error.into()));
        };
        let Ok(numbers) = <[[u8; 8]; N]>::try_from(key[1..].as_chunks().0) else {
            return Some(Err(StateError::Damaged(format!(
                "the key {key:02x?} has the wrong length"
            ))));
        };
        Some(
            V::decode(value)
                .map(|value| (numbers.map(u64::from_be_bytes), value))
                .map_err(Into::into),
        )
    }
}

enum Pending<V> {
    /// Known not to be in RocksDB.
    New(V),
    Changed(V),
    Deleted,
}

impl<V> Pending<V> {
    fn value(&self) -> Option<&V> {
        match self {
            Self::New(value) | Self::Changed(value) => Some(value),
            Self::Deleted => None,
        }
    }
}

/// From `start` on, `found` was the first stored row without a pending change.
struct Search<const N: usize, V> {
    start: Key<N>,
    found: Option<(Key<N>, V)>,
}

pub struct Table<const N: usize, V> {
    schema: Schema<N, V>,
    database: Database,
    pending: BTreeMap<Key<N>, Pending<V>>,
    /// The latest search of RocksDB since the last commit, by the end of its range. Most repeat
    /// the one before, and an iterator is by far the dearest part of a read.
    searches: RefCell<BTreeMap<Key<N>, Search<N, V>>>,
}

impl<const N: usize, V: Message + Default + Clone> Table<N, V> {
    pub fn new(schema: Schema<N, V>, database: &Database) -> Self {
        let (pending, searches) = Default::default();
        Self { schema, database: database.clone(), pending, searches }
    }

    pub fn get(&self, key: &Key<N>) -> Result<Option<Cow<'_, V>>> {
        match self.pending.get(key) {
            Some(pending) => Ok(pending.value().map(Cow::Borrowed)),
            None => {
                Ok(self.schema.get(&self.database, &ReadOptions::default(), key)?.map(Cow::Owned))
            }
        }
    }

    pub fn get_mut(&mut self, key: &Key<N>) -> Result<Option<&mut V>> {
        let pending = match self.pending.entry(*key) {
            btree_map::Entry::Occupied(entry) => entry.into_mut(),
            btree_map::Entry::Vacant(entry) => {
                match self.schema.get(&self.database, &ReadOptions::default(), key)? {
                    Some(value) => entry.insert(Pending::Changed(value)),
                    None => return Ok(None),
                }
            }
        };
        Ok(match pending {
            Pending::New(value) | Pending::Changed(value) => Some(value),
            Pending::Deleted => None,
        })
    }

    /// The first row in a range.
    pub fn first(&self, keys: RangeInclusive<Key<N>>) -> Result<Option<(Key<N>, Cow<'_, V>)>> {
        if keys.is_empty() {
            return Ok(None);
        }
        let pending = self
            .pending
            .range(keys.clone())
            .find_map(|(key, pending)| Some((*key, pending.value()?)));
        let stored = match pending {
            Some((key, _)) if key == *keys.start() => None,
            _ => self.first_stored(keys)?,
        };
        let stored = stored.filter(|(key, _)| pending.is_none_or(|(other, _)| *key < other));
        Ok(match stored {
            Some((key, value)) => Some((key, Cow::Owned(value))),
            None => pending.map(|(key, value)| (key, Cow::Borrowed(value))),
        })
    }

    /// The first row in a range that is in RocksDB and has no pending change.
    fn first_stored(&self, keys: RangeInclusive<Key<N>>) -> Result<Option<(Key<N>, V)>> {
        let unchanged = |key: &Key<N>| !self.pending.contains_key(key);
        let mut searches = self.searches.borrow_mut();
        if let Some(Search { start, found }) = searches.get(keys.end())
            && start <= keys.start()
            && found.as_ref().is_none_or(|(key, _)| keys.contains(key) && unchanged(key))
        {
            return Ok(found.clone());
        }
        let mut rows = self.schema.scan(&self.database, ReadOptions::default(), keys.clone());
        let found =
            rows.find(|row| row.as_ref().ok().is_none_or(|(key, _)| unchanged(key))).transpose()?;
        if searches.len() >= SEARCHES {
            searches.clear();
        }
        searches.insert(*keys.end(), Search { start: *keys.start(), found: found.clone() });
        Ok(found)
    }

    /// Adds a row under a key that has never been used.
    pub fn insert_new(&mut self, key: Key<N>, value: V) {
        self.pending.insert(key, Pending::New(value));
    }

    /// Adds or replaces a row.
    pub fn put(&mut self, key: Key<N>, value: V) {
        self.pending.insert(key, Pending::Changed(value));
    }

    pub fn remove(&mut self, key: &Key<N>) {
        if let Some(Pending::New(_)) = self.pending.insert(*key, Pending::Deleted) {
            self.pending.remove(key);
        }
    }

    pub fn pending_rows(&self) -> usize {
        self.pending.len()
    }

    /// Moves the pending changes into a batch, which must be written before the next read.
    pub fn drain_into(&mut self, batch: &mut WriteBatch) {
        self.searches.get_mut().clear();
        for (key, pending) in std::mem::take(&mut self.pending) {
            match pending.value() {
                Some(value) => self.schema.put(batch, &key, value),
                None => batch.delete(self.schema.encode(&key)),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_row_is_right_after_any_mix_of_changes_searches_and_commits() {
        let folder = tempfile::tempdir().unwrap();
        let database = Database::open(folder.path(), true).unwrap();
        let mut table = Table::new(Schema::<1, u64>::new(0), &database);
        let (mut model, mut random) = (BTreeMap::new(), fastrand::Rng::with_seed(1));
        for step in 0..20_000 {
            let key = [random.u64(..16)];
            match random.u8(..32) {
                0 => {
                    let mut batch = WriteBatch::default();
                    table.drain_into(&mut batch);
                    database.write(batch).unwrap();
                }
                1..4 => {
                    table.put(key, step);
                    model.insert(key, step);
                }
                4..8 => {
                    table.remove(&key);
                    model.remove(&key);
                }
                _ => {
                    let keys = key..=[key[0] | 7];
                    let found = table.first(keys.clone()).unwrap();
                    let found = found.as_ref().map(|(key, value)| (key, &**value));
                    assert_eq!(found, model.range(keys).next(), "step {step}");
                }
            }
        }
    }
}
