//! Checks that each transaction took effect whole or not at all, and as its client was told.
//!
//! A send has taken effect if anybody got its message, and an ack if its message never came again.

use std::collections::{BTreeMap, HashMap};

use super::{Findings, Kind, sends::Sends};
use crate::history::{Event, Label, Transaction, View, Work};

#[derive(Default)]
struct Course {
    work: Vec<Work>,
    prepared: bool,
    commit_asked: bool,
    committed: Option<bool>,
}

pub(super) fn check(history: &[Event], sends: &Sends, findings: &mut Findings) {
    let mut courses = BTreeMap::<Transaction, Course>::new();
    let (mut owners, mut last_counts, mut numbers) =
        (HashMap::new(), HashMap::new(), HashMap::new());
    for event in history {
        match *event {
            Event::Enlisted(transaction, work) => {
                courses.entry(transaction).or_default().work.push(work);
                if let Work::Send(label) = work {
                    owners.insert(label, transaction);
                }
            }
            Event::Prepared(transaction) => courses.entry(transaction).or_default().prepared = true,
            Event::Committing(transaction) => {
                courses.entry(transaction).or_default().commit_asked = true
            }
            Event::Decided(transaction, committed) => {
                courses.entry(transaction).or_default().committed = Some(committed);
            }
            Event::Delivered(delivery) => {
                let last = last_counts.entry((delivery.reader, delivery.id)).or_insert(0);
                *last = delivery.count.max(*last);
                let Some(owner) = owners.get(&delivery.label) else { continue };
                if delivery.reader.view == View::Journal {
                    numbers.insert(delivery.label, delivery.acceptance_number);
                }
                if !courses[owner].commit_asked {
                    findings.add(
                        Kind::Early,
                        format!("before transaction {owner} commits: {delivery:?}"),
                    );
                }
            }
            _ => {}
        }
    }

    for (transaction, course) in courses {
        let (done, undone): (Vec<&Work>, Vec<&Work>) =
            course.work.iter().partition(|work| match work {
                Work::Send(label) => sends[label].id.is_some(),
                Work::Ack(acked) => last_counts[&(acked.reader, acked.id)] == acked.count,
            });
        let told = if course.commit_asked { course.committed } else { Some(false) };
        let wrong = if told.unwrap_or(!done.is_empty()) { &undone } else { &done };
        if let Some(example) = wrong.first() {
            let (done, all) = (done.len(), course.work.len());
            let detail = format!(
                "transaction {transaction} (committed: {told:?}) did {done} of {all} things; see {example:?}"
            );
            findings.add(Kind::NotAtomic, detail);
        }
        if course.prepared && course.committed.is_none() {
            findings
                .add(Kind::Lost, format!("branch {transaction} was prepared, and never recovered"));
        }
        check_in_one_piece(transaction, &course.work, sends, &numbers, findings);
    }
}

/// A commit is one step, so nothing comes between its messages in a journal.
fn check_in_one_piece(
    transaction: Transaction,
    work: &[Work],
    sends: &Sends,
    numbers: &HashMap<Label, u64>,
    findings: &mut Findings,
) {
    let mut latest = HashMap::new();
    for work in work {
        if let Work::Send(label) = work
            && let Some(&number) = numbers.get(label)
            && let Some(before) = latest.insert(sends[label].destination, number)
            && before + 1 != number
        {
            let detail =
                format!("transaction {transaction} has {label} at {number}, after {before}");
            findings.add(Kind::NotAtomic, detail);
        }
    }
}
