//! The settings and features that one seed combines.

use fastrand::Rng;
use holdfast_client::proto::{Attach, Divert, Kind, Subscription};

use crate::driver::*;

pub type Name = &'static str;

/// The queue that has the mix's settings.
pub const QUEUE: Name = "q";
pub const JOURNAL: Name = "JOURNAL_q";
pub const DIVERTED: Name = "r";
pub const DEAD: Name = "DLQ";
pub const STALE: Name = "stale";
pub const PARKED: Name = "UNRESOLVED";
pub const TOPIC: Name = "t.a";
pub const WILDCARD: Name = "t.#";
pub const TOPIC_DEAD: Name = "DLQ.t";
pub const ALL: [Name; 9] =
    [QUEUE, JOURNAL, DIVERTED, DEAD, STALE, PARKED, TOPIC, WILDCARD, TOPIC_DEAD];
pub const UNKNOWN: Name = "nowhere";
pub const SNOOP: Name = "SNOOP";

pub const WINDOW_MS: u64 = 5 * SECOND;
pub const RETENTION_MS: u64 = 10 * SECOND;

pub fn is_topic(name: Name) -> bool {
    name == TOPIC || name == WILDCARD
}

#[derive(Debug, Clone, Copy)]
pub struct Mix {
    pub when_full: &'static str,
    pub limit: usize,
    pub priorities: bool,
    pub groups: bool,
    pub schedules: bool,
    pub expiry: bool,
    pub keeps_expired: bool,
    pub last_value: bool,
    pub exclusive: bool,
    pub selectors: bool,
    pub transactions: bool,
    pub transaction_timeout_ms: u64,
    pub large: bool,
    pub snooping: bool,
    /// Whether the queue's flagged messages go elsewhere, and whether only there.
    pub divert: Option<bool>,
    pub max_failures: u32,
    pub delay_ms: u64,
    pub ack_timeout_ms: u64,
    pub crash_delay_ms: u64,
    pub crash_age_ms: u64,
}

impl Mix {
    /// It leaves out the pairs whose outcome depends on an order that the docs do not promise.
    pub fn new(random: &mut Rng) -> Self {
        let when_full = random.choice(["refuse", "refuse", "block", "drop-oldest"]).unwrap();
        let expiry = random.bool() && when_full != "drop-oldest";
        let mut seconds = |choices: &[u64]| random.choice(choices).unwrap() * SECOND;
        Self {
            delay_ms: seconds(&[0, 1, 2]),
            ack_timeout_ms: seconds(&[0, 0, 6]),
            crash_delay_ms: seconds(&[0, 2]),
            crash_age_ms: seconds(&[0, 5, 100_000, 100_000]),
            transaction_timeout_ms: seconds(if expiry { &[100_000] } else { &[3, 8] }),
            when_full,
            limit: random.usize(6..40),
            priorities: random.bool() && when_full != "drop-oldest",
            groups: random.bool(),
            schedules: random.bool(),
            expiry,
            keeps_expired: random.bool(),
            last_value: random.bool() && when_full == "refuse",
            exclusive: random.u8(0..5) == 0,
            selectors: random.bool(),
            transactions: random.u8(0..4) > 0,
            large: random.bool(),
            snooping: random.bool(),
            divert: random.choice([None, Some(false), Some(true)]).unwrap(),
            max_failures: random.choice([1, 2, 3, 10]).unwrap(),
        }
    }

    /// Where a destination's dead letters go, if they are kept.
    pub fn dead_letter(name: Name) -> Option<Name> {
        match name {
            QUEUE => Some(DEAD),
            TOPIC => Some(TOPIC_DEAD),
            _ => None,
        }
    }

    pub fn set_up(&self, it: &mut Driver) {
        let redelivery = format!(
            "max-deliveries={} redelivery-delay={}ms max-redelivery-delay=4s ack-timeout={}ms \
             crash-delay={}ms crash-max-age={}ms dead-letter=discard",
            self.max_failures,
            self.delay_ms,
            self.ack_timeout_ms,
            self.crash_delay_ms,
            self.crash_age_ms,
        );
        it.defaults(&redelivery).unwrap();
        it.change(holdfast_state::format::change::Verb::EditJournalDefaults(edit(&redelivery)))
            .unwrap();
        it.defaults(&format!(
            "auto-create=park duplicate-window={WINDOW_MS}ms transaction-timeout={}ms",
            self.transaction_timeout_ms
        ))
        .unwrap();
        let queue = format!(
            "journaling=on dead-letter={DEAD} when-full={} max-messages={} last-value={} \
             exclusive={} expiry-queue={} snoop=on",
            self.when_full,
            self.limit,
            self.last_value,
            self.exclusive,
            if self.keeps_expired { STALE } else { "discard" },
        );
        it.create(Kind::Queue, QUEUE, &queue).unwrap();
        for name in [DIVERTED, DEAD, STALE, TOPIC_DEAD] {
            it.create(Kind::Queue, name, "").unwrap();
        }
        it.create(Kind::Queue, PARKED, "history=off").unwrap();
        let topic = format!("retention={RETENTION_MS}ms dead-letter={TOPIC_DEAD}");
        it.create(Kind::Topic, TOPIC, &topic).unwrap();
        for name in [TOPIC, WILDCARD] {
            let subscriber = it.attach(attach(name, 1)).unwrap();
            it.detach(subscriber);
        }
        if let Some(exclusive) = self.divert {
            let selector = FLAGGED.into();
            it.divert(Divert { exclusive, selector, ..divert(QUEUE, DIVERTED) }).unwrap();
        }
    }
}

/// Each topic has one subscription, so that it is consumed much as a queue is.
pub fn attach(name: Name, prefetch: u32) -> Attach {
    let subscription = Subscription { name: "s".into(), durable: true, shared: true };
    Attach { subscription: is_topic(name).then_some(subscription), ..from_queue(name, prefetch) }
}
