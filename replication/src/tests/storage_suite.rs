//! openraft's own tests of a log store and state machine.

use std::{io, sync::Arc};

use futures::Stream;
use openraft::{
    RaftSnapshotBuilder, Snapshot,
    storage::{EntryResponder, RaftStateMachine},
    testing::log::{StoreBuilder, Suite},
    type_config::alias::{SnapshotMetaOf, SnapshotOf},
};
use tempfile::TempDir;

use super::{cluster::Cluster, machine::Machine};
use crate::{
    raft::{LogId, Roster, Types},
    start,
    store::{
        Store,
        apply::{Applier, Flush},
        log::Log,
        staged,
    },
};

/// The suite passes a snapshot straight from one machine to another. This stands in for the network:
/// the snapshot's data is the source, from which the checkpoint is staged.
struct Local<T>(T, Arc<Store>);

type LocalSnapshot = SnapshotOf<Types, Arc<Store>>;

impl RaftSnapshotBuilder<Types> for Local<Flush> {
    type SnapshotData = Arc<Store>;

    async fn build_snapshot(&mut self) -> io::Result<LocalSnapshot> {
        Ok(Snapshot { meta: self.0.build_snapshot().await?.meta, snapshot: self.1.clone() })
    }
}

impl RaftStateMachine<Types> for Local<Applier> {
    type SnapshotData = Arc<Store>;
    type SnapshotBuilder = Local<Flush>;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, Roster)> {
        self.0.applied_state().await
    }

    async fn apply<S>(&mut self, entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        self.0.apply(entries).await
    }

    async fn get_snapshot_builder(&mut self) -> Local<Flush> {
        Local(self.0.get_snapshot_builder().await, self.1.clone())
    }

    async fn install_snapshot(
        &mut self,
        meta: &SnapshotMetaOf<Types>,
        source: Arc<Store>,
    ) -> io::Result<()> {
        let position = source.state.with(|machine| Ok(machine.view()?.position()))?;
        staged::begin(&self.1, 1, position.unwrap().mark)?;
        source.state.with(|machine| machine.checkpoint(&staged::checkpoint_folder(&self.1)))?;
        self.0.install_snapshot(meta, ()).await
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<LocalSnapshot>> {
        let marker = self.0.get_current_snapshot().await?;
        Ok(marker.map(|marker| Snapshot { meta: marker.meta, snapshot: self.1.clone() }))
    }
}

struct Builder;

impl StoreBuilder<Types, Log, Local<Applier>, TempDir> for Builder {
    async fn build(&self) -> Result<(TempDir, Log, Local<Applier>), openraft::StorageError<Types>> {
        let (folder, mut config) =
            (TempDir::new().unwrap(), Cluster::prepare(1).nodes[0].config.clone());
        config.data_dir = folder.path().into();
        let store = Arc::new(start::open_store(&config, Arc::new(Machine::default())).unwrap().0);
        let log = Log::new(store.clone(), tokio::sync::mpsc::channel(1).0);
        Ok((folder, log, Local(Applier::new(store.clone()), store)))
    }
}

#[tokio::test]
async fn the_store_passes_the_openraft_suite() {
    Suite::test_all(Builder).await.unwrap();
}
