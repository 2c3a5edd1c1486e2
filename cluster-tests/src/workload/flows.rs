//! What the workload consists of. To put a feature under chaos, add a flow or a setting here.

use holdfast_client::Kind;

use crate::history::{Reader, View};

/// A destination, with those who send to it and read from it.
pub(super) struct Flow {
    pub(super) name: &'static str,
    pub(super) kind: Kind,
    pub(super) settings: &'static [(&'static str, &'static str)],
    pub(super) senders: &'static [Sender],
    pub(super) readers: &'static [Reader],
    pub(super) habit: Habit,
    pub(super) pace: Pace,
}

/// What the consumers of a flow's source do with a message.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Habit {
    Acking,
    /// They never ack certain messages, which must end as dead letters.
    Choosy,
    /// They ack in transactions that send to [`PRODUCTS`].
    Transforming,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pace {
    /// The workload has made progress only when this flow has.
    Watched,
    Unwatched,
    /// Nobody reads it until the end, so it must last through reclaim, catch-up and repair.
    HeldBack,
}

#[derive(Clone, Copy)]
pub(super) enum Sender {
    /// Follows the leader with bursts of up to this many messages, several bursts in flight.
    Steady(usize),
    /// Talks to one node at a time and soon gives up, so it meets refusals and unknown outcomes.
    Hasty,
    /// Sends each message hastily, and then again under the same duplicate id.
    Repeating,
    /// Like a steady one, with a time a little ahead on each message.
    Scheduling,
    /// Now and then sends a message in chunks.
    Large,
}

/// A reader that is not `ordered` gets competing consumers, which nack some messages and
/// sometimes leave without settling.
const fn reader(name: &'static str, source: &'static str, ordered: bool) -> Reader {
    Reader { name, source, view: View::Source, ordered }
}

/// Journaling of its source is switched on and off all the time, unless that is in [`PRODUCTS`].
const fn journal(name: &'static str, source: &'static str) -> Reader {
    Reader { name, source, view: View::Journal, ordered: true }
}

pub(super) const RETENTION: &[(&str, &str)] = &[("retention", "1s"), ("retention-bytes", "64KiB")];

pub(super) const PRODUCTS: [&str; 2] = ["invoices", "shipments"];

/// Unruly consumers could fail a message often enough to have it dead-lettered.
const ENDLESS: (&str, &str) = ("max-deliveries", "none");

/// They are drained in this order, so a flow stands before those that it feeds.
pub(super) const FLOWS: &[Flow] = &[
    Flow {
        name: "orders",
        settings: &[("history", "off")],
        senders: &[Sender::Steady(30), Sender::Hasty],
        readers: &[reader("orders", "orders", true), journal("orders-journal", "orders")],
        ..Flow::PLAIN
    },
    Flow {
        name: "jobs",
        settings: &[("history", "20s"), ENDLESS],
        senders: &[Sender::Steady(10), Sender::Repeating],
        readers: &[reader("jobs", "jobs", false)],
        ..Flow::PLAIN
    },
    Flow {
        name: "events",
        kind: Kind::Topic,
        settings: &[
            ("partitions", "3"),
            ("history-bytes", "2MiB"),
            RETENTION[0],
            RETENTION[1],
            ENDLESS,
        ],
        senders: &[Sender::Steady(30)],
        readers: &[
            reader("events-exclusive", "events", true),
            reader("events-shared", "events", false),
            journal("events-journal", "events"),
        ],
        ..Flow::PLAIN
    },
    Flow {
        name: "backlog",
        senders: &[Sender::Steady(2)],
        readers: &[reader("backlog", "backlog", true)],
        pace: Pace::HeldBack,
        ..Flow::PLAIN
    },
    Flow {
        name: "requests",
        settings: &[("history", "off"), ENDLESS],
        senders: &[Sender::Steady(3)],
        readers: &[reader("requests", "requests", false)],
        habit: Habit::Transforming,
        ..Flow::PLAIN
    },
    Flow {
        name: PRODUCTS[0],
        settings: &[("history", "20s")],
        readers: &[reader("invoices", PRODUCTS[0], true), journal("invoices-journal", PRODUCTS[0])],
        pace: Pace::Unwatched,
        ..Flow::PLAIN
    },
    Flow {
        name: PRODUCTS[1],
        kind: Kind::Topic,
        settings: &[("partitions", "2"), ("history", "off"), RETENTION[0]],
        readers: &[reader("shipments", PRODUCTS[1], true)],
        pace: Pace::Unwatched,
        ..Flow::PLAIN
    },
    Flow {
        name: "reminders",
        settings: &[("history", "off")],
        senders: &[Sender::Scheduling],
        readers: &[reader("reminders", "reminders", true)],
        ..Flow::PLAIN
    },
    Flow {
        name: "chores",
        settings: &[
            ("history", "off"),
            ("max-deliveries", "5"),
            ("dead-letter", "DEAD_chores"),
            ("redelivery-delay", "10ms"),
        ],
        senders: &[Sender::Steady(3)],
        readers: &[
            reader("chores", "chores", true),
            Reader { view: View::DeadLetters, ..reader("chores-dead", "chores", true) },
        ],
        habit: Habit::Choosy,
        ..Flow::PLAIN
    },
    Flow {
        name: "scans",
        settings: &[("history", "off")],
        senders: &[Sender::Large],
        readers: &[reader("scans", "scans", true)],
        pace: Pace::Unwatched,
        ..Flow::PLAIN
    },
];

impl Flow {
    const PLAIN: Self = Self {
        name: "",
        kind: Kind::Queue,
        settings: &[],
        senders: &[],
        readers: &[],
        habit: Habit::Acking,
        pace: Pace::Watched,
    };
}

impl Reader {
    pub(super) fn destination(&self) -> String {
        let prefix = match self.view {
            View::Source => "",
            View::Journal => "JOURNAL_",
            View::DeadLetters => "DEAD_",
        };
        format!("{prefix}{}", self.source)
    }
}
