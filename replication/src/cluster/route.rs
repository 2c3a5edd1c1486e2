//! Carries submissions to the leader, which stamps each with the time and appends it.
//!
//! A route is one unbroken way there. Whenever a submission may have been lost the route is closed
//! and another opened under a new epoch, which tells the submitter to send again.

use std::{convert::Infallible, pin::pin, sync::Arc, time::Duration};

use futures::{Stream, StreamExt, future, stream::FuturesUnordered};
use holdfast_journal::Parts;
use openraft::impls::ProgressResponder;
use parking_lot::Mutex;
use tokio::{
    sync::{mpsc, watch},
    time,
};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{Status, Streaming};

use super::failover;
use crate::{
    node::Node,
    peer::link::Lane,
    raft::{LeaderId, Proposal, Raft, Vote},
    wire::{self, Submission},
};

const LONGEST_POLL: Duration = Duration::from_millis(100);
const RETRY_PAUSE: Duration = Duration::from_millis(20);
/// A follower may hear of a new leader before that leader has heard from a majority.
const READY_TIMEOUT: Duration = Duration::from_secs(1);

/// Where submissions go.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Route {
    /// Rises whenever a submission may have been lost.
    pub epoch: u64,
    /// `None` while this node cannot submit.
    pub leader: Option<String>,
    /// The leader is this node.
    pub leading: bool,
    /// The term of the last leader reached.
    pub term: u64,
}

/// The time in which this node leads and a majority answers it.
#[derive(Clone)]
struct Tenure {
    leader_id: LeaderId,
    ended: CancellationToken,
}

#[derive(Default)]
pub struct Router {
    route: watch::Sender<Route>,
    /// Unbounded, because the submitter bounds what it has in flight in one epoch.
    queue: Mutex<Option<mpsc::UnboundedSender<Parts>>>,
    tenure: watch::Sender<Option<Tenure>>,
}

impl Router {
    pub fn submit(&self, parts: Parts) {
        if let Some(queue) = &*self.queue.lock() {
            // If the route has just broken, the epoch is about to rise.
            _ = queue.send(parts);
        }
    }

    pub fn watch(&self) -> watch::Receiver<Route> {
        self.route.subscribe()
    }

    pub fn current(&self) -> Route {
        self.route.borrow().clone()
    }

    fn open(&self, queue: mpsc::UnboundedSender<Parts>, leader: &str, vote: Vote, leading: bool) {
        *self.queue.lock() = Some(queue);
        let (leader, term) = (Some(leader.to_owned()), vote.leader_id.term);
        self.route.send_modify(|route| {
            if route.term != term {
                tracing::info!("{} leads in term {term}", leader.as_deref().unwrap_or_default());
            }
            *route = Route { epoch: route.epoch + 1, leader, leading, term };
        });
    }

    pub fn close(&self) {
        if let Some(tenure) = self.tenure.send_replace(None) {
            tenure.ended.cancel();
        }
        if self.queue.lock().take().is_some() {
            self.route.send_modify(|route| {
                *route = Route { epoch: route.epoch + 1, term: route.term, ..Route::default() };
            });
        }
    }
}

/// The leader to submit to, if this node is in a state to submit.
fn destination(node: &Node) -> Option<Vote> {
    let vote = failover::leader(node)?;
    let own = vote.leader_id.node_id == node.raft_id();
    let hears_results = own || !node.disk.is_aside() && node.catching_up.try_lock().is_ok();
    (hears_results && node.clock.lock().is_settled()).then_some(vote)
}

/// Waits until the destination is not `current`. Most of what decides it follows soon after a vote,
/// so it is polled quickly then, and slowly otherwise.
async fn change_from(node: &Node, current: Option<Vote>) -> Option<Vote> {
    let mut votes = node.store.identity.votes();
    let mut poll = Duration::ZERO;
    loop {
        let destination = destination(node);
        if destination != current {
            return destination;
        }
        poll = LONGEST_POLL.min(poll + poll / 4 + Duration::from_millis(1));
        if time::timeout(poll, votes.changed()).await.is_ok() {
            poll = Duration::ZERO;
        }
    }
}

pub async fn run(node: Arc<Node>, raft: Raft) -> Result<(), Infallible> {
    loop {
        let Some(vote) = change_from(&node, None).await else { continue };
        let carry = async {
            if vote.leader_id.node_id == node.raft_id() {
                lead(&node, &raft, vote).await;
            } else if forward(&node, vote).await.is_err() {
                node.contact.connection_broke();
            }
            node.router.close();
            time::sleep(RETRY_PAUSE).await;
        };
        tokio::select! {
            () = carry => {}
            _ = change_from(&node, Some(vote)) => node.router.close(),
        }
    }
}

async fn lead(node: &Node, raft: &Raft, vote: Vote) {
    let tenure = Tenure { leader_id: vote.leader_id, ended: node.closing.child_token() };
    let (queue, submissions) = mpsc::unbounded_channel();
    node.router.tenure.send_replace(Some(tenure.clone()));
    node.router.open(queue, &node.config.name, vote, true);
    write(node, raft, &tenure, UnboundedReceiverStream::new(submissions)).await;
}

async fn forward(node: &Node, vote: Vote) -> Result<(), Status> {
    let Some(link) = node.link(vote.leader_id.node_id) else { return Ok(()) };
    let (queue, submissions) = mpsc::unbounded_channel();
    let submissions = UnboundedReceiverStream::new(submissions)
        .map(|parts: Parts| Submission { parts: parts.encoded().clone() });
    let mut end = link.client(Lane::Forward)?.forward(submissions).await?.into_inner();
    node.router.open(queue, &link.name, vote, false);
    end.message().await.map(drop)
}

/// Takes a follower's submissions. The returned future writes them until one may have been lost.
pub async fn accept(
    node: &Arc<Node>,
    raft: &Raft,
    submissions: Streaming<Submission>,
) -> Result<impl Future<Output = ()> + use<>, Status> {
    let mut tenures = node.router.tenure.subscribe();
    let ready = async { tenures.wait_for(Option::is_some).await.ok()?.clone() };
    let tenure = time::timeout(READY_TIMEOUT, ready).await.ok().flatten();
    let tenure = tenure.ok_or_else(|| Status::unavailable("it does not lead"))?;
    let submissions = submissions.scan((), |(), submission| {
        future::ready(submission.ok().and_then(|submission| wire::verified(submission.parts).ok()))
    });
    let (node, raft) = (node.clone(), raft.clone());
    Ok(async move { write(&node, &raft, &tenure, submissions).await })
}

/// Appends submissions in order, until Raft refuses one or they or the tenure end.
async fn write(node: &Node, raft: &Raft, tenure: &Tenure, submissions: impl Stream<Item = Parts>) {
    let mut submissions = pin!(submissions.take_until(tenure.ended.cancelled()));
    let mut outcomes = FuturesUnordered::new();
    loop {
        tokio::select! {
            biased;
            Some(outcome) = outcomes.next() => {
                if !matches!(outcome, Ok(Ok(_))) {
                    return;
                }
            }
            parts = submissions.next() => {
                let Some(parts) = parts else { return };
                let (responder, outcome) = ProgressResponder::complete_only();
                let write = raft.write(Proposal { time_ms: node.now_ms(), parts });
                if write.with_leader(tenure.leader_id).responder(responder).await.is_err() {
                    return;
                }
                outcomes.push(outcome);
            }
        }
    }
}
