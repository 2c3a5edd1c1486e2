//! The generated protocol and storage types, and their translation to and from Raft's.

use bytes::Bytes;
use holdfast_journal::{Parts, PartsError};
use openraft::raft::{
    AppendEntriesRequest, StreamAppendError, StreamAppendResult, VoteRequest, VoteResponse,
};

pub use self::generated::*;
use crate::{Live, raft, raft::Types, store::entry};

mod generated {
    tonic::include_proto!("holdfast.peer.v1");
}

/// Bytes from a peer or a file that do not say what they should.
#[derive(Debug, thiserror::Error)]
pub enum Malformed {
    #[error("it has no valid {0}")]
    Field(&'static str),
    #[error(transparent)]
    Parts(#[from] PartsError),
    #[error(transparent)]
    Encoding(#[from] prost::DecodeError),
}

impl From<Malformed> for tonic::Status {
    fn from(error: Malformed) -> Self {
        Self::data_loss(format!("a message from a peer is malformed: {error}"))
    }
}

/// Decodes parts and checks every one, so that damage in transit or in a peer's memory stops here.
pub fn verified(encoded: Bytes) -> Result<Parts, Malformed> {
    let parts = Parts::decode(encoded)?;
    parts.verify()?;
    Ok(parts)
}

/// The parts that match their checksums, by position.
pub fn unpack(parts: &Parts) -> impl Iterator<Item = (u32, Bytes)> {
    parts.lengths().filter_map(|(position, _)| Some((position, parts.get(position).ok()??)))
}

pub fn required_vote(vote: Option<Vote>) -> Result<raft::Vote, Malformed> {
    vote.map(Into::into).ok_or(Malformed::Field("vote"))
}

impl From<raft::Vote> for Vote {
    fn from(raft::Vote { leader_id, committed }: raft::Vote) -> Self {
        Self { term: leader_id.term, leader: leader_id.node_id, committed }
    }
}

impl From<Vote> for raft::Vote {
    fn from(Vote { term, leader, committed }: Vote) -> Self {
        Self { leader_id: raft::LeaderId { term, node_id: leader }, committed }
    }
}

impl From<raft::LogId> for LogId {
    fn from(raft::LogId { leader_id, index }: raft::LogId) -> Self {
        Self { term: leader_id.term, leader: leader_id.node_id, index }
    }
}

impl From<LogId> for raft::LogId {
    fn from(LogId { term, leader, index }: LogId) -> Self {
        Self::new(raft::LeaderId { term, node_id: leader }, index)
    }
}

impl From<raft::Seat> for Seat {
    fn from(raft::Seat { name, address, vacant }: raft::Seat) -> Self {
        Self { name, address, vacant }
    }
}

impl From<Seat> for raft::Seat {
    fn from(Seat { name, address, vacant }: Seat) -> Self {
        Self { name, address, vacant }
    }
}

impl From<&raft::Membership> for Membership {
    fn from(membership: &raft::Membership) -> Self {
        let sets = membership.get_joint_config().iter();
        Self {
            voters: sets.map(|set| Voters { ids: set.iter().copied().collect() }).collect(),
            seats: membership.nodes().map(|(id, seat)| (*id, seat.clone().into())).collect(),
        }
    }
}

impl TryFrom<Membership> for raft::Membership {
    type Error = Malformed;

    fn try_from(Membership { voters, seats }: Membership) -> Result<Self, Malformed> {
        let sets = voters.into_iter().map(|set| set.ids.into_iter().collect()).collect();
        let seats: std::collections::BTreeMap<u64, raft::Seat> =
            seats.into_iter().map(|(id, seat)| (id, seat.into())).collect();
        Self::new(sets, seats).map_err(|_| Malformed::Field("membership"))
    }
}

impl From<&raft::Roster> for Roster {
    fn from(roster: &raft::Roster) -> Self {
        Self {
            log_id: roster.log_id().map(Into::into),
            membership: roster.log_id().map(|_| roster.membership().into()),
        }
    }
}

impl TryFrom<Roster> for raft::Roster {
    type Error = Malformed;

    fn try_from(Roster { log_id, membership }: Roster) -> Result<Self, Malformed> {
        let membership = membership.map(TryInto::try_into).transpose()?;
        Ok(Self::new(log_id.map(Into::into), membership.unwrap_or_default()))
    }
}

impl From<Live> for Address {
    fn from(Live { index, positions }: Live) -> Self {
        Self { index, positions }
    }
}

impl From<Address> for Live {
    fn from(Address { index, positions }: Address) -> Self {
        Self { index, positions }
    }
}

impl From<AppendEntriesRequest<Types>> for Entries {
    fn from(request: AppendEntriesRequest<Types>) -> Self {
        let records = request.entries.into_iter().map(entry::to_record);
        Self {
            vote: Some(request.vote.into()),
            previous: request.prev_log_id.map(Into::into),
            committed: request.leader_commit.map(Into::into),
            entries: records
                .map(|record| Entry {
                    index: record.index,
                    label: Bytes::copy_from_slice(&record.label),
                    parts: record.parts.encoded().clone(),
                })
                .collect(),
        }
    }
}

impl TryFrom<Entries> for AppendEntriesRequest<Types> {
    type Error = Malformed;

    fn try_from(request: Entries) -> Result<Self, Malformed> {
        let first = request.previous.map_or(0, |previous| previous.index.saturating_add(1));
        let entries = request.entries.into_iter().zip(first..).map(|(sent, index)| {
            if sent.index != index {
                return Err(Malformed::Field("index"));
            }
            let label = sent.label[..].try_into().map_err(|_| Malformed::Field("label"))?;
            entry::from_record(holdfast_journal::Record {
                index,
                label,
                parts: verified(sent.parts)?,
            })
        });
        Ok(Self {
            vote: required_vote(request.vote)?,
            prev_log_id: request.previous.map(Into::into),
            leader_commit: request.committed.map(Into::into),
            entries: entries.collect::<Result<_, _>>()?,
        })
    }
}

impl From<StreamAppendResult<Types>> for Appended {
    fn from(result: StreamAppendResult<Types>) -> Self {
        let mut appended = Self::default();
        match result {
            Ok(matched) => appended.matched = matched.map(Into::into),
            Err(StreamAppendError::Conflict(at)) => appended.conflict = Some(at.into()),
            Err(StreamAppendError::HigherVote(vote)) => appended.higher_vote = Some(vote.into()),
        }
        appended
    }
}

impl From<Appended> for StreamAppendResult<Types> {
    fn from(appended: Appended) -> Self {
        match (appended.higher_vote, appended.conflict) {
            (Some(vote), _) => Err(StreamAppendError::HigherVote(vote.into())),
            (None, Some(at)) => Err(StreamAppendError::Conflict(at.into())),
            (None, None) => Ok(appended.matched.map(Into::into)),
        }
    }
}

impl From<VoteRequest<Types>> for Candidacy {
    fn from(request: VoteRequest<Types>) -> Self {
        Self {
            vote: Some(request.vote.into()),
            last: request.last_log_id.map(Into::into),
            handed_over: request.leadership_transfer,
        }
    }
}

impl TryFrom<Candidacy> for VoteRequest<Types> {
    type Error = Malformed;

    fn try_from(candidacy: Candidacy) -> Result<Self, Malformed> {
        Ok(Self {
            vote: required_vote(candidacy.vote)?,
            last_log_id: candidacy.last.map(Into::into),
            leadership_transfer: candidacy.handed_over,
        })
    }
}

impl From<VoteResponse<Types>> for Ballot {
    fn from(response: VoteResponse<Types>) -> Self {
        Self {
            vote: Some(response.vote.into()),
            last: response.last_log_id.map(Into::into),
            granted: response.vote_granted,
        }
    }
}

impl TryFrom<Ballot> for VoteResponse<Types> {
    type Error = Malformed;

    fn try_from(ballot: Ballot) -> Result<Self, Malformed> {
        Ok(Self::new(required_vote(ballot.vote)?, ballot.last.map(Into::into), ballot.granted))
    }
}
