//! Judges a history against the guarantees. It knows nothing of the broker's insides.
//!
//! The history must be complete: every reader has read until the cluster had nothing more for it.

mod deliveries;
mod sends;
#[cfg(test)]
mod tests;
mod transactions;

use std::fmt;

use crate::history::{Event, Reader};

/// A way of breaking a guarantee.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// A stored message never reached a reader, or a prepared branch was never found again.
    Lost,
    /// One send was stored twice.
    Duplicated,
    /// Messages were stored or first delivered out of order.
    Reordered,
    /// A message came back after its ack was confirmed.
    Resurrected,
    /// A message was seen twice with one delivery count.
    UnmarkedRedelivery,
    /// A delivery is of something garbled, refused, never sent there, or not to be journaled.
    Phantom,
    /// A journal lacks a message, or numbers it wrongly.
    JournalGap,
    /// A partition's offsets do not count its messages.
    OffsetGap,
    /// Part of a transaction took effect, or it took effect against its outcome.
    NotAtomic,
    /// A message was delivered before its time, or before its transaction's commit.
    Early,
    /// A message that no consumer had given up was dead-lettered.
    DeadLettered,
    /// Replicas differ.
    Diverged,
    /// A call failed for good.
    Failed,
}

/// One broken guarantee.
#[derive(Debug)]
pub struct Violation {
    /// Which.
    pub kind: Kind,
    /// The evidence.
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}: {}", self.kind, self.detail)
    }
}

#[derive(Default)]
struct Findings(Vec<Violation>);

impl Findings {
    fn add(&mut self, kind: Kind, detail: String) {
        self.0.push(Violation { kind, detail });
    }
}

/// Everything that is wrong with a history.
pub fn check(readers: &[&'static Reader], history: &[Event]) -> Vec<Violation> {
    let mut findings = Findings::default();
    let sends = sends::reconstruct(history, &mut findings);
    for reader in readers {
        deliveries::check(reader, history, &sends, &mut findings);
    }
    transactions::check(history, &sends, &mut findings);
    for event in history {
        match event {
            Event::Garbled(reader, id) => {
                findings
                    .add(Kind::Phantom, format!("{} got a garbled body at {id:?}", reader.name));
            }
            Event::Compared(differences) if !differences.is_empty() => {
                findings.add(Kind::Diverged, differences.join("; "));
            }
            Event::Failed(cause) => findings.add(Kind::Failed, cause.clone()),
            _ => {}
        }
    }
    findings.0
}
