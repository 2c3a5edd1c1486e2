//! Fetches a checkpoint, and then the parts that are live in it and that this node lacks.
//!
//! The node that is behind does the asking, so the source pins nothing: a part that it has
//! reclaimed meanwhile is dead, and is skipped. Progress is on disk, and survives a broken
//! connection, a change of leader and a restart.

use std::{
    fs::File,
    io::Write,
    mem,
    path::{Component, Path},
    sync::Arc,
    time::Duration,
};

use holdfast_journal::{Record, Staging};
use tonic::Status;

use super::{gather::Gathering, offers};
use crate::{
    MachineError, StorageError,
    node::Node,
    peer::link::{self, Lane, Link},
    raft::{Raft, Vote},
    store::{Store, apply::marker, at, staged, state::Mark, sync_path},
    wire::{Checkpoint, CheckpointQuery, FileQuery, Malformed, Plan, plan::Step},
};

/// Making a checkpoint includes reading it through.
const OFFER_TIMEOUT: Duration = Duration::from_secs(120);
const CHUNK_TIMEOUT: Duration = Duration::from_secs(20);
const PAGE_ENTRIES: usize = 256;
const WRITE_BYTES: usize = 4 << 20;
const STARVED_PATIENCE: Duration = Duration::from_secs(5);
const FAILURE_PAUSE: Duration = Duration::from_millis(500);

/// Catches up at a leader's word, and returns this node's vote.
pub async fn follow(
    node: &Arc<Node>,
    raft: Raft,
    vote: Vote,
    at_least: u64,
) -> Result<Vote, Status> {
    let turn = node.catching_up.clone().lock_owned().await;
    let shared = node.clone();
    // In a task of its own, so that a leader that hangs up cannot stop an install halfway.
    let task = node.tasks.spawn(node.closing.clone().run_until_cancelled_owned(async move {
        let (node, _turn) = (shared, turn);
        let result = install_until(&node, &raft, vote, at_least).await;
        if let Err(status) = &result {
            tracing::warn!(
                "the catch-up was interrupted, and will resume: {}",
                link::cause(status)
            );
            tokio::time::sleep(FAILURE_PAUSE).await;
        }
        result
    }));
    task.await.ok().flatten().unwrap_or_else(|| Err(Status::unavailable("it is stopping")))
}

async fn install_until(
    node: &Node,
    raft: &Raft,
    vote: Vote,
    at_least: u64,
) -> Result<Vote, Status> {
    let stopped = |_| Status::unavailable("Raft has stopped");
    while node.store.identity.vote() <= Some(vote)
        && node.store.state.applied_index() < Some(at_least)
    {
        let leader = node.link(vote.leader_id.node_id);
        let leader =
            leader.ok_or_else(|| Status::unavailable("the leader's address is not known yet"))?;
        let mark = stage(node, &leader, at_least).await?;
        let index = mark.log_id.index;
        if raft.install_full_snapshot(vote, marker(Some(mark))).await.map_err(stopped)?.vote > vote
        {
            break;
        }
        // Raft installs nothing if it has committed as much meanwhile, and applies that instead.
        raft.wait(None)
            .applied_index_at_least(Some(index), "catch-up")
            .await
            .map_err(|it| Status::unavailable(it.to_string()))?;
        node.store.blocking(staged::discard).await?;
        node.damage.want_scrub(false);
        tracing::info!("caught up to entry {index}");
    }
    Ok(node.store.identity.vote().unwrap_or(vote))
}

/// Makes a catch-up ready to install. One that was begun earlier is finished first, even if it
/// falls short of `at_least`: the next then has that much less to fetch.
pub async fn stage(node: &Node, source: &Link, at_least: u64) -> Result<Mark, Status> {
    let (mut plan, mark) = match node.store.blocking(staged::resume).await? {
        Some((plan, mark)) if plan.step() != Step::Files => (plan, mark),
        begun => fetch_checkpoint(node, source, at_least, begun.map(|(plan, _)| plan)).await?,
    };
    if plan.step() == Step::Parts {
        fetch_parts(node, source, &plan, mark.log_id.index).await?;
        node.store.blocking(move |store| staged::advance(store, &mut plan, Step::Install)).await?;
    }
    Ok(mark)
}

fn check_room(node: &Node) -> Result<(), Status> {
    if !node.disk.has_room_to_catch_up(&node.config) {
        return Err(Status::resource_exhausted("this node's disk is full"));
    }
    Ok(())
}

/// Gives up an unfinished catch-up that has run out of room. Reclaim cannot shrink it, so it would
/// hold the disk even after all that it fetched had died.
pub async fn release_when_starved(node: Arc<Node>) -> Result<(), StorageError> {
    let mut was_starved = false;
    loop {
        tokio::time::sleep(STARVED_PATIENCE).await;
        let starved = node.disk.hears_no_acks();
        if mem::replace(&mut was_starved, starved) && starved {
            let _turn = node.catching_up.lock().await;
            let release = |store: &Store| match staged::resume(store)? {
                Some((plan, _)) if plan.step() != Step::Install => staged::discard(store),
                _ => Ok(()),
            };
            node.store.blocking(release).await?;
        }
    }
}

/// A staged checkpoint that turns out to be damaged is fetched again.
fn discard_if_damaged<T>(
    store: &Store,
    result: Result<T, MachineError>,
) -> Result<T, StorageError> {
    if let Err(MachineError::Damaged(_)) = result {
        staged::discard(store)?;
    }
    Ok(result?)
}

async fn fetch_checkpoint(
    node: &Node,
    source: &Link,
    at_least: u64,
    begun: Option<Plan>,
) -> Result<(Plan, Mark), Status> {
    check_room(node)?;
    let mut client = source.client(Lane::Bulk)?;
    let query = CheckpointQuery {
        at_least,
        resume_id: begun.as_ref().map_or(0, |plan| plan.checkpoint_id),
    };
    let Checkpoint { id, mark: encoded, file_bytes } =
        link::within(OFFER_TIMEOUT, client.offer_checkpoint(query)).await?;
    let mark = Mark::decode(encoded.clone())?;
    let log_id = mark.log_id;
    if !node.store.blocking(move |store| staged::fits(store, log_id)).await? {
        return Err(Status::unavailable(format!(
            "{}'s checkpoint does not fit this log",
            source.name
        )));
    }
    tracing::info!("catching up from {}'s checkpoint at entry {}", source.name, log_id.index);
    let folder = staged::checkpoint_folder(&node.store);
    let prepare = move |store: &Store| {
        let resumed = begun.filter(|plan| plan.checkpoint_id == id);
        let plan = resumed.map_or_else(|| staged::begin(store, id, encoded), Ok)?;
        let folder = staged::checkpoint_folder(store);
        Ok((plan, offers::sizes(&folder).map_err(at(&folder))?))
    };
    let (mut plan, held) = node.store.blocking(prepare).await?;
    for (name, size) in file_bytes {
        if !Path::new(&name).components().eq([Component::Normal(name.as_ref())]) {
            return Err(Malformed::Field("file name").into());
        }
        let mut offset = held.get(&name).copied().unwrap_or(0);
        loop {
            check_room(node)?;
            let query = FileQuery { checkpoint_id: id, name: name.clone(), offset };
            let chunk = link::within(CHUNK_TIMEOUT, client.fetch_file(query)).await?;
            if crc32fast::hash(&chunk.content) != chunk.checksum
                || chunk.content.is_empty() && offset < size
            {
                return Err(Malformed::Field("chunk").into());
            }
            offset += chunk.content.len() as u64;
            let path = folder.join(&name);
            node.store.blocking(move |_| append(&path, &chunk.content).map_err(at(&path))).await?;
            if offset >= size {
                break;
            }
        }
    }
    let finish = move |store: &Store| {
        sync_path(&folder)?;
        discard_if_damaged(store, store.state.machine.scrub(Some(&folder)))?;
        staged::advance(store, &mut plan, Step::Parts).map(|()| plan)
    };
    Ok((node.store.blocking(finish).await?, mark))
}

fn append(path: &Path, content: &[u8]) -> std::io::Result<()> {
    let mut file = File::options().create(true).append(true).open(path)?;
    file.write_all(content)?;
    file.sync_data()
}

async fn fetch_parts(node: &Node, source: &Link, plan: &Plan, last: u64) -> Result<(), Status> {
    let open = |store: &Store| {
        let view = discard_if_damaged(
            store,
            store.state.machine.inspect(&staged::checkpoint_folder(store)),
        )?;
        Ok((view, store.journal.staging()?))
    };
    let (view, mut staging) = node.store.blocking(open).await?;
    let mut next = staging.through().max(plan.keep_through).map_or(0, |held| held + 1);
    let (mut records, mut bytes) = (Vec::new(), 0);
    while next <= last {
        let view = view.clone();
        let page = match node
            .store
            .blocking(move |_| Ok(view.live(next..last + 1, PAGE_ENTRIES)))
            .await?
        {
            Ok(page) => page,
            Err(error) => {
                drop(staging);
                return Ok(node
                    .store
                    .blocking(|store| discard_if_damaged(store, Err(error)))
                    .await?);
            }
        };
        next = page.last().map_or(last, |entry| entry.index) + 1;
        let mut gathering = Gathering::new(node, Some(source.id), page);
        while let Some(gathered) = gathering.next().await {
            // What a peer is sure that it lacks is left to the scrub, so that one lost message
            // cannot keep this node out for ever.
            if !gathered.missing.is_empty() && gathered.unsure.len() == gathering.peer_count() {
                write(node, staging, records, true).await?;
                return Err(Status::unavailable(format!(
                    "no peer can send entry {}",
                    gathered.index
                )));
            }
            let Some(record) = gathered.record() else { continue };
            bytes += record.parts.encoded().len();
            records.push(record);
            if bytes >= WRITE_BYTES {
                check_room(node)?;
                staging = write(node, staging, mem::take(&mut records), false).await?;
                bytes = 0;
            }
        }
    }
    write(node, staging, records, true).await?;
    Ok(())
}

async fn write(
    node: &Node,
    mut staging: Staging,
    records: Vec<Record>,
    sync: bool,
) -> Result<Staging, StorageError> {
    let write = move |_: &Store| {
        records.into_iter().try_for_each(|record| staging.append(record))?;
        if sync {
            staging.sync()?;
        }
        Ok(staging)
    };
    node.store.blocking(write).await
}
