//! Mends damaged log entries from peers.
//!
//! An index alone does not name an entry, since a peer may hold another leader's there. So a copy
//! is taken only under the right log id. If the entry's own label is gone, its id follows from:
//!
//! - the entries on both sides having one leader, the vote counting as the side after the last;
//! - a peer that has the next entry too, since logs that share an entry share all before it;
//! - a peer whose entry is from the next one's leader, which wrote only one at that index;
//! - for the last entry, a peer that has the entry before the damage, and there one from a leader no
//!   older than the vote. That leader had every entry that this node helped to commit.

use std::{collections::BTreeMap, mem, ops::Range, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::future::join_all;
use holdfast_journal::{Label, Record};
use openraft::EntryPayload;
use tokio::sync::mpsc;

use super::{damage::name_runs, source};
use crate::{
    AdminError, Stop, StorageError,
    node::Node,
    peer::link::{self, Lane, Link},
    raft::{Entry, LeaderId, LogId},
    store::{Store, entry, log::MendRequest},
    wire::{self, EntryCopy, EntryQuery},
};

const TIMEOUT: Duration = Duration::from_secs(5);
const RESTORE_BYTES: usize = 16 << 20;
const ATTEMPTS_BESIDE_RAFT: usize = 3;
const RETRY_PAUSE: Duration = Duration::from_millis(200);

/// What is left after an attempt.
#[derive(Default)]
pub struct Unmended {
    pub runs: Vec<Range<u64>>,
    /// Some peer did not answer, and may have them.
    pub unsure: bool,
}

/// What this node knows around a run of damage.
struct Surroundings {
    truncations: u64,
    /// The ids that are still readable, from the entry before the run to the one after it.
    known: BTreeMap<u64, LogId>,
    last: Option<u64>,
    voted_for: LeaderId,
}

impl Surroundings {
    fn read(store: &Store, run: &Range<u64>) -> Result<Self, StorageError> {
        let truncations = *store.truncations.lock();
        let last = store.journal.bounds().last;
        let mut known = BTreeMap::new();
        for index in (run.start.saturating_sub(1)..=run.end).filter(|index| Some(*index) <= last) {
            known.extend(store.log_id_at(index)?.map(|log_id| (index, log_id)));
        }
        let voted_for =
            store.identity.vote().map_or(LeaderId { term: 0, node_id: 0 }, |vote| vote.leader_id);
        Ok(Self { truncations, known, last, voted_for })
    }

    fn before(&self, index: u64) -> Option<LogId> {
        self.known.range(..index).next_back().map(|(_, log_id)| *log_id)
    }

    /// The entry that a peer's log must share for its copy to count.
    fn witness(&self, index: u64) -> Option<LogId> {
        let is_last = Some(index) == self.last;
        if is_last { self.before(index) } else { self.known.get(&(index + 1)).copied() }
    }

    fn identify(&self, index: u64, copies: &[EntryCopy]) -> Option<LogId> {
        let (is_last, witness) = (Some(index) == self.last, self.witness(index));
        let after = if is_last { Some(self.voted_for) } else { witness.map(|next| next.leader_id) };
        let enclosed =
            self.before(index).map(|before| before.leader_id).filter(|it| Some(*it) == after);
        let vouched = copies.iter().find_map(|copy| {
            let log_id = entry::log_id(index, &label(&copy.label)?);
            let shares = |witness: LogId| {
                label(&copy.witness_label)
                    .is_some_and(|it| entry::log_id(witness.index, &it) == witness)
            };
            let proven = match is_last {
                true => witness.is_none_or(shares) && log_id.leader_id >= self.voted_for,
                false => {
                    witness.is_some_and(|next| shares(next) || next.leader_id == log_id.leader_id)
                }
            };
            proven.then_some(log_id)
        });
        self.known
            .get(&index)
            .copied()
            .or(enclosed.map(|leader| LogId::new(leader, index)))
            .or(vouched)
    }
}

fn label(bytes: &Bytes) -> Option<Label> {
    bytes[..].try_into().ok()
}

/// The union of the copies of one entry, and whether that is all of it.
fn merge(log_id: LogId, copies: &[EntryCopy]) -> (Record, bool) {
    let mut record_label = entry::unknown_proposal_label(log_id);
    let (mut union, mut expected) = (BTreeMap::new(), None);
    for copy in copies {
        let own = label(&copy.label).filter(|label| entry::log_id(log_id.index, label) == log_id);
        let (Some(label), Ok(parts)) = (own, wire::verified(copy.parts.clone())) else { continue };
        if copy.accounted_for && copy.damaged.is_empty() {
            return (Record { index: log_id.index, label, parts }, true);
        }
        record_label = label;
        union.extend(wire::unpack(&parts));
        expected = expected.or(copy.accounted_for.then_some(&copy.damaged));
    }
    let whole = expected.is_some_and(|damaged| damaged.iter().all(|it| union.contains_key(it)));
    (Record { index: log_id.index, label: record_label, parts: union.into_iter().collect() }, whole)
}

/// Tries each run once. `giving_up` keeps whatever is left of an entry that nobody has whole.
pub async fn mend(
    node: &Node,
    runs: &[Range<u64>],
    giving_up: bool,
) -> Result<Unmended, StorageError> {
    let (mut peers, mut left) = (node.peers(), Unmended::default());
    for run in runs.iter().rev().cloned() {
        let range = run.clone();
        let mut around =
            node.store.blocking(move |store| Surroundings::read(store, &range)).await?;
        let (mut records, mut bytes) = (Vec::new(), 0);
        // Backwards, so that each entry is the witness for the one before it.
        for index in run.rev() {
            let query = EntryQuery { index, witness: around.witness(index).map(|it| it.index) };
            let mut copies =
                vec![node.store.blocking(move |store| source::entry(store, query)).await?];
            left.unsure |= !fetch(&mut peers, query, &mut copies).await;
            let log_id = around.identify(index, &copies[1..]);
            around.known.extend(log_id.map(|log_id| (index, log_id)));
            let record = match log_id.map(|log_id| merge(log_id, &copies)) {
                Some((record, true)) => Some(record),
                remains if giving_up && !left.unsure => {
                    replace(node, &mut around, index, remains.map(|(record, _)| record)).await?
                }
                _ => {
                    match left.runs.last_mut() {
                        Some(run) if run.start == index + 1 => run.start = index,
                        _ => left.runs.push(index..index + 1),
                    }
                    None
                }
            };
            bytes += record.as_ref().map_or(0, |record| 64 + record.parts.encoded().len());
            records.extend(record);
            if bytes >= RESTORE_BYTES {
                restore(node, around.truncations, mem::take(&mut records)).await?;
                bytes = 0;
            }
        }
        restore(node, around.truncations, records).await?;
    }
    left.runs.reverse();
    Ok(left)
}

/// Adds the peers' copies, drops the peers that fail, and says whether all answered.
async fn fetch(peers: &mut Vec<Arc<Link>>, query: EntryQuery, copies: &mut Vec<EntryCopy>) -> bool {
    let ask = async |link: &Arc<Link>| {
        link::within(TIMEOUT, link.client(Lane::Bulk)?.fetch_entry(query)).await
    };
    let asked = peers.len();
    let mut answers = join_all(peers.iter().map(ask)).await.into_iter();
    peers.retain(|_| answers.next().and_then(Result::ok).map(|copy| copies.push(copy)).is_some());
    peers.len() == asked
}

/// The stand-in for an entry that is given up. One at the end with no known id is cut off instead.
async fn replace(
    node: &Node,
    around: &mut Surroundings,
    index: u64,
    remains: Option<Record>,
) -> Result<Option<Record>, StorageError> {
    tracing::error!("giving up what is damaged of log entry {index}");
    let log_id = match around.known.get(&index) {
        Some(log_id) => *log_id,
        None if Some(index) == around.last && index > 0 => {
            around.last = Some(index - 1);
            around.truncations += 1;
            return node
                .store
                .blocking(move |store| store.truncate_after(Some(index - 1)))
                .await
                .map(|()| None);
        }
        // No peer has an entry under this id, or `identify` would have taken it. One may have
        // another under the id of the leader before.
        None => {
            LogId::new(around.witness(index).map_or(around.voted_for, |next| next.leader_id), index)
        }
    };
    around.known.insert(index, log_id);
    if index == 0 || remains.as_ref().is_some_and(|record| entry::is_membership(&record.label)) {
        let payload = EntryPayload::Membership(node.roster().membership().clone());
        return Ok(Some(entry::to_record(Entry { log_id, payload })));
    }
    Ok(remains.or_else(|| Some(merge(log_id, &[]).0)))
}

async fn restore(
    node: &Node,
    truncations: u64,
    mut records: Vec<Record>,
) -> Result<(), StorageError> {
    let Some((last, first)) = records.first().zip(records.last()) else { return Ok(()) };
    tracing::warn!(
        "restoring {} damaged log entries, between {} and {}",
        records.len(),
        first.index,
        last.index
    );
    node.damage.count_repairs(records.len());
    records.reverse();
    let write = move |store: &Store| match store.truncations.lock() {
        now if *now == truncations => Ok(store.journal.restore(records)?),
        _ => Ok(()),
    };
    node.store.blocking(write).await
}

/// Gives up the entries that keep this node from starting, if there are any.
pub async fn give_up(node: &Node) -> Result<(), AdminError> {
    let mut findings = node.damage.findings.lock().await;
    if node.damage.lost_entries().is_empty() {
        return Ok(());
    }
    let left = mend(node, &findings.damaged, true).await;
    findings.damaged = left.map_err(|error| AdminError::OutcomeUnknown(error.to_string()))?.runs;
    node.damage.set_lost_entries(Vec::new());
    match findings.damaged.is_empty() {
        true => Ok(()),
        false => Err(AdminError::Unavailable(
            "a member that may have a good copy does not answer".into(),
        )),
    }
}

/// Mends entries that Raft finds damaged as it runs. If it cannot, the node restarts, to use the
/// remedies that only work before Raft does.
pub async fn serve_raft(
    node: Arc<Node>,
    mut requests: mpsc::Receiver<MendRequest>,
) -> Result<(), StorageError> {
    while let Some((index, done)) = requests.recv().await {
        let mut runs = vec![node.store.blocking(move |store| run_around(store, index)).await?];
        for _ in 0..ATTEMPTS_BESIDE_RAFT {
            runs = mend(&node, &runs, false).await?.runs;
            if runs.is_empty() {
                break;
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
        if runs.iter().any(|run| run.contains(&index)) {
            node.store
                .stopper
                .stop(Stop::Restart(format!("log entries {} are damaged", name_runs(&runs))));
        } else {
            _ = done.send(());
        }
    }
    Ok(())
}

fn run_around(store: &Store, index: u64) -> Result<Range<u64>, StorageError> {
    let bounds = store.journal.bounds();
    let is_damaged = |index: u64| {
        let held = bounds.first.is_some_and(|first| first <= index) && Some(index) <= bounds.synced;
        Ok::<_, StorageError>(held && store.journal.read_uncached(index)?.here().is_none())
    };
    let mut run = index..index;
    while is_damaged(run.end)? {
        run.end += 1;
    }
    while run.start > 0 && is_damaged(run.start - 1)? {
        run.start -= 1;
    }
    Ok(run)
}
