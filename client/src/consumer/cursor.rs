//! How far the application has got in a temporary subscription. The cluster forgets that during a
//! long outage, so the client keeps it too.

use std::collections::BTreeSet;

use crate::{Envelope, limits};

pub(super) struct Cursor {
    partitions: Vec<Partition>,
}

#[derive(Default)]
struct Partition {
    /// One more than the highest offset received.
    next: u64,
    /// The highest log index received. It tells a repeat from a new topic of the same name. A
    /// scheduled or transactional message has a lower index than those before it.
    newest_index: u64,
    unacked: BTreeSet<u64>,
}

/// What the application has had to do with a message before.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Past {
    Unseen,
    Unacked,
    /// Acked, or in a shared subscription perhaps given to another consumer.
    Passed,
}

impl Cursor {
    pub fn new(offsets: &[u64]) -> Self {
        Self {
            partitions: offsets
                .iter()
                .map(|&next| Partition { next, ..Default::default() })
                .collect(),
        }
    }

    /// The lowest unacked offset in each partition.
    pub fn offsets(&self) -> Vec<u64> {
        self.partitions
            .iter()
            .map(|each| each.unacked.first().copied().unwrap_or(each.next))
            .collect()
    }

    pub fn receive(&mut self, envelope: &Envelope) -> Past {
        let (offset, index) = (envelope.offset(), envelope.id().index);
        let partition = self.partition(envelope.partition());
        if offset < partition.next && index <= partition.newest_index {
            return if partition.unacked.contains(&offset) { Past::Unacked } else { Past::Passed };
        }
        if offset < partition.next {
            partition.unacked.clear();
        }
        (partition.next, partition.newest_index) =
            (offset.saturating_add(1), index.max(partition.newest_index));
        partition.unacked.insert(offset);
        Past::Unseen
    }

    pub fn ack(&mut self, envelope: &Envelope) {
        self.partition(envelope.partition()).unacked.remove(&envelope.offset());
    }

    fn partition(&mut self, number: u32) -> &mut Partition {
        let number = u64::from(number).min(limits::PARTITIONS) as usize;
        if number >= self.partitions.len() {
            self.partitions.resize_with(number + 1, Partition::default);
        }
        &mut self.partitions[number]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Kind, MessageId, proto};

    #[test]
    fn a_message_that_entered_late_does_not_make_repeats_look_new() {
        let [prompt, late] = [(0, 90), (1, 50)].map(|(offset, index)| {
            let id = Some(MessageId { index, position: 0 });
            Envelope::new(proto::Envelope { id, offset, ..Default::default() }, Kind::Topic)
        });
        let mut cursor = Cursor::new(&[0]);
        cursor.receive(&prompt);
        cursor.receive(&late);
        assert_eq!(cursor.receive(&prompt), Past::Unacked);
    }
}
