//! Reads parts, going to peers for those that are damaged here, and writes good copies back.

use std::{mem, sync::Arc, time::Duration};

use bytes::Bytes;
use holdfast_journal::{Error, Found};
use tokio::time::{self, Instant};

use super::gather::{Gathered, Gathering};
use crate::{Live, Part, ReadError, StorageError, node::Node, store::Store};

const BATCH_ENTRIES: usize = 1024;
/// Each restore copies the segments that it touches, so it is given many parts at once.
const RESTORE_BYTES: usize = 16 << 20;
const RETRY_PAUSE: Duration = Duration::from_millis(250);

pub async fn read(node: &Node, index: u64, positions: &[u32]) -> Result<Vec<Part>, ReadError> {
    if let Some(record) = node.store.journal.cached(index) {
        let part = |position: &u32| record.parts.get(*position).ok().flatten().map(Part::Here);
        if let Some(parts) = positions.iter().map(part).collect() {
            return Ok(parts);
        }
    }
    let wanted = positions.to_vec();
    let read = move |store: &Store| {
        let found: Vec<_> =
            store.journal.read_parts(index, &wanted)?.into_iter().map(Found::here).collect();
        let lacking = live_but_absent(store, index, &wanted, &found)?;
        Ok((found, lacking))
    };
    let (found, lacking) = node.store.blocking(read).await?;
    let mut gathered = Gathered::default();
    if !lacking.is_empty() {
        node.damage.note(index, &lacking);
        let mut gathering = Gathering::new(node, None, vec![Live { index, positions: lacking }]);
        gathered = gathering.next().await.unwrap_or_default();
        if let (Some(&position), false) = (gathered.missing.first(), gathered.unsure.is_empty()) {
            return Err(ReadError::Unavailable {
                index,
                position,
                peers: gathered.unsure.join(", "),
            });
        }
        node.damage.mark_lost(index, &gathered.missing);
    }
    let part = |(position, found): (&u32, Option<Bytes>)| match found
        .or_else(|| gathered.found.get(position).cloned())
    {
        Some(part) => Part::Here(part),
        None if gathered.missing.binary_search(position).is_ok() => Part::Lost,
        None => Part::Dead,
    };
    Ok(positions.iter().zip(found).map(part).collect())
}

/// The positions, rising, that a read did not find and the state still refers to. Blocks.
fn live_but_absent(
    store: &Store,
    index: u64,
    positions: &[u32],
    found: &[Option<Bytes>],
) -> Result<Vec<u32>, StorageError> {
    let absent = positions.iter().zip(found).filter(|(_, part)| part.is_none());
    let mut absent: Vec<_> = absent.map(|(position, _)| *position).collect();
    if !absent.is_empty() {
        absent.sort_unstable();
        absent.dedup();
        let dead = store.state.dead_among(index, &absent)?;
        absent.retain(|position| dead.binary_search(position).is_err());
    }
    Ok(absent)
}

/// Reads from the files themselves, and notes what should be there and is not. Blocks.
pub fn check(
    node: &Node,
    index: u64,
    positions: &[u32],
) -> Result<Vec<Option<Bytes>>, StorageError> {
    let found = node.store.journal.read_parts_uncached(index, positions)?;
    let found: Vec<_> = found.into_iter().map(Found::here).collect();
    node.damage.note(index, &live_but_absent(&node.store, index, positions, &found)?);
    Ok(found)
}

/// Mends the noted damage, and goes on trying what no peer could supply.
pub async fn mend(node: Arc<Node>) -> Result<(), StorageError> {
    loop {
        node.damage.noted.notified().await;
        while !node.damage.is_empty() {
            let (started, mut cursor) = (Instant::now(), None);
            while let batch = node.damage.after(cursor, BATCH_ENTRIES)
                && let Some(last) = batch.last()
            {
                cursor = Some(last.index);
                mend_batch(&node, batch).await?;
            }
            if !node.damage.is_empty() {
                time::sleep(RETRY_PAUSE + started.elapsed().min(RETRY_PAUSE * 8) * 4).await;
            }
        }
    }
}

async fn mend_batch(node: &Arc<Node>, mut batch: Vec<Live>) -> Result<(), StorageError> {
    let shared = node.clone();
    let still_needed = move |store: &Store| {
        for Live { index, positions } in &mut batch {
            let found = store.journal.read_parts_uncached(*index, positions)?;
            let found: Vec<_> = found.into_iter().map(Found::here).collect();
            let lacking = live_but_absent(store, *index, positions, &found)?;
            let noted = mem::replace(positions, lacking).into_iter();
            shared.damage.clear(*index, noted.filter(|it| positions.binary_search(it).is_err()));
        }
        batch.retain(|entry| !entry.positions.is_empty());
        Ok(batch)
    };
    let mut gathering = Gathering::new(node, None, node.store.blocking(still_needed).await?);
    let (mut records, mut bytes) = (Vec::new(), 0);
    while let Some(gathered) = gathering.next().await {
        node.damage.clear(gathered.index, gathered.dead.iter().copied());
        if gathered.unsure.is_empty() {
            node.damage.mark_lost(gathered.index, &gathered.missing);
        }
        bytes += gathered.found.values().map(Bytes::len).sum::<usize>();
        records.extend(gathered.record());
        if bytes >= RESTORE_BYTES {
            restore(node, mem::take(&mut records)).await?;
            bytes = 0;
        }
    }
    restore(node, records).await
}

async fn restore(node: &Node, records: Vec<holdfast_journal::Record>) -> Result<(), StorageError> {
    let Some((first, last)) = records.first().zip(records.last()) else { return Ok(()) };
    let copies = records.clone();
    match node.store.blocking(|store| Ok(store.journal.restore_parts(copies)?)).await {
        Err(error) if error.is_disk_full() => return Ok(()),
        Err(StorageError::Journal(Error::HistoryAway { .. })) => return Ok(()),
        result => result?,
    }
    let count = records.iter().map(|record| record.parts.lengths().count()).sum();
    tracing::warn!(
        "restored {count} damaged messages from peers, in entries {} to {}",
        first.index,
        last.index
    );
    node.damage.count_repairs(count);
    for record in &records {
        node.damage.clear(record.index, record.parts.lengths().map(|(position, _)| position));
    }
    Ok(())
}
