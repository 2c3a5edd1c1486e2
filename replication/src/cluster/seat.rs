//! Follows this node's own place in the membership. A removed node hears nothing more from Raft,
//! so it learns of its removal from its peers' reports.

use std::{sync::Arc, time::Duration};

use crate::{
    Config, Stop, StorageError,
    node::Node,
    raft::{Roster, roster_index},
    store::identity::Identity,
};

const INTERVAL: Duration = Duration::from_millis(500);

#[derive(PartialEq, Eq)]
pub enum Fate {
    Member,
    /// A newer seat waits for this node, which must apply for it under a new id.
    Reapply,
    Removed,
}

pub fn fate(config: &Config, identity: &Identity, committed: &Roster) -> Fate {
    // An id is in every committed membership from its admission until its removal.
    if roster_index(committed) <= Some(identity.admitted_at) {
        return Fate::Member;
    }
    let seated = committed.get_node(&identity.raft_id).is_some();
    let own_addresses = [Some(&config.peer_address), config.founders.get(&config.name)];
    let mut others = committed.nodes().filter(|(id, seat)| {
        **id != identity.raft_id
            && seat.name == config.name
            && own_addresses.contains(&Some(&seat.address))
    });
    let is_learner = |id: &u64| committed.membership().learner_ids().any(|learner| learner == *id);
    match seated {
        _ if others.any(|(id, _)| !seated || is_learner(id)) => Fate::Reapply,
        true => Fate::Member,
        false => Fate::Removed,
    }
}

/// The newest committed membership that this node or any peer has seen.
fn newest(node: &Node) -> Arc<Roster> {
    let reported = node.peers().into_iter().filter_map(|link| link.recent()?.roster.clone());
    let reported = reported.filter_map(|roster| roster.try_into().ok().map(Arc::new));
    let own = node.committed_roster();
    reported
        .filter(|roster| roster_index(roster) > roster_index(&own))
        .max_by_key(|roster| roster_index(roster))
        .unwrap_or(own)
}

pub async fn follow(node: Arc<Node>) -> Result<(), StorageError> {
    loop {
        tokio::time::sleep(INTERVAL).await;
        let (roster, identity) = (newest(&node), node.store.identity.get());
        let fate = fate(&node.config, &identity, &roster);
        if fate == Fate::Removed {
            // Not recorded, so that the node finds out if it has been added again by its next start.
            node.store.stopper.stop(Stop::Removed(format!(
                "{} was removed from the cluster or replaced; to bring it back, run `holdfast \
                cluster member add` and start it again",
                identity.name
            )));
            return Ok(());
        }
        if roster_index(&roster) > roster_index(&identity.roster) {
            let record = move |identity: &mut Identity| {
                if roster_index(&roster) > roster_index(&identity.roster) {
                    identity.roster = roster;
                }
            };
            node.store.blocking(|store| store.identity.update(record)).await?;
        }
        if fate == Fate::Reapply && node.raft.get().is_some() && node.raft_id() == identity.raft_id
        {
            node.store.stopper.stop(Stop::Restart("this node has been given a new seat".into()));
        }
    }
}
