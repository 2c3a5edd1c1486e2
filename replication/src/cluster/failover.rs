//! Sends heartbeats, decides when the leader is gone, and hands leadership over.
//!
//! A dead process closes its connections, so a follower that sees one close and cannot reach the
//! leader afresh campaigns at once. A frozen or cut-off leader is found by its silence. Either way
//! a campaign starts with a pre-vote, which only nodes that have lost the leader too will grant.
//!
//! Silence is counted in ticks and not measured, so a node that was itself paused or starved of CPU
//! does not blame the leader. No read relies on a lease: none of this timing affects safety.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicI32, Ordering::Relaxed},
    },
    time::Duration,
};

use openraft::{Instant, async_runtime::WatchReceiver, errors::Fatal, raft::TransferLeaderRequest};
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{self, MissedTickBehavior},
};
use tonic::Code;

use crate::{
    node::Node,
    peer::link::Link,
    raft::{Raft, Types, Vote, is_quorum},
    wire::{Report, report::Role},
};

/// The time between heartbeats.
const TICK: Duration = Duration::from_millis(100);
const TICKS_TO_CAMPAIGN: i32 = 7;
/// Fewer, so that the first to campaign finds the others willing.
const TICKS_TO_GRANT: i32 = 5;
const LONGEST_CAMPAIGN_PAUSE_MS: u64 = 400;
/// A leader that no majority has answered for this long takes no more submissions.
const ISOLATION: Duration = Duration::from_millis(1500);
/// Well above the slowest sync of a busy disk.
const STALL: Duration = Duration::from_secs(2);
const HAND_OVER_TIMEOUT: Duration = Duration::from_secs(2);

/// This node's contact with the leader.
pub struct Contact {
    silent_ticks: AtomicI32,
    /// The leader is taken to be gone, as it is until one has been heard.
    lost: AtomicBool,
    broken: Notify,
    /// The leadership that this node has begun to hand over, which cannot be taken back.
    ceded: Mutex<Option<Vote>>,
    leaving: AtomicBool,
}

impl Default for Contact {
    fn default() -> Self {
        let (silent_ticks, broken, ceded, leaving) = Default::default();
        Self { silent_ticks, lost: AtomicBool::new(true), broken, ceded, leaving }
    }
}

impl Contact {
    /// Says that a connection with the leader has failed.
    pub fn connection_broke(&self) {
        self.broken.notify_one();
    }

    fn renew(&self) {
        self.silent_ticks.store(0, Relaxed);
        self.lost.store(false, Relaxed);
    }
}

/// Notes a call from a leader, and says whether that leader is still current.
pub fn heard(node: &Node, vote: Vote) -> bool {
    let current = Some(vote) >= node.store.identity.vote();
    if current {
        node.contact.renew();
    }
    current
}

/// The vote of the leader that is fit to take submissions, as far as this node can tell.
pub fn leader(node: &Node) -> Option<Vote> {
    let raft = node.raft.get()?;
    let vote = node.store.identity.vote().filter(|vote| vote.committed)?;
    let own_id = node.raft_id();
    if vote.leader_id.node_id != own_id {
        return (!node.contact.lost.load(Relaxed)).then_some(vote);
    }
    let acked = raft.data_metrics().borrow_watched().last_quorum_acked;
    let backed = acked.is_some_and(|at| at.into_inner().elapsed() < ISOLATION)
        || is_quorum(&node.roster(), |id| id == own_id);
    (backed && node.is_leader() && *node.contact.ceded.lock() != Some(vote)).then_some(vote)
}

/// If this node has lost the leader, lets Raft vote for another and returns true.
pub async fn release_leader(node: &Node, raft: &Raft) -> bool {
    if node.is_leader() {
        // Raft refuses by itself while a majority answers.
        return true;
    }
    if !node.contact.lost.load(Relaxed) && node.contact.silent_ticks.load(Relaxed) < TICKS_TO_GRANT
    {
        return false;
    }
    let Some(vote) = node.store.identity.vote() else { return true };
    // A hand-over to nobody is the one way to end Raft's own, much longer, lease.
    raft.handle_transfer_leader(TransferLeaderRequest::new(vote, 0, None)).await.is_ok()
}

pub async fn run(node: Arc<Node>, raft: Raft) -> Result<(), Fatal<Types>> {
    loop {
        campaign(&node, &raft).await?;
        keep_watch(&node, &raft).await?;
        node.contact.lost.store(true, Relaxed);
    }
}

/// Asks for pre-votes until an election starts or a leader is heard.
async fn campaign(node: &Node, raft: &Raft) -> Result<(), Fatal<Types>> {
    let mut votes = node.store.identity.votes();
    let mut pause_ms = 10;
    while node.contact.lost.load(Relaxed) {
        let fit = !is_unfit(node) && !node.contact.leaving.load(Relaxed);
        if fit && release_leader(node, raft).await {
            raft.trigger().elect(true).await?;
        }
        let pause = Duration::from_millis(fastrand::u64(pause_ms / 2..=pause_ms));
        if time::timeout(pause, votes.changed()).await.is_ok() {
            node.contact.renew();
        }
        pause_ms = LONGEST_CAMPAIGN_PAUSE_MS.min(pause_ms * 2);
    }
    Ok(())
}

/// Leads or follows, and returns when there is no leader.
async fn keep_watch(node: &Node, raft: &Raft) -> Result<(), Fatal<Types>> {
    let Contact { silent_ticks, broken, .. } = &node.contact;
    let mut votes = node.store.identity.votes();
    let mut ticks = time::interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            _ = ticks.tick() => {}
            _ = votes.changed() => {
                node.contact.renew();
                continue;
            }
            () = broken.notified() => match leader_has_died(node).await {
                true => return Ok(()),
                false => continue,
            },
        }
        if node.is_leader() {
            node.contact.renew();
            raft.trigger().heartbeat().await?;
            if is_unfit(node) && leader(node).is_some() {
                give_way(node, raft).await?;
            }
        } else if node.store.identity.is_saving_vote() {
            // The candidate must save a vote too before it can be heard, perhaps as slowly.
            _ = silent_ticks
                .fetch_update(Relaxed, Relaxed, |ticks| Some((ticks - 1).clamp(-50, 0)));
        } else if silent_ticks.fetch_add(1, Relaxed) + 1 >= TICKS_TO_CAMPAIGN {
            return Ok(());
        }
    }
}

async fn leader_has_died(node: &Node) -> bool {
    let followed = leader(node).filter(|_| !node.is_leader());
    let Some(link) = followed.and_then(|vote| node.link(vote.leader_id.node_id)) else {
        return false;
    };
    let mut answer = link.probe(TICK).await;
    // The first call may only have found that its own connection was reset as well.
    if answer.as_ref().is_err_and(|status| status.code() != Code::DeadlineExceeded) {
        answer = link.probe(TICK).await;
    }
    !answer.is_ok_and(|report| report.role() == Role::Leader) && leader(node) == followed
}

fn is_unfit(node: &Node) -> bool {
    node.disk.is_aside() || node.store.journal.stalled_for() > STALL
}

pub fn can_lead(report: &Report) -> bool {
    report.holdup.is_empty() && !report.disk_stalled && (report.serving || !report.disk_full)
}

/// The voter that could take over soonest.
pub fn successor(node: &Node, raft: &Raft) -> Option<Arc<Link>> {
    let progress = raft.data_metrics().borrow_watched().replication.clone()?;
    let voters: Vec<_> = node.roster().voter_ids().collect();
    let mut peers = node.peers();
    peers.retain(|link| {
        voters.contains(&link.id) && link.answering().is_some_and(|report| can_lead(&report))
    });
    peers.into_iter().max_by_key(|link| progress.get(&link.id).copied().flatten())
}

async fn give_way(node: &Node, raft: &Raft) -> Result<(), Fatal<Types>> {
    let Some(successor) = successor(node, raft) else { return Ok(()) };
    tracing::warn!(
        "this node's disk is stalled or full, so it hands leadership to {}",
        successor.name
    );
    hand_over(node, raft, successor.id).await
}

/// Returns when another node leads, or that has taken too long. The others then elect one anyway,
/// because heartbeats have stopped.
pub async fn hand_over(node: &Node, raft: &Raft, to: u64) -> Result<(), Fatal<Types>> {
    let mut votes = node.store.identity.votes();
    let own = *votes.borrow();
    *node.contact.ceded.lock() = own;
    raft.trigger().transfer_leader(to).await?;
    let succeeded = votes.wait_for(|vote| *vote != own && vote.is_some_and(|vote| vote.committed));
    _ = time::timeout(HAND_OVER_TIMEOUT, succeeded).await;
    Ok(())
}

/// Gives up leadership, and the wish for it, before a planned stop.
pub async fn leave(node: &Node, raft: &Raft) -> Result<(), Fatal<Types>> {
    node.contact.leaving.store(true, Relaxed);
    if !node.is_leader() {
        return Ok(());
    }
    super::probe::round(node).await;
    match successor(node, raft) {
        Some(successor) => hand_over(node, raft, successor.id).await,
        None => Ok(()),
    }
}
