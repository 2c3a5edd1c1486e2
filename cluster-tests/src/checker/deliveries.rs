//! Checks what one reader got against what its source stored.

use std::collections::{BTreeMap, HashMap};

use super::{Findings, Kind, sends::Sends};
use crate::history::{Delivery, Event, Id, Reader};

struct Seen {
    first: Delivery,
    counts: Vec<u32>,
    acked_count: Option<u32>,
}

pub(super) fn check(reader: &Reader, history: &[Event], sends: &Sends, findings: &mut Findings) {
    let seen = follow(reader, history, findings);
    check_offsets(&seen, findings);

    let sent = sends.iter().filter(|(_, send)| send.destination == reader.source);
    let stored: BTreeMap<_, _> =
        sent.filter_map(|(label, send)| Some((send.id?, (label, send.journaled)))).collect();
    for ((id, &(label, journaled)), number) in stored.iter().zip(1..) {
        let (kind, wrong) = match (reader.journal, journaled, seen.get(id)) {
            (false, _, None) => (Kind::Lost, "never got it".into()),
            (true, Some(true), None) => (Kind::JournalGap, "lacks it".into()),
            (true, Some(false), Some(_)) => (Kind::Phantom, "has it, with journaling off".into()),
            (true, _, Some(Seen { first, .. })) if first.acceptance_number != number => {
                (Kind::JournalGap, format!("numbers it {}, not {number}", first.acceptance_number))
            }
            _ => continue,
        };
        findings.add(kind, format!("{label} is stored as {id:?}, but {} {wrong}", reader.name));
    }
}

fn follow(reader: &Reader, history: &[Event], findings: &mut Findings) -> BTreeMap<Id, Seen> {
    let mut all = BTreeMap::<Id, Seen>::new();
    let mut latest_in_partition = HashMap::new();
    for event in history {
        match *event {
            Event::Delivered(delivery) if delivery.reader == reader => {
                let fresh = Seen { first: delivery, counts: Vec::new(), acked_count: None };
                let seen = all.entry(delivery.id).or_insert(fresh);
                if delivery.place != seen.first.place {
                    findings.add(Kind::Duplicated, format!("{:?} and {delivery:?}", seen.first));
                } else if seen.counts.contains(&delivery.count) {
                    let acked = seen.acked_count.is_some();
                    let kind = if acked { Kind::Resurrected } else { Kind::UnmarkedRedelivery };
                    findings.add(kind, format!("seen before with this count: {delivery:?}"));
                } else if reader.ordered && delivery.count == 1 {
                    let partition = delivery.place.map(|(partition, _)| partition);
                    let latest = latest_in_partition.insert(partition, delivery.id);
                    if let Some(latest) = latest.filter(|latest| *latest > delivery.id) {
                        findings.add(Kind::Reordered, format!("after {latest:?}: {delivery:?}"));
                    }
                }
                seen.counts.push(delivery.count);
            }
            Event::Acked(delivery) if delivery.reader == reader => {
                let seen = all.get_mut(&delivery.id).expect("an ack follows its delivery");
                seen.acked_count = Some(seen.acked_count.unwrap_or(u32::MAX).min(delivery.count));
            }
            _ => {}
        }
    }
    // Counts, not arrival, say which delivery came later: a slow consumer may get to its stale
    // copy long after another has acked the redelivery.
    for Seen { first, counts, acked_count } in all.values() {
        if let Some(acked) = acked_count.filter(|acked| counts.iter().any(|count| count > acked)) {
            let detail = format!("delivery {acked} was acked, of {counts:?}: {first:?}");
            findings.add(Kind::Resurrected, detail);
        }
    }
    all
}

fn check_offsets(seen: &BTreeMap<Id, Seen>, findings: &mut Findings) {
    let mut next_in_partition = HashMap::new();
    for Seen { first, .. } in seen.values() {
        let Some((partition, offset)) = first.place else { continue };
        let expected = next_in_partition.insert(partition, offset + 1).unwrap_or(0);
        if offset != expected {
            findings.add(Kind::OffsetGap, format!("expected offset {expected}: {first:?}"));
        }
    }
}
