//! Checks what one reader got against what its source stored.

use std::collections::{BTreeMap, HashMap};

use super::{Findings, Kind, sends::Sends};
use crate::history::{Delivery, Event, Id, Reader, View};

struct Seen {
    first: Delivery,
    counts: Vec<u32>,
    acked_count: Option<u32>,
}

pub(super) fn check(reader: &Reader, history: &[Event], sends: &Sends, findings: &mut Findings) {
    let sent = || sends.iter().filter(|(_, send)| send.destination == reader.source);
    let ids_give_order = match reader.view {
        View::Source => !sent().any(|(_, send)| send.is_placed_later()),
        View::Journal => !sent().any(|(_, send)| send.transactional),
        View::DeadLetters => false,
    };
    let seen = follow(reader, ids_give_order, history, findings);
    check_offsets(&seen, ids_give_order, findings);

    let mut stored: Vec<_> =
        sent().filter_map(|(label, send)| Some((send.id?, label, send))).collect();
    // A source with transactions is journaled throughout, so its journal's numbers leave no gap.
    let claimed = |id: &Id| seen.get(id).map_or(u64::MAX, |seen| seen.first.acceptance_number);
    stored.sort_by_key(|(id, ..)| (if ids_give_order { 0 } else { claimed(id) }, *id));
    for ((id, label, send), number) in stored.into_iter().zip(1..) {
        let journaled = if send.transactional { Some(true) } else { send.journaled };
        let (kind, wrong) = match (reader.view, journaled, seen.get(&id)) {
            (View::Source, _, None) => (Kind::Lost, "never got it".into()),
            (View::Journal, Some(true), None) => (Kind::JournalGap, "lacks it".into()),
            (View::Journal, Some(false), Some(_)) => {
                (Kind::Phantom, "has it, with journaling off".into())
            }
            (View::Journal, _, Some(Seen { first, .. })) if first.acceptance_number != number => {
                (Kind::JournalGap, format!("numbers it {}, not {number}", first.acceptance_number))
            }
            (View::DeadLetters, _, None) if send.condemned => {
                (Kind::Lost, "never got it, though it was given up".into())
            }
            (View::DeadLetters, _, Some(_)) if !send.condemned => {
                (Kind::DeadLettered, "has it, though it is healthy".into())
            }
            _ => continue,
        };
        findings.add(kind, format!("{label} is stored as {id:?}, but {} {wrong}", reader.name));
    }
}

fn follow(
    reader: &Reader,
    ids_give_order: bool,
    history: &[Event],
    findings: &mut Findings,
) -> BTreeMap<Id, Seen> {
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
                    let offset = delivery.place.map(|(_, offset)| offset);
                    let rank = match (reader.view, offset) {
                        _ if ids_give_order => Some(delivery.id),
                        (View::Journal, _) => Some((delivery.acceptance_number, 0)),
                        (_, offset) => offset.map(|offset| (offset, 0)),
                    };
                    let latest = latest_in_partition.insert(partition, rank);
                    if let Some(latest) = latest.filter(|latest| *latest > rank) {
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

fn check_offsets(seen: &BTreeMap<Id, Seen>, ids_give_order: bool, findings: &mut Findings) {
    let (mut next_in_partition, mut seen) = (HashMap::new(), Vec::from_iter(seen.values()));
    if !ids_give_order {
        seen.sort_by_key(|seen| seen.first.place);
    }
    for Seen { first, .. } in seen {
        let Some((partition, offset)) = first.place else { continue };
        let expected = next_in_partition.insert(partition, offset + 1).unwrap_or(0);
        if offset != expected {
            findings.add(Kind::OffsetGap, format!("expected offset {expected}: {first:?}"));
        }
    }
}
