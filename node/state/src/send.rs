//! Accepting a batch: each message goes into its destination and that destination's journal, or
//! into neither.

use std::collections::BTreeMap;

use holdfast_client::{
    proto::{Code, Exception, Failure, Kind, MessageId, Receipts, exception::Reason},
    units::format_size,
};

use crate::{
    Machine,
    format::{DuplicateKeys, Run, Send, timer::Subject},
    machine::{Outcome, answer},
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
    pub(crate) fn send(&mut self, send: Send) -> Outcome<Receipts> {
        let numbering = send.numbering;
        if let Some(numbering) = &numbering
            && let Some(first) = self.take_turn(numbering)?
        {
            return Ok(first);
        }
        let refused = |refusal| Receipts { refusal: Some(refusal), ..Receipts::default() };
        let receipts = answer(self.accept(send))?.unwrap_or_else(refused);
        if let Some(numbering) = numbering {
            self.receipts.insert_new([numbering.producer, numbering.sequence], receipts.clone());
        }
        Ok(receipts)
    }

    fn accept(&mut self, mut send: Send) -> Outcome<Receipts> {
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
        let admitted = self.admit(id, journal, &mut send, &mut receipts.exceptions)?;
        if !admitted.is_empty() {
            self.store(id, &send, &admitted, &mut receipts);
            if let Some(journal) = journal {
                let run = Run { first_acceptance, ..self.run_of(&send, &admitted) };
                self.append(Place::new(journal, 0), run);
            }
        }
        Ok(receipts)
    }

    /// Decides on each message, and returns the numbers of those to store.
    fn admit(
        &mut self,
        id: u64,
        journal: Option<u64>,
        send: &mut Send,
        others: &mut Vec<Exception>,
    ) -> Result<Vec<u32>> {
        let window_ms = self.catalog.rules(id).duplicate_window_ms;
        let max_size = self.catalog.rules(id).max_message_size;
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
        }
        if !hashes.is_empty() {
            self.set_timer(
                window_ms,
                Subject::Duplicates(DuplicateKeys { destination: id, hashes }),
            );
        }
        Ok(admitted)
    }

    fn store(&mut self, id: u64, send: &Send, admitted: &[u32], receipts: &mut Receipts) {
        let destination = self.catalog.get(id);
        if destination.kind() == Kind::Queue {
            return self.append(Place::new(id, 0), self.run_of(send, admitted));
        }
        let mut by_partition: BTreeMap<usize, Vec<u32>> = BTreeMap::new();
        for (turn, &number) in (destination.accepted..).zip(admitted) {
            let hash = send.key_hashes.get(number as usize).and_then(|hash| hash.checked_sub(1));
            let partition =
                (hash.map_or(turn, u64::from) % destination.partitions.len() as u64) as usize;
            let numbers = by_partition.entry(partition).or_default();
            receipts.partitions.push(partition as u32);
            receipts.offsets.push(destination.partitions[partition].next + numbers.len() as u64);
            numbers.push(number);
        }
        for (partition, numbers) in by_partition {
            self.append(Place::new(id, partition), self.run_of(send, &numbers));
        }
    }

    fn run_of(&self, send: &Send, numbers: &[u32]) -> Run {
        Run {
            time_ms: self.cluster.now_ms,
            positions: numbers.iter().map(|number| send.first_position + number).collect(),
            sizes: numbers.iter().map(|&number| send.sizes[number as usize]).collect(),
            ..Run::default()
        }
    }

    fn append(&mut self, place: Place, run: Run) {
        let index = self.index();
        let destination = self.catalog.get_mut(place.destination);
        destination.accepted += run.positions.len() as u64;
        self.runs.append(place, &mut destination.partitions[place.partition as usize], index, run);
        self.stirred.insert(place.destination);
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
