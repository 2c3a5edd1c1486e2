//! Messages that ask for special handling, and the ways in which one is failed, routed or taken.

use holdfast_client::proto::{
    Code, Divert, Failure, Fate, Handling, Header, Message, MessageId, PeekRequest, Receipts,
    Settle, Step, exception::Reason, header::Value,
};
use holdfast_state::{
    Reply,
    format::{Detach, Erase, Take, change, command::Verb},
};

use super::{Driver, from_queue, message, tags, target};

/// The selector that matches [`flagged`] messages.
pub const FLAGGED: &str = "flag = 'up'";

pub fn messages(words: &str) -> Vec<Message> {
    words.split(' ').map(message).collect()
}

pub fn handled(body: &str, handling: Handling) -> Message {
    Message { handling: Some(Box::new(handling)), ..message(body) }
}

pub fn urgent(body: &str, priority: u32) -> Message {
    handled(body, Handling { priority: Some(priority), ..Handling::default() })
}

pub fn expiring(body: &str, ttl_ms: u64) -> Message {
    handled(body, Handling { ttl_ms, ..Handling::default() })
}

pub fn delayed(body: &str, delay_ms: u64) -> Message {
    handled(body, Handling { delay_ms, ..Handling::default() })
}

pub fn keyed(body: &str, key: &str) -> Message {
    Message { key: Some(key.to_owned().into()), ..message(body) }
}

pub fn unique(body: &str, duplicate_id: &str) -> Message {
    Message { duplicate_id: duplicate_id.into(), ..message(body) }
}

pub fn flagged(body: &str) -> Message {
    let flag = Header { name: "flag".into(), value: Some(Value::Text("up".into())) };
    Message { headers: vec![flag], ..message(body) }
}

/// The number within its batch of each refused message, with the code.
pub fn refusals(receipts: &Receipts) -> Vec<(u32, Code)> {
    let each = receipts.exceptions.iter().filter_map(|it| match &it.reason {
        Some(Reason::Refusal(refusal)) => Some((it.first..it.first + it.count, refusal.code())),
        _ => None,
    });
    each.flat_map(|(numbers, code)| numbers.map(move |number| (number, code))).collect()
}

pub fn divert(source: &str, targets: &str) -> Divert {
    Divert {
        name: format!("to-{}", targets.replace(' ', "-")),
        source: source.into(),
        targets: targets.split(' ').map(Into::into).collect(),
        ..Divert::default()
    }
}

pub struct Peeked {
    pub body: String,
    destination: u64,
    partition: u32,
    offset: u64,
}

impl Driver {
    pub fn send_all(&mut self, to: &str, messages: impl Into<Vec<Message>>) -> Receipts {
        self.send_as(to, messages.into(), None).unwrap()
    }

    pub fn consume(&mut self, queue: &str, prefetch: u32) -> u64 {
        self.attach(from_queue(queue, prefetch)).unwrap()
    }

    pub fn nack(&mut self, consumer: u64, nacked: impl IntoIterator<Item = u64>) {
        self.settle(consumer, Settle { nack: tags(nacked), ..Settle::default() }).unwrap();
    }

    pub fn reject(&mut self, consumer: u64, rejected: impl IntoIterator<Item = u64>) {
        self.settle(consumer, Settle { reject: tags(rejected), ..Settle::default() }).unwrap();
    }

    pub fn crash(&mut self, consumer: u64) {
        self.run(Verb::Detach(Detach { consumer, attempt: 0, crashed: true })).unwrap();
    }

    /// Every node restarts, and the cluster has no leader for this long.
    pub fn outage(&mut self, time_ms: u64) {
        self.now_ms += time_ms;
        self.entry(None);
        self.open_session();
    }

    pub fn divert(&mut self, divert: Divert) -> Result<Reply, Failure> {
        self.change(change::Verb::SetDivert(divert))
    }

    pub fn purge(&mut self, name: &str) {
        self.change(change::Verb::Purge(target(name))).unwrap();
    }

    pub fn delete(&mut self, name: &str) -> Result<Reply, Failure> {
        self.change(change::Verb::Delete(target(name)))
    }

    pub fn exists(&self, name: &str) -> bool {
        self.machine.describe(name, Default::default()).is_ok()
    }

    pub fn peek(&mut self, name: &str, scheduled: bool) -> Vec<Peeked> {
        let request = PeekRequest { name: name.into(), scheduled, ..PeekRequest::default() };
        let (mut peek, mut all) = (self.machine.peek(&request).unwrap().unwrap(), Vec::new());
        while let Some(slice) = peek.next(3).unwrap() {
            all.extend((slice.first_offset..).zip(slice.positions).map(|(offset, at)| Peeked {
                body: self.bodies[&(slice.index, at)].clone(),
                destination: peek.destination,
                partition: slice.partition,
                offset,
            }));
        }
        all
    }

    /// Deletes the messages, scheduled or not, or moves them: to their origins if `to` is empty.
    /// They must have one priority. Returns how many went, and what stopped the rest.
    pub fn shift(&mut self, from: &str, words: &str, to: Option<&str>) -> (u64, Option<Code>) {
        let mut chosen = self.peek(from, false);
        chosen.extend(self.peek(from, true));
        chosen.retain(|it| words.split(' ').any(|word| word == it.body));
        let take = Take {
            destination: chosen[0].destination,
            partition: chosen[0].partition,
            offsets: chosen.iter().map(|it| it.offset).collect(),
            to: to.map(Into::into),
            key_hashes: Vec::new(),
        };
        let Ok(Reply::Taken(count, refusal)) = self.run(Verb::Take(take)) else {
            panic!("no count")
        };
        (count, refusal.map(|it| it.code()))
    }

    /// The ids under which a body was sent.
    pub fn ids(&self, body: &str) -> Vec<MessageId> {
        let sent = self.bodies.iter().filter(|(_, each)| *each == body);
        sent.map(|(&(index, position), _)| MessageId { index, position }).collect()
    }

    pub fn erase(&mut self, body: &str) {
        self.run(Verb::Erase(Erase { messages: self.ids(body) })).unwrap();
    }

    /// The bodies that must stay on disk, in the order of the log.
    pub fn on_disk(&mut self) -> String {
        let live = self.live();
        live.iter().map(|id| &*self.bodies[&(id.index, id.position)]).collect::<Vec<_>>().join(" ")
    }

    /// Each destination that a message's trace shows, with its fate there.
    pub fn fates(&mut self, body: &str) -> Vec<(String, Fate)> {
        let traces = self.traces(self.ids(body)[0]);
        traces.into_iter().map(|trace| (trace.destination.clone(), trace.fate())).collect()
    }

    /// The steps of a message in the first destination that had it.
    pub fn steps(&mut self, body: &str) -> Vec<Step> {
        self.traces(self.ids(body)[0])[0].events.iter().map(|event| event.step()).collect()
    }

    /// Lets every period end, and names what still has rows, apart from the destinations' own.
    pub fn leftovers(&mut self) -> Vec<String> {
        // The statistics of the last minute are written only when it is over.
        (0..2).for_each(|_| _ = self.pass(100 * super::DAY));
        let view = self.machine.view().unwrap();
        let runs = view.outcomes(0..u64::MAX, |it| format!("run {:?}", it.key));
        let tables = view.digest(|_, _| Vec::new()).unwrap().subjects.into_iter();
        let lasting = ["queue", "topic", "deleted chunks", "cluster settings", "erasures"];
        let tables = tables.filter(|(name, rows)| {
            rows.hash != 0 && !lasting.iter().any(|it| name.starts_with(it))
        });
        runs.map(Result::unwrap).chain(tables.map(|(name, _)| name)).collect()
    }
}
