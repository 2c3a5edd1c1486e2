//! Takes an operator's request to the leader, from any node, and tries until it has an answer.

use std::time::Duration;

use tokio::time::{self, Instant};

use super::{failover, membership};
use crate::{
    node::Node,
    peer::link::{self, Lane},
    wire::{self, Change, Outcome, change::Kind, outcome},
};

const DEADLINE: Duration = Duration::from_secs(8);
const RETRY_PAUSE: Duration = Duration::from_millis(25);

/// Why a change to the cluster was not confirmed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum AdminError {
    /// Nothing happened, and asking again will not help.
    #[error("{0}")]
    Refused(String),
    /// Nothing happened; a later attempt may succeed.
    #[error("{0}")]
    Unavailable(String),
    /// It may have happened. Asking again is safe.
    #[error("{0}")]
    OutcomeUnknown(String),
}

/// When done, the committed membership.
pub type Verdict = Result<Option<wire::Roster>, AdminError>;

pub fn outcome(verdict: Verdict) -> Outcome {
    let (kind, reason, roster) = match verdict {
        Ok(roster) => (outcome::Kind::Done, String::new(), roster),
        Err(AdminError::Refused(reason)) => (outcome::Kind::Refused, reason, None),
        Err(AdminError::Unavailable(reason)) => (outcome::Kind::NotNow, reason, None),
        Err(AdminError::OutcomeUnknown(reason)) => (outcome::Kind::Unknown, reason, None),
    };
    Outcome { kind: kind.into(), reason, roster }
}

pub fn result(outcome: Outcome) -> Verdict {
    match outcome.kind() {
        outcome::Kind::Done => Ok(outcome.roster),
        outcome::Kind::Refused => Err(AdminError::Refused(outcome.reason)),
        outcome::Kind::NotNow => Err(AdminError::Unavailable(outcome.reason)),
        outcome::Kind::Unknown => Err(AdminError::OutcomeUnknown(outcome.reason)),
    }
}

pub async fn request(node: &Node, kind: Kind, repeated: bool) -> Verdict {
    let deadline = Instant::now() + DEADLINE;
    let mut change = Change { kind: Some(kind), repeated };
    loop {
        let reason = match attempt(node, change.clone()).await {
            Err(AdminError::Unavailable(reason)) => reason,
            Err(AdminError::OutcomeUnknown(reason)) => {
                change.repeated = true;
                reason
            }
            settled => return settled,
        };
        if Instant::now() >= deadline {
            return Err(match change.repeated {
                true => AdminError::OutcomeUnknown(reason),
                false => AdminError::Unavailable(reason),
            });
        }
        time::sleep(RETRY_PAUSE).await;
    }
}

async fn attempt(node: &Node, change: Change) -> Verdict {
    let no_leader = || AdminError::Unavailable("there is no leader: a majority must be up".into());
    let leader = failover::leader(node).ok_or_else(no_leader)?.leader_id.node_id;
    if leader == node.raft_id() {
        return membership::carry_out(node, change).await;
    }
    let link = node.link(leader).ok_or_else(no_leader)?;
    let call = async { link::within(DEADLINE, link.client(Lane::Bulk)?.administer(change)).await };
    result(call.await.map_err(|status| {
        AdminError::OutcomeUnknown(format!(
            "{} did not answer: {}",
            link.name,
            link::cause(&status)
        ))
    })?)
}
