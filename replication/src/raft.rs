//! openraft's types and settings as Holdfast uses them.

use std::{
    fmt,
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use holdfast_journal::Parts;
use openraft::{SnapshotPolicy, type_config::alias};

use crate::store::apply::Applier;

openraft::declare_raft_types!(pub Types: D = Proposal, R = (), Node = Seat);

pub type Raft = openraft::Raft<Types, Applier>;
pub type Entry = alias::EntryOf<Types>;
pub type LeaderId = alias::LeaderIdOf<Types>;
pub type LogId = alias::LogIdOf<Types>;
pub type Vote = alias::VoteOf<Types>;
pub type Membership = openraft::Membership<u64, Seat>;
/// A membership and the entry that made it.
pub type Roster = alias::StoredMembershipOf<Types>;
/// To openraft a snapshot is only a position. The data moves in `repair::catch_up`.
pub type Marker = alias::SnapshotOf<Types, ()>;

/// A submission, stamped by the leader.
#[derive(Debug, Clone)]
pub struct Proposal {
    pub time_ms: u64,
    pub parts: Parts,
}

impl fmt::Display for Proposal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.parts.encoded().len().fmt(formatter)
    }
}

/// A member's place in the cluster. A name has two while a newcomer replaces its old self.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Seat {
    pub name: String,
    pub address: String,
    /// Admitted by an operator, and not yet claimed by a node.
    pub vacant: bool,
}

/// An id that no other cluster, folder or checkpoint has. Never 0, which means none.
pub fn fresh_id() -> u64 {
    RandomState::new().hash_one(std::time::SystemTime::now()).max(1)
}

/// The index of the entry that made a roster.
pub fn roster_index(roster: &Roster) -> Option<u64> {
    roster.log_id().map(|log_id| log_id.index)
}

/// Whether the chosen voters are a majority, of both sets during a joint change.
pub fn is_quorum(roster: &Roster, chosen: impl Fn(u64) -> bool) -> bool {
    let sets = roster.get_joint_config();
    !sets.is_empty()
        && sets.iter().all(|set| set.iter().filter(|id| chosen(**id)).count() * 2 > set.len())
}

pub fn settings() -> Arc<openraft::Config> {
    let settings = openraft::Config {
        // `cluster::failover` sends heartbeats and calls elections. That leaves these three to
        // bound only how long a call may take and how long a leader writes without an answer, so
        // they can allow for a slow disk without slowing failover.
        enable_tick: false,
        heartbeat_interval: 400,
        election_timeout_min: 2500,
        election_timeout_max: 2501,
        enable_pre_vote: Some(true),
        // Without it a leader that can send but not receive would hold elections off for ever.
        quorum_loss_probe_interval: Some(5002),
        // A leader that resumed its term could reuse a log id that it had sent but not synced.
        enable_leader_restore: Some(false),
        // A follower may cut damage at the very end of its log as a torn write. This only lets the
        // leader send it again; a node that knows it has lost entries takes a new id.
        allow_log_reversion: Some(true),
        // `upkeep::purge` decides both.
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u64::MAX,
        max_payload_entries: 4096,
        // A full channel would block the core, and with it heartbeats, behind a slow apply.
        state_machine_channel_size: Some(65_536),
        backoff: "10ms 20ms ...250ms".into(),
        ..openraft::Config::default()
    };
    Arc::new(settings.validate().expect("the constants above are consistent"))
}
