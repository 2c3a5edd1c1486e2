//! The state machine as openraft sees it. Nothing is applied before this node's journal has synced
//! it, so the state on disk can never be ahead of the log.

use std::{io, mem, sync::Arc};

use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use openraft::{
    EntryPayload, RaftSnapshotBuilder, SnapshotMeta,
    storage::{EntryResponder, RaftStateMachine},
    type_config::alias::SnapshotMetaOf,
};
use prost::Message;

use super::{StorageError, Store, entry, staged, state::Mark};
use crate::{
    Committed, Position,
    raft::{Entry, LogId, Marker, Roster, Types},
    wire,
};

/// One call to the machine stops at the entry that passes this size.
const BATCH_BYTES: usize = 4 << 20;

pub struct Applier {
    store: Arc<Store>,
    /// Every mark repeats the roster, so it is encoded only when it changes.
    encoded_roster: Option<(Arc<Roster>, Bytes)>,
}

impl Applier {
    pub fn new(store: Arc<Store>) -> Self {
        Self { store, encoded_roster: None }
    }

    async fn apply_batch(
        &mut self,
        batch: Vec<EntryResponder<Types>>,
        bytes: usize,
    ) -> io::Result<()> {
        let (entries, responders): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
        let cluster_id = self.store.identity.get().cluster_id;
        let mut mark = self.store.state.applied();
        let committed: Vec<_> =
            entries.into_iter().map(|entry| self.advance(&mut mark, cluster_id, entry)).collect();
        let Some(last) = mark.filter(|_| !committed.is_empty()) else { return Ok(()) };
        // Raft applies only what it has appended; its storage suite does not.
        if self.store.journal.bounds().last >= Some(last.log_id.index) {
            self.store.journal.synced(last.log_id.index).await.map_err(StorageError::from)?;
        }
        self.store.blocking(move |store| store.state.apply(&committed, last, bytes as u64)).await?;
        responders.into_iter().flatten().for_each(|responder| responder.send(()));
        Ok(())
    }

    /// Moves the mark past one entry.
    fn advance(&mut self, mark: &mut Option<Mark>, cluster_id: u64, entry: Entry) -> Committed {
        let log_id = entry.log_id;
        let (mut time_ms, mut roster) =
            mark.take().map_or_else(Default::default, |mark| (mark.time_ms, mark.roster));
        let mut parts = None;
        match entry.payload {
            EntryPayload::Blank => {}
            EntryPayload::Membership(new) => roster = Arc::new(Roster::new(Some(log_id), new)),
            EntryPayload::Normal(proposal) => {
                // A new leader may stamp an entry before it has seen the time on the one before.
                time_ms = time_ms.max(proposal.time_ms);
                parts = Some(proposal.parts);
            }
        }
        let stored = wire::Mark {
            cluster_id,
            log_id: Some(log_id.into()),
            time_ms,
            roster: self.encode(&roster),
        };
        *mark = Some(Mark { cluster_id, log_id, time_ms, roster });
        Committed {
            position: Position { index: log_id.index, mark: stored.encode_to_vec().into() },
            time_ms: if parts.is_some() { time_ms } else { 0 },
            parts,
        }
    }

    fn encode(&mut self, roster: &Arc<Roster>) -> Bytes {
        self.encoded_roster.take_if(|(encoded, _)| !Arc::ptr_eq(encoded, roster));
        let encode = || (roster.clone(), wire::Roster::from(&**roster).encode_to_vec().into());
        self.encoded_roster.get_or_insert_with(encode).1.clone()
    }
}

pub fn marker(mark: Option<Mark>) -> Marker {
    let meta = mark.map(|mark| SnapshotMeta {
        last_log_id: Some(mark.log_id),
        last_membership: Roster::clone(&mark.roster),
    });
    Marker { meta: meta.unwrap_or_default(), snapshot: () }
}

impl RaftStateMachine<Types> for Applier {
    type SnapshotData = ();
    type SnapshotBuilder = Flush;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, Roster)> {
        let meta = marker(self.store.state.applied()).meta;
        Ok((meta.last_log_id, meta.last_membership))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while let Some(next) = entries.try_next().await? {
            bytes += entry::bytes(&next.0);
            batch.push(next);
            if bytes >= BATCH_BYTES {
                self.apply_batch(mem::take(&mut batch), mem::take(&mut bytes)).await?;
            }
        }
        self.apply_batch(batch, bytes).await
    }

    async fn get_snapshot_builder(&mut self) -> Flush {
        Flush { store: self.store.clone(), applied: self.store.state.applied() }
    }

    async fn install_snapshot(&mut self, _: &SnapshotMetaOf<Types>, (): ()) -> io::Result<()> {
        self.store.when_there_is_room(staged::install).await
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Marker>> {
        Ok(self.store.state.flushed().map(|flushed| marker(Some(flushed))))
    }
}

/// Building a snapshot is flushing the state, which is what lets the log before it be purged.
pub struct Flush {
    store: Arc<Store>,
    applied: Option<Mark>,
}

impl RaftSnapshotBuilder<Types> for Flush {
    type SnapshotData = ();

    async fn build_snapshot(&mut self) -> io::Result<Marker> {
        let applied = self.applied.clone();
        self.store.blocking(move |store| store.state.flush(applied)).await?;
        Ok(marker(self.applied.clone()))
    }
}
