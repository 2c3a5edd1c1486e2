//! Where every message should be: one record for each stay in a destination, and no cleverness.

use std::collections::BTreeMap;

use super::mix::*;

/// A message, with what it asks for.
#[derive(Debug, Clone, Default)]
pub struct Sent {
    pub body: String,
    pub priority: u32,
    pub group: Option<u8>,
    pub key: Option<u8>,
    pub duplicate_id: Option<u8>,
    pub due_ms: u64,
    pub expiry_ms: Option<u64>,
    pub time_ms: u64,
    pub is_flagged: bool,
    pub is_large: bool,
    /// It is persistent, and no copy.
    pub enters_history: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Stand {
    Ready,
    InFlight,
    Delayed {
        until_ms: u64,
        verdict: Verdict,
    },
    /// A topic keeps it for its retention.
    Consumed,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Verdict {
    Again,
    Dead,
    DeadIfOld,
}

#[derive(Debug)]
pub struct Stay {
    pub sent: Sent,
    pub stand: Stand,
    /// The priority that counts here.
    pub priority: u32,
    pub placed_ms: u64,
    pub deliveries: u32,
    pub failures: u32,
    pub has_returned: bool,
    /// When it is next looked at for its expiry.
    pub check_ms: Option<u64>,
}

#[derive(Default)]
pub struct Destination {
    /// In the order of their entering.
    pub stays: BTreeMap<u64, Stay>,
    pub scheduled: Vec<Sent>,
    pub blocked: Vec<Sent>,
    /// Until when each group may have to wait for a delay, even that of an erased message.
    pub resting: BTreeMap<u8, u64>,
}

/// A delivery, which may outlive its message.
#[derive(Debug, Clone, Copy)]
pub struct Lease {
    pub source: Name,
    pub reader: u64,
    pub stay: u64,
    pub group: Option<u8>,
    pub failures: u32,
    pub since_ms: u64,
}

pub struct Reader {
    pub source: Name,
    pub prefetch: usize,
    /// What the bodies that it selects start with.
    pub letter: Option<String>,
    pub leases: BTreeMap<u64, Lease>,
}

#[derive(Default)]
pub struct Transaction {
    pub sends: Vec<(Name, Sent)>,
    pub acks: Vec<Lease>,
    pub duplicate_ids: Vec<(Name, u8)>,
    /// The bodies whose chunks it has, and that no message has claimed.
    pub uploads: Vec<String>,
    pub active_ms: u64,
    pub is_prepared: bool,
}

pub struct Model {
    pub mix: Mix,
    pub now_ms: u64,
    pub destinations: BTreeMap<Name, Destination>,
    pub readers: BTreeMap<u64, Reader>,
    pub transactions: BTreeMap<u64, Transaction>,
    /// The end of each id's window, or the transaction that has it.
    pub duplicate_ids: BTreeMap<(Name, u8), Result<u64, u64>>,
    /// Each message in a destination's history, with its deadline.
    pub history: BTreeMap<(Name, String), (Sent, u64)>,
    pub history_ms: u64,
    pub journaling: bool,
    pub paused: bool,
    /// The consumer that snoops on the queue, and the bodies that it has yet to be given.
    pub snooper: Option<(u64, Vec<String>)>,
    stays: u64,
}

impl Sent {
    pub fn has_expired(&self, now_ms: u64) -> bool {
        self.expiry_ms.is_some_and(|expiry_ms| expiry_ms <= now_ms)
    }

    /// As it goes on to another destination.
    pub fn passed_on(self) -> Self {
        Self { due_ms: 0, expiry_ms: None, key: None, enters_history: false, ..self }
    }
}

impl Stay {
    pub fn is_idle(&self) -> bool {
        self.stand != Stand::InFlight
    }
}

impl Model {
    pub fn new(mix: Mix, now_ms: u64) -> Self {
        Self {
            mix,
            now_ms,
            destinations: ALL.map(|name| (name, Destination::default())).into(),
            readers: BTreeMap::new(),
            transactions: BTreeMap::new(),
            duplicate_ids: BTreeMap::new(),
            history: BTreeMap::new(),
            history_ms: 0,
            journaling: true,
            paused: false,
            snooper: None,
            stays: 0,
        }
    }

    pub fn of(&mut self, name: Name) -> &mut Destination {
        self.destinations.get_mut(name).unwrap()
    }

    pub fn uncommitted(&self, name: Name) -> usize {
        self.transactions.values().flat_map(|it| &it.sends).filter(|(to, _)| *to == name).count()
    }

    pub fn arrive(&mut self, name: Name, sent: Sent) {
        if name == QUEUE && self.journaling {
            self.place(JOURNAL, Sent { priority: 4, group: None, ..sent.clone().passed_on() });
        }
        if let (QUEUE, Some((_, unseen))) = (name, &mut self.snooper) {
            unseen.push(sent.body.clone());
        }
        match sent.due_ms > self.now_ms {
            true => self.of(name).scheduled.push(sent),
            false => self.place(name, sent),
        }
    }

    pub fn place(&mut self, name: Name, mut sent: Sent) {
        let (now_ms, mix) = (self.now_ms, self.mix);
        if name == TOPIC {
            self.place(WILDCARD, sent.clone().passed_on());
        }
        if sent.enters_history && self.history_ms > 0 && name != PARKED {
            let kept = (sent.clone(), now_ms + self.history_ms);
            self.history.insert((name, sent.body.clone()), kept);
        }
        self.stays += 1;
        let (number, stays) = (self.stays, &mut self.of(name).stays);
        sent.key = sent.key.filter(|_| name == QUEUE && mix.last_value);
        if let Some(key) = sent.key {
            stays.retain(|_, it| it.sent.key.take_if(|it| *it == key).is_none() || !it.is_idle());
        }
        let stay = Stay {
            check_ms: sent.expiry_ms,
            priority: if is_topic(name) || sent.key.is_some() { 4 } else { sent.priority },
            sent,
            stand: Stand::Ready,
            placed_ms: now_ms,
            deliveries: 0,
            failures: 0,
            has_returned: false,
        };
        stays.insert(number, stay);
        if name == QUEUE && mix.when_full == "drop-oldest" && stays.len() > mix.limit {
            stays.pop_first();
        }
    }

    /// Whether a topic has delivered a message that is not acked yet. Even if it is erased, its
    /// offset then holds back the topic's cleanup for a while, which the model has no place for.
    pub fn is_owed_an_ack(&self, body: &str) -> bool {
        let mut stays =
            [TOPIC, WILDCARD].iter().flat_map(|it| self.destinations[it].stays.values());
        stays.any(|it| {
            it.sent.body == body
                && it.stand != Stand::Consumed
                && (it.has_returned || !it.is_idle())
        })
    }

    pub fn erase(&mut self, body: &str) {
        self.history.retain(|(_, each), _| each != body);
        for destination in self.destinations.values_mut() {
            destination.stays.retain(|_, stay| stay.sent.body != body);
            destination.scheduled.retain(|sent| sent.body != body);
            destination.blocked.retain(|sent| sent.body != body);
        }
        self.transactions.values_mut().for_each(|it| it.sends.retain(|(_, it)| it.body != body));
    }

    /// Every message whose body is needed, once for each need.
    pub fn needed(&self) -> impl Iterator<Item = &Sent> {
        let held = self.destinations.values().flat_map(|it| {
            it.stays.values().map(|stay| &stay.sent).chain(&it.scheduled).chain(&it.blocked)
        });
        let staged = self.transactions.values().flat_map(|it| &it.sends).map(|(_, sent)| sent);
        held.chain(staged).chain(self.history.values().map(|(sent, _)| sent))
    }
}
