//! Raft entries as journal records. The label holds what is not a part:
//!
//! ```text
//! kind u64 | term u64 | leader's Raft id u64 | cluster time in ms u64        (little-endian)
//! ```
//!
//! A new layout takes a new kind, which older versions refuse.

use holdfast_journal::{Label, PartsBuilder, Record};
use openraft::EntryPayload;
use prost::Message;

use crate::{
    raft::{Entry, LeaderId, LogId, Proposal},
    wire::{self, Malformed},
};

/// On records that hold only parts fetched by address.
pub const NO_LABEL: Label = [0; 32];

const BLANK: u64 = 1;
const PROPOSAL: u64 = 2;
const MEMBERSHIP: u64 = 3;

fn label(kind: u64, log_id: LogId, time_ms: u64) -> Label {
    let fields = [kind, log_id.leader_id.term, log_id.leader_id.node_id, time_ms];
    let mut label = Label::default();
    label.copy_from_slice(fields.map(u64::to_le_bytes).as_flattened());
    label
}

fn fields(label: &Label) -> [u64; 4] {
    std::array::from_fn(|at| u64::from_le_bytes(label.as_chunks().0[at]))
}

/// A label that gives only the log id, as the purge point needs.
pub fn bare_label(log_id: LogId) -> Label {
    label(BLANK, log_id, 0)
}

/// The label of a proposal of which nothing else is known.
pub fn unknown_proposal_label(log_id: LogId) -> Label {
    label(PROPOSAL, log_id, 0)
}

pub fn log_id(index: u64, label: &Label) -> LogId {
    let [_, term, node_id, _] = fields(label);
    LogId::new(LeaderId { term, node_id }, index)
}

pub fn time_ms(label: &Label) -> u64 {
    fields(label)[3]
}

pub fn is_membership(label: &Label) -> bool {
    fields(label)[0] == MEMBERSHIP
}

pub fn to_record(Entry { log_id, payload }: Entry) -> Record {
    let mut own = PartsBuilder::default();
    let (kind, time_ms, parts) = match payload {
        EntryPayload::Blank => (BLANK, 0, own.finish()),
        EntryPayload::Normal(Proposal { time_ms, parts }) => (PROPOSAL, time_ms, parts),
        EntryPayload::Membership(membership) => {
            own.push(0, &wire::Membership::from(&membership).encode_to_vec());
            (MEMBERSHIP, 0, own.finish())
        }
    };
    Record { index: log_id.index, label: label(kind, log_id, time_ms), parts }
}

pub fn from_record(Record { index, label, parts }: Record) -> Result<Entry, Malformed> {
    let payload = match fields(&label) {
        [BLANK, ..] => EntryPayload::Blank,
        [PROPOSAL, .., time_ms] => EntryPayload::Normal(Proposal { time_ms, parts }),
        [MEMBERSHIP, ..] => {
            let encoded = parts.get(0)?.ok_or(Malformed::Field("membership"))?;
            EntryPayload::Membership(wire::Membership::decode(encoded)?.try_into()?)
        }
        _ => return Err(Malformed::Field("kind of entry")),
    };
    Ok(Entry { log_id: log_id(index, &label), payload })
}

/// Roughly what an entry takes in memory, on the wire and on disk.
pub fn bytes(entry: &Entry) -> usize {
    const OVERHEAD: usize = 64;
    match &entry.payload {
        EntryPayload::Normal(proposal) => OVERHEAD + proposal.parts.encoded().len(),
        _ => OVERHEAD,
    }
}
