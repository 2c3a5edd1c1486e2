//! Accepting a batch: each message goes into its destination and that destination's journal, or
//! into neither.

use bytes::Bytes;
use holdfast_client::{
    proto::{Code, Exception, Failure, MessageId, Receipts, exception::Reason},
    units::format_size,
};

use crate::{
    Machine,
    format::{DuplicateKeys, Send, timer::Subject},
    machine::{Outcome, answer},
    placing::{Batch, Copies},
    runs::Place,
    store::Result,
};

/// What a destination can still take.
struct Room {
    destination: u64,
    messages: u64,
    bytes: u64,
}

impl Machine {
    pub(crate) fn send(
        &mut self,
        mut send: Send,
        parts: &dyn Fn(u32) -> Option<Bytes>,
    ) -> Outcome<Receipts> {
        if let Some(replay) = send.replay.take() {
            return self.replay_step(send, replay, parts);
        }
        let numbering = send.numbering;
        if let Some(numbering) = &numbering
            && let Some(first) = self.take_turn(numbering)?
        {
            return Ok(first);
        }
        let refused = |refusal| Receipts { refusal: Some(refusal), ..Receipts::default() };
        let receipts = answer(self.accept(send, Copies::default(), parts))?.unwrap_or_else(refused);
        if let Some(numbering) = numbering {
            self.receipts.insert_new([numbering.producer, numbering.sequence], receipts.clone());
        }
        Ok(receipts)
    }

    pub(crate) fn accept(
        &mut self,
        mut send: Send,
        copies: Copies,
        parts: &dyn Fn(u32) -> Option<Bytes>,
    ) -> Outcome<Receipts> {
        if let Some(refusal) = send.refusal.take() {
            return Err(refusal.into());
        }
        let id = self.find_or_create(&send.destination, send.kind())?;
        let destination = self.catalog.get(id);
        if destination.is_journal() {
            let cause = format!(
                "{} is the journal of {:?}, and cannot be sent to",
                destination.title(),
                destination.journal_of
            );
            return Err(Failure::new(Code::Conflict, cause).into());
        }
        let first_acceptance = destination.accepted + 1;
        let journal = self.catalog.rules(id).journal.as_ref();
        let journal = journal
            .map(|name| self.catalog.id_of(name).expect("a journal exists while journaling is on"));

        let mut receipts = Receipts {
            first_id: Some(MessageId { index: self.index(), position: send.first_position }),
            timestamp_ms: self.cluster.now_ms,
            ..Receipts::default()
        };
        let in_order = !copies.originals.is_empty();
        let admitted = self.admit(id, journal, &mut send, in_order, &mut receipts.exceptions)?;
        if !admitted.is_empty() {
            let batch = Batch { send: &send, copies, parts };
            self.place(id, &batch, &admitted, &mut receipts);
            if let Some(journal) = journal {
                self.append(Place::new(journal, 0), &batch, &admitted, first_acceptance);
                self.catalog.get_mut(journal).note_intake(
                    id,
                    first_acceptance,
                    admitted.len() as u64,
                );
            }
        }
        Ok(receipts)
    }

    /// Decides on each message, and returns the numbers of those to store. If they must stay
    /// `in_order`, nothing is taken after a refusal.
    fn admit(
        &mut self,
        id: u64,
        journal: Option<u64>,
        send: &mut Send,
        in_order: bool,
        others: &mut Vec<Exception>,
    ) -> Result<Vec<u32>> {
        let window_ms = self.catalog.rules(id).duplicate_window_ms;
        let max_size = self.catalog.rules(id).max_message_size;
        let needs_keys = self.catalog.rules(id).compact;
        let mut rooms: Vec<Room> =
            [Some(id), journal].into_iter().flatten().map(|id| self.room(id)).collect();
        let mut admitted = Vec::with_capacity(send.sizes.len());
        let mut hashes = Vec::new();
        for (number, size) in (0..).zip(send.sizes.iter().map(|&size| u64::from(size))) {
            let duplicate_id = send.duplicate_ids.remove(&number).filter(|_| window_ms > 0);
            let original = duplicate_id
                .as_ref()
                .map(|known| self.original_of(id, known))
                .transpose()?
                .flatten();
            let reason = if let Some(refusal) = send.refusals.remove(&number) {
                Reason::Refusal(refusal)
            } else if let Some(original) = original {
                Reason::DuplicateOf(original)
            } else if size > max_size {
                Reason::Refusal(self.too_large(id, size))
            } else if needs_keys
                && send.key_hashes.get(number as usize).is_none_or(|&hash| hash == 0)
            {
                let cause = format!(
                    "{} is compacted, so every message needs a key",
                    self.catalog.get(id).title()
                );
                Reason::Refusal(Failure::new(Code::Invalid, cause))
            } else if let Some(room) =
                rooms.iter().find(|room| room.messages == 0 || room.bytes < size)
            {
                Reason::Refusal(self.full(room))
            } else {
                for room in &mut rooms {
                    (room.messages, room.bytes) = (room.messages - 1, room.bytes - size);
                }
                if let Some(duplicate_id) = duplicate_id {
                    let message =
                        MessageId { index: self.index(), position: send.first_position + number };
                    hashes.push(self.remember_id(id, duplicate_id, message, window_ms));
                }
                admitted.push(number);
                continue;
            };
            match others.last_mut() {
                Some(last)
                    if last.first + last.count == number
                        && last.reason.as_ref() == Some(&reason) =>
                {
                    last.count += 1
                }
                _ => others.push(Exception { first: number, count: 1, reason: Some(reason) }),
            }
            if in_order {
                break;
            }
        }
        if !hashes.is_empty() {
            self.set_timer(
                window_ms,
                Subject::Duplicates(DuplicateKeys { destination: id, hashes }),
            );
        }
        Ok(admitted)
    }

    fn room(&self, id: u64) -> Room {
        let (destination, rules) = (self.catalog.get(id), self.catalog.rules(id));
        Room {
            destination: id,
            messages: rules.max_messages.saturating_sub(destination.messages()),
            bytes: rules.max_bytes.saturating_sub(destination.bytes()),
        }
    }

    fn full(&self, room: &Room) -> Failure {
        let rules = self.catalog.rules(room.destination);
        let limit = match room.messages {
            0 => format!("max-messages {}", rules.max_messages),
            _ => format!("max-bytes {}", format_size(rules.max_bytes)),
        };
        let title = self.catalog.get(room.destination).title();
        Failure::new(
            Code::Full,
            format!("{title} is full ({limit}): consume, purge or raise the limit"),
        )
    }

    fn too_large(&self, id: u64, size: u64) -> Failure {
        let (title, limit) =
            (self.catalog.get(id).title(), format_size(self.catalog.rules(id).max_message_size));
        let cause = format!(
            "the message is too large for {title}: {size} bytes, and max-message-size is {limit}"
        );
        Failure::new(Code::Invalid, cause)
    }
}
