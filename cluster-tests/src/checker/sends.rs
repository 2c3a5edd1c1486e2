//! Works out what became of each send, and checks that it was stored at most once and in order.

use std::collections::{BTreeMap, HashMap};

use super::{Findings, Kind};
use crate::history::{Event, Id, Label, Outcome, View, Work};

/// How far the cluster's time may be ahead of the clock that all its nodes share with the workload.
const CLOCK_SLACK_MS: u64 = 50;

pub(super) struct Send {
    pub(super) destination: &'static str,
    /// Known from a confirmation or a delivery. Either proves that it was stored.
    pub(super) id: Option<Id>,
    /// Whether journaling was on, if it stood still from the offer to the confirmation.
    pub(super) journaled: Option<bool>,
    /// It is accepted at a commit, so its id says nothing of its place, even in a journal.
    pub(super) transactional: bool,
    pub(super) condemned: bool,
    due_ms: Option<u64>,
    refused: bool,
    /// The highest id that had been confirmed to anyone when it was offered.
    after: Option<Id>,
    journaling_when_offered: Journaling,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Journaling {
    /// `None` while a switch is under way.
    on: Option<bool>,
    switches: u64,
}

pub(super) type Sends = BTreeMap<Label, Send>;

pub(super) fn reconstruct(history: &[Event], findings: &mut Findings) -> Sends {
    let mut sends = Sends::new();
    let mut journaling = HashMap::<&str, Journaling>::new();
    let mut highest_confirmed = None;
    for event in history {
        match *event {
            Event::Switching(destination) => {
                let state = journaling.entry(destination).or_default();
                *state = Journaling { on: None, switches: state.switches + 1 };
            }
            Event::Switched(destination, on) => {
                journaling.entry(destination).or_default().on = Some(on);
            }
            Event::Offered(label, destination) => {
                sends.entry(label).or_insert(Send {
                    destination,
                    id: None,
                    journaled: None,
                    transactional: false,
                    condemned: false,
                    due_ms: None,
                    refused: false,
                    after: highest_confirmed,
                    journaling_when_offered: *journaling.entry(destination).or_default(),
                });
            }
            Event::Scheduled(label, due_ms) => offered(&mut sends, label).due_ms = Some(due_ms),
            Event::Enlisted(_, Work::Send(label)) => {
                offered(&mut sends, label).transactional = true
            }
            Event::Condemned(label) => {
                sends.get_mut(&label).into_iter().for_each(|send| send.condemned = true)
            }
            Event::Answered(label, outcome) => {
                let send = offered(&mut sends, label);
                send.refused = outcome == Outcome::Refused;
                if let Outcome::Confirmed(id) = outcome {
                    highest_confirmed = highest_confirmed.max(Some(id));
                    if journaling[send.destination] == send.journaling_when_offered {
                        send.journaled = send.journaling_when_offered.on;
                    }
                    send.stored_as(label, id, findings);
                }
            }
            Event::Delivered(delivery) => match sends.get_mut(&delivery.label) {
                Some(send) if send.destination == delivery.reader.source => {
                    send.stored_as(delivery.label, delivery.id, findings);
                    // A journal's copy ignores the schedule.
                    let due_ms = send.due_ms.filter(|_| delivery.reader.view != View::Journal);
                    if let Some(due_ms) =
                        due_ms.filter(|due| delivery.seen_ms + CLOCK_SLACK_MS < *due)
                    {
                        findings.add(Kind::Early, format!("due at {due_ms}: {delivery:?}"));
                    }
                }
                _ => findings.add(Kind::Phantom, format!("never sent there: {delivery:?}")),
            },
            _ => {}
        }
    }
    check_stored(&sends, findings);
    sends
}

fn offered(sends: &mut Sends, label: Label) -> &mut Send {
    sends.get_mut(&label).expect("a message is offered first")
}

impl Send {
    /// Whether it takes its place in its destination later than it gets its id.
    pub(super) fn is_placed_later(&self) -> bool {
        self.transactional || self.due_ms.is_some()
    }

    fn stored_as(&mut self, label: Label, id: Id, findings: &mut Findings) {
        let first = *self.id.get_or_insert(id);
        if first != id {
            findings.add(Kind::Duplicated, format!("{label} is stored as {first:?} and as {id:?}"));
        }
    }
}

fn check_stored(sends: &Sends, findings: &mut Findings) {
    let mut latest_of_producer = HashMap::new();
    for (label, send) in sends {
        let Some(id) = send.id else { continue };
        if send.refused {
            findings.add(Kind::Phantom, format!("{label} was refused, yet is stored as {id:?}"));
        }
        let earlier = latest_of_producer.insert(label.producer, id).max(send.after);
        if let Some(earlier) = earlier.filter(|earlier| *earlier >= id) {
            let detail = format!("{label} is stored as {id:?}, but was sent after {earlier:?}");
            findings.add(Kind::Reordered, detail);
        }
    }
}
