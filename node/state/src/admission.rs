//! What a destination can take, and what happens when it is full.

use holdfast_client::{
    limits,
    proto::{Code, Failure, Fate},
    units::format_size,
};

use crate::{
    Machine,
    format::Role,
    load::Item,
    priorities,
    rules::WhenFull,
    runs::{ENTRY_WORK, Located, Place},
    shelves::{BLOCKED, SCHEDULED, STAGED},
    store::Result,
};

/// What a blocked message counts for beyond its size, so that empty ones are bounded too.
const BLOCKED_OVERHEAD_BYTES: u64 = 64;

/// What a destination or its journal can still take.
pub struct Room {
    destination: u64,
    messages: u64,
    bytes: u64,
    max_bytes: u64,
    /// Only messages on shelves take up this room: the others push out the oldest.
    elastic: bool,
}

impl Room {
    pub fn fits(&self, size: u64) -> bool {
        self.messages > 0 && self.bytes >= size
    }

    pub fn could_ever_fit(&self, size: u64) -> bool {
        self.max_bytes >= size
    }

    pub fn take(&mut self, size: u64) {
        (self.messages, self.bytes) =
            (self.messages.saturating_sub(1), self.bytes.saturating_sub(size));
    }
}

/// The messages of one command that go to one destination.
pub struct Intake {
    pub id: u64,
    max_size: u64,
    needs_keys: bool,
    rooms: Vec<Room>,
    /// How much more may wait for room; `None` if these messages cannot wait.
    blockable_bytes: Option<u64>,
    /// An earlier message waits for room, so the rest must too.
    is_blocking: bool,
    pub admitted: Vec<Item>,
    pub blocked: Vec<Item>,
}

impl Intake {
    /// The room that a message lacks. `shelved` says that it will not enter at once.
    fn lack(&self, size: u64, shelved: bool) -> Option<&Room> {
        self.rooms.iter().find(|room| match room.elastic && !shelved {
            true => !room.could_ever_fit(size),
            false => !room.fits(size),
        })
    }

    /// Takes a message that has been checked.
    pub fn push(&mut self, item: Item, shelved: bool) {
        let size = u64::from(item.size);
        if let Some(bytes) = self.blockable_bytes
            && (self.is_blocking || self.lack(size, shelved).is_some())
        {
            self.blockable_bytes = Some(bytes.saturating_sub(size + BLOCKED_OVERHEAD_BYTES));
            self.is_blocking = true;
            return self.blocked.push(item);
        }
        self.rooms.iter_mut().filter(|it| shelved || !it.elastic).for_each(|it| it.take(size));
        self.admitted.push(item);
    }
}

impl Machine {
    /// Of a destination and its journal. What a transaction has staged has its room already, so
    /// that a commit is never refused.
    pub(crate) fn rooms(&self, id: u64) -> Vec<Room> {
        let source = self.catalog.get(id);
        let room = |id: u64, shelves: &[u32]| {
            let (destination, rules) = (self.catalog.get(id), self.catalog.rules(id));
            let elastic = rules.when_full == WhenFull::DropOldest;
            let own = destination.partitions.iter().filter(|_| !elastic);
            let counted = own.chain(shelves.iter().map(|&shelf| source.partition(shelf)));
            let (messages, bytes) =
                counted.fold((0, 0), |sum, it| (sum.0 + it.messages, sum.1 + it.bytes));
            Room {
                destination: id,
                messages: rules.max_messages.saturating_sub(messages),
                bytes: rules.max_bytes.saturating_sub(bytes),
                max_bytes: rules.max_bytes,
                elastic,
            }
        };
        let journal = self.catalog.journal_of(id).map(|journal| room(journal, &[STAGED]));
        [room(id, &[STAGED, SCHEDULED])].into_iter().chain(journal).collect()
    }

    pub(crate) fn intake(&self, id: u64, may_block: bool) -> Intake {
        let (rules, blocked) = (self.catalog.rules(id), self.catalog.get(id).partition(BLOCKED));
        let waiting_bytes = blocked.bytes + blocked.messages * BLOCKED_OVERHEAD_BYTES;
        Intake {
            id,
            max_size: rules.max_message_size,
            needs_keys: rules.compact,
            rooms: self.rooms(id),
            blockable_bytes: (may_block && rules.when_full == WhenFull::Block)
                .then(|| limits::BLOCKED_BYTES.saturating_sub(waiting_bytes)),
            is_blocking: blocked.messages > 0,
            admitted: Vec::new(),
            blocked: Vec::new(),
        }
    }

    /// Refuses a message that the destination can neither take nor keep waiting.
    pub(crate) fn check_intake(
        &self,
        intake: &Intake,
        item: &Item,
        shelved: bool,
    ) -> Result<(), Failure> {
        let size = u64::from(item.size);
        // A replay adds headers, which would push a body of the full size over the limit.
        let is_replayed_body = item.original.is_some() && item.has(|it| it.large).is_some();
        if size > intake.max_size && !is_replayed_body {
            return Err(self.too_large(intake.id, size));
        } else if intake.needs_keys && item.key_hash == 0 {
            let title = self.catalog.get(intake.id).title();
            let cause = format!("{title} is compacted, so every message needs a key");
            return Err(Failure::new(Code::Invalid, cause));
        }
        match (intake.lack(size, shelved), intake.blockable_bytes) {
            (None, None | Some(1..)) => Ok(()),
            (Some(room), Some(1..)) if room.could_ever_fit(size) => Ok(()),
            (None, Some(0)) if !intake.is_blocking => Ok(()),
            (room, _) => Err(self.full(room.unwrap_or(&intake.rooms[0]))),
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

    pub(crate) fn too_large(&self, id: u64, size: u64) -> Failure {
        let (title, limit) =
            (self.catalog.get(id).title(), format_size(self.catalog.rules(id).max_message_size));
        let cause = format!(
            "the message is too large for {title}: {size} bytes, and max-message-size is {limit}"
        );
        Failure::new(Code::Invalid, cause)
    }

    /// Brings a destination that drops its oldest messages back within its limits.
    pub(crate) fn drop_oldest(&mut self, id: u64) -> Result<()> {
        if self.catalog.rules(id).when_full != WhenFull::DropOldest {
            return Ok(());
        }
        let work_limit = self.runs.work() + ENTRY_WORK;
        while self.runs.work() < work_limit {
            let (destination, rules) = (self.catalog.get(id), self.catalog.rules(id));
            // A snooper that keeps up sees every message, however large.
            if destination.role() == Role::Snoop && destination.messages() == 1 {
                break;
            }
            let mut messages = destination.messages().saturating_sub(rules.max_messages);
            let mut bytes = destination.bytes().saturating_sub(rules.max_bytes);
            if messages + bytes == 0 {
                break;
            }
            let Some((first, located)) = self.oldest(id)? else { break };
            let place = located.key.place;
            let surplus = located.held_from(first).take_while(|&(_, size)| {
                let is_over = messages + bytes > 0;
                (messages, bytes) = (messages.saturating_sub(1), bytes.saturating_sub(size.into()));
                is_over
            });
            let end = surplus.last().map_or(first, |(offset, _)| offset + 1);
            self.remove(place, first..end, Fate::Dropped, "")?;
        }
        Ok(())
    }

    /// The message that entered first, and its run. Times tie often, so among a queue's few
    /// partitions the order of the runs decides. A topic has no order across its many.
    fn oldest(&self, id: u64) -> Result<Option<(u64, Located<'_>)>> {
        let destination = self.catalog.get(id);
        let held = || destination.partitions.iter().enumerate().filter(|(_, it)| it.messages > 0);
        let oldest_ms = held().map(|(_, it)| it.oldest_ms).min();
        let tied = held().filter(|(_, it)| Some(it.oldest_ms) == oldest_ms);
        let mut heads = Vec::new();
        for (number, it) in tied.take(priorities::COUNT) {
            heads.extend(self.runs.first_held(Place::new(id, number), it.first..it.next)?);
        }
        Ok(heads.into_iter().min_by_key(|(_, located)| located.run.id))
    }
}
