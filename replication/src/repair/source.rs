//! Serves this node's parts, entries and liveness to peers that lack them. Only bytes that match
//! their checksums leave.

use std::{collections::VecDeque, sync::Arc};

use bytes::Bytes;
use futures::{Stream, TryStreamExt, stream};
use holdfast_journal::{Label, Parts};
use tonic::Status;

use crate::{
    StorageError,
    node::Node,
    store::Store,
    wire::{Address, Addresses, EntryCopy, EntryQuery, LiveQuery, PartsCopy},
};

/// One trip to the disk stops at the entry that passes this size.
const READ_BYTES: usize = 1 << 20;
const MAX_LIVE_ENTRIES: u32 = 1024;

pub fn parts(
    node: Arc<Node>,
    wanted: Vec<Address>,
) -> impl Stream<Item = Result<PartsCopy, Status>> {
    let batches = stream::try_unfold((node, VecDeque::from(wanted)), async |(node, mut wanted)| {
        if wanted.is_empty() {
            return Ok::<_, Status>(None);
        }
        let store = node.store.clone();
        let read = move |_: &Store| {
            let (mut copies, mut bytes) = (Vec::new(), 0);
            while bytes < READ_BYTES
                && let Some(address) = wanted.pop_front()
            {
                let copy = copy(&node, address)?;
                bytes += copy.parts.len();
                copies.push(Ok(copy));
            }
            Ok((stream::iter(copies), (node, wanted)))
        };
        Ok(Some(store.blocking(read).await?))
    });
    batches.try_flatten()
}

fn copy(node: &Node, Address { index, mut positions }: Address) -> Result<PartsCopy, StorageError> {
    let store = &node.store;
    positions.sort_unstable();
    positions.dedup();
    // An entry that is not known to be committed may be a dead leader's.
    let committed = store.committed() >= Some(index);
    let found =
        if committed { store.journal.read_parts_uncached(index, &positions)? } else { Vec::new() };
    let (mut here, mut lacking) = (Vec::new(), Vec::new());
    for (position, part) in positions.into_iter().zip(found) {
        match part.here() {
            Some(part) => here.push((position, part)),
            None => lacking.push(position),
        }
    }
    let undecided = !committed || !lacking.is_empty() && store.state.applied_index() < Some(index);
    let mut dead = Vec::new();
    if !undecided && !lacking.is_empty() {
        dead = store.state.dead_among(index, &lacking)?;
        lacking.retain(|position| dead.binary_search(position).is_err());
        node.damage.note(index, &lacking);
    }
    Ok(PartsCopy { index, parts: Parts::from_iter(here).encoded().clone(), dead, undecided })
}

/// Blocks.
pub fn entry(
    store: &Store,
    EntryQuery { index, witness }: EntryQuery,
) -> Result<EntryCopy, StorageError> {
    let encode = |label: Label| Bytes::copy_from_slice(&label);
    let mut copy = EntryCopy::default();
    if let Some(witness) = witness {
        let stored = store.salvage(witness)?.map(|salvaged| salvaged.record.label);
        let purged = store.journal.bounds().purged.filter(|purged| purged.index == witness);
        copy.witness_label =
            stored.or(purged.map(|purged| purged.label)).map(encode).unwrap_or_default();
    }
    if let Some(salvaged) = store.salvage(index)? {
        copy.label = encode(salvaged.record.label);
        copy.parts = salvaged.record.parts.encoded().clone();
        copy.accounted_for = salvaged.whole && salvaged.damaged.is_some();
        copy.damaged = salvaged.damaged.unwrap_or_default();
    }
    Ok(copy)
}

pub async fn live(
    store: &Arc<Store>,
    LiveQuery { start, end, limit }: LiveQuery,
) -> Result<Addresses, Status> {
    if limit > MAX_LIVE_ENTRIES {
        return Err(Status::invalid_argument("too many entries were asked for"));
    }
    let (as_of, live) =
        store.blocking(move |store| store.state.live(start..end, limit as usize)).await?;
    if as_of < end.checked_sub(1) {
        return Err(Status::unavailable("it has not applied that far"));
    }
    Ok(Addresses { entries: live.into_iter().map(Into::into).collect() })
}
