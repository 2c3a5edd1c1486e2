//! Which chunks a recovery needs. They come before their message in the log, so this takes a
//! reading of its own.

use std::collections::BTreeSet;

use holdfast_client::proto::MessageId;

use super::Found;

/// The chunks of the selected large messages that are whole.
#[derive(Default)]
pub struct Bodies {
    needed: BTreeSet<(u64, u32)>,
    /// The selected large messages that lack a chunk.
    pub broken: Vec<MessageId>,
}

fn key(id: &MessageId) -> (u64, u32) {
    (id.index, id.position)
}

fn chunks(found: &Found) -> &[MessageId] {
    found.envelope.message.as_ref().and_then(|it| it.large()).map_or(&[], |large| &large.chunks)
}

impl Bodies {
    pub fn survey(found: impl Iterator<Item = Found>) -> Self {
        let (mut bodies, mut present) = (Self::default(), BTreeSet::new());
        for found in found {
            let id = found.envelope.id.unwrap_or_default();
            if found.is_chunk {
                present.insert(key(&id));
            } else if chunks(&found).iter().all(|chunk| present.contains(&key(chunk))) {
                bodies.needed.extend(chunks(&found).iter().map(key));
            } else {
                bodies.broken.push(id);
            }
        }
        bodies
    }

    pub fn admits(&self, found: &Found) -> bool {
        let own = found.envelope.id.filter(|_| found.is_chunk);
        own.iter().chain(chunks(found)).all(|chunk| self.needed.contains(&key(chunk)))
    }
}
