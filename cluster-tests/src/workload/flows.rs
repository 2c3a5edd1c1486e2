//! What the workload consists of. To put a feature under chaos, add a flow or a setting here.

use holdfast_client::Kind;

use crate::history::Reader;

/// A destination, with those who send to it and read from it.
pub(super) struct Flow {
    pub(super) name: &'static str,
    pub(super) kind: Kind,
    pub(super) settings: &'static [(&'static str, &'static str)],
    pub(super) senders: &'static [Sender],
    pub(super) readers: &'static [Reader],
    /// Nobody reads it until the end, so it must last through reclaim, catch-up and repair.
    pub(super) held_back: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Sender {
    /// Follows the leader with bursts of up to this many messages, several bursts in flight.
    Steady(usize),
    /// Talks to one node at a time and soon gives up, so it meets refusals and unknown outcomes.
    Hasty,
    /// Sends each message hastily, and then again under the same duplicate id.
    Repeating,
}

/// A reader that is not `ordered` gets competing consumers, which nack some messages and
/// sometimes leave without settling.
const fn reader(name: &'static str, source: &'static str, ordered: bool) -> Reader {
    Reader { name, source, journal: false, ordered }
}

/// Journaling of its source is switched on and off all the time.
const fn journal(name: &'static str, source: &'static str) -> Reader {
    Reader { name, source, journal: true, ordered: true }
}

pub(super) const RETENTION: &[(&str, &str)] = &[("retention", "1s"), ("retention-bytes", "64KiB")];

pub(super) const FLOWS: &[Flow] = &[
    Flow {
        name: "orders",
        kind: Kind::Queue,
        settings: &[("history", "off")],
        senders: &[Sender::Steady(30), Sender::Hasty],
        readers: &[reader("orders", "orders", true), journal("orders-journal", "orders")],
        held_back: false,
    },
    Flow {
        name: "jobs",
        kind: Kind::Queue,
        settings: &[("history", "20s")],
        senders: &[Sender::Steady(10), Sender::Repeating],
        readers: &[reader("jobs", "jobs", false)],
        held_back: false,
    },
    Flow {
        name: "events",
        kind: Kind::Topic,
        settings: &[("partitions", "3"), ("history-bytes", "2MiB"), RETENTION[0], RETENTION[1]],
        senders: &[Sender::Steady(30)],
        readers: &[
            reader("events-exclusive", "events", true),
            reader("events-shared", "events", false),
            journal("events-journal", "events"),
        ],
        held_back: false,
    },
    Flow {
        name: "backlog",
        kind: Kind::Queue,
        settings: &[],
        senders: &[Sender::Steady(2)],
        readers: &[reader("backlog", "backlog", true)],
        held_back: true,
    },
];

impl Reader {
    pub(super) fn destination(&self) -> String {
        format!("{}{}", if self.journal { "JOURNAL_" } else { "" }, self.source)
    }
}
