//! The checker must find each kind of fault, and only where there is one.

use super::{Kind, check};
use crate::history::{Delivery, Event, Event::*, Label, Outcome, Reader};

const QUEUE: &Reader = &Reader { name: "queue", source: "q", journal: false, ordered: true };
const SHARED: &Reader = &Reader { ordered: false, ..*QUEUE };
const JOURNAL: &Reader = &Reader { name: "journal", journal: true, ..*QUEUE };

fn label(sequence: u64) -> Label {
    Label { producer: 1, sequence }
}

fn offer(sequence: u64) -> Event {
    Offered(label(sequence), "q")
}

fn confirm(sequence: u64) -> Event {
    Answered(label(sequence), Outcome::Confirmed((sequence, 1)))
}

/// The nth message as it should arrive.
fn nth(reader: &'static Reader, sequence: u64) -> Delivery {
    let (label, id) = (label(sequence), (sequence, 1));
    Delivery { reader, label, id, count: 1, place: None, acceptance_number: sequence }
}

fn get(reader: &'static Reader, sequence: u64) -> Event {
    Delivered(nth(reader, sequence))
}

#[track_caller]
fn expect(reader: &'static Reader, history: &[Event], expected: &[Kind]) {
    let violations = check(&[reader], history);
    let kinds: Vec<_> = violations.iter().map(|violation| violation.kind).collect();
    assert_eq!(kinds, expected, "{violations:#?}");
}

/// Judges what follows two confirmed sends, with journaling on.
#[track_caller]
fn after_two_sends(reader: &'static Reader, rest: &[Event], expected: &[Kind]) {
    let sends = [Switched("q", true), offer(1), offer(2), confirm(1), confirm(2)];
    expect(reader, &[&sends, rest].concat(), expected);
}

#[test]
fn a_confirmed_message_must_arrive() {
    after_two_sends(QUEUE, &[get(QUEUE, 1), get(QUEUE, 2)], &[]);
    after_two_sends(QUEUE, &[get(QUEUE, 1)], &[Kind::Lost]);
}

#[test]
fn an_unknown_outcome_may_go_either_way_but_only_one() {
    let unknown = || Answered(label(1), Outcome::Unknown);
    expect(QUEUE, &[offer(1), unknown()], &[]);
    expect(QUEUE, &[offer(1), unknown(), get(QUEUE, 1)], &[]);
    expect(QUEUE, &[offer(1), unknown(), get(JOURNAL, 1)], &[Kind::Lost]);
}

#[test]
fn a_message_under_two_ids_or_offsets_is_duplicated() {
    let copy = Delivered(Delivery { id: (3, 1), ..nth(QUEUE, 2) });
    after_two_sends(QUEUE, &[get(QUEUE, 1), get(QUEUE, 2), copy], &[Kind::Duplicated]);

    let retried = Answered(label(2), Outcome::Confirmed((3, 1)));
    after_two_sends(QUEUE, &[offer(2), retried, get(QUEUE, 1), get(QUEUE, 2)], &[Kind::Duplicated]);

    let at = |offset| Delivered(Delivery { place: Some((0, offset)), ..nth(QUEUE, 1) });
    expect(QUEUE, &[offer(1), at(0), at(1)], &[Kind::Duplicated]);
}

#[test]
fn storing_against_a_producers_order_or_real_time_is_reordering() {
    let late = Delivered(Delivery { id: (9, 1), ..nth(QUEUE, 1) });
    expect(QUEUE, &[offer(1), offer(2), get(QUEUE, 2), late], &[Kind::Reordered]);

    let other = Label { producer: 2, sequence: 1 };
    let (offered, stored) = (Offered(other, "r"), Answered(other, Outcome::Confirmed((0, 1))));
    expect(QUEUE, &[offer(1), offered.clone(), confirm(1), stored.clone(), get(QUEUE, 1)], &[]);
    expect(QUEUE, &[offer(1), confirm(1), offered, stored, get(QUEUE, 1)], &[Kind::Reordered]);
}

#[test]
fn only_a_sole_consumers_first_deliveries_must_be_in_order() {
    after_two_sends(QUEUE, &[get(QUEUE, 2), get(QUEUE, 1)], &[Kind::Reordered]);
    after_two_sends(SHARED, &[get(SHARED, 2), get(SHARED, 1)], &[]);
    let again = Delivered(Delivery { count: 2, ..nth(QUEUE, 1) });
    after_two_sends(QUEUE, &[get(QUEUE, 2), again], &[]);
}

#[test]
fn a_repeat_must_be_marked() {
    let again = Delivered(Delivery { count: 2, ..nth(QUEUE, 1) });
    expect(QUEUE, &[offer(1), get(QUEUE, 1), again], &[]);
    expect(QUEUE, &[offer(1), get(QUEUE, 1), get(QUEUE, 1)], &[Kind::UnmarkedRedelivery]);
}

#[test]
fn a_delivery_after_the_acked_one_is_a_resurrection() {
    let (first, second) = (nth(SHARED, 1), Delivery { count: 2, ..nth(SHARED, 1) });
    for again in [first, second] {
        let history = [offer(1), Delivered(first), Acked(first), Delivered(again)];
        expect(SHARED, &history, &[Kind::Resurrected]);
    }
    let confirmed_late = [offer(1), Delivered(first), Delivered(second), Acked(first)];
    expect(SHARED, &confirmed_late, &[Kind::Resurrected]);
    let stale_copy = [offer(1), Delivered(second), Acked(second), Delivered(first)];
    expect(SHARED, &stale_copy, &[]);
}

#[test]
fn what_was_refused_garbled_or_not_sent_there_is_a_phantom() {
    let refused = Answered(label(1), Outcome::Refused);
    expect(QUEUE, &[offer(1), refused, get(QUEUE, 1)], &[Kind::Phantom]);
    expect(QUEUE, &[get(QUEUE, 1)], &[Kind::Phantom]);
    expect(QUEUE, &[Offered(label(1), "r"), get(QUEUE, 1)], &[Kind::Phantom]);
    expect(QUEUE, &[Garbled(QUEUE, (1, 1))], &[Kind::Phantom]);
}

#[test]
fn a_journal_must_hold_and_number_what_was_sent_while_it_was_on() {
    after_two_sends(JOURNAL, &[get(JOURNAL, 1), get(JOURNAL, 2)], &[]);
    after_two_sends(JOURNAL, &[get(JOURNAL, 2)], &[Kind::JournalGap]);
    let skipping = Delivered(Delivery { acceptance_number: 3, ..nth(JOURNAL, 2) });
    after_two_sends(JOURNAL, &[get(JOURNAL, 1), skipping], &[Kind::JournalGap]);
}

#[test]
fn a_journal_may_go_either_way_only_while_it_is_being_switched() {
    let (on, off) = (|| Switched("q", true), || Switched("q", false));
    expect(JOURNAL, &[on(), offer(1), Switching("q"), confirm(1)], &[]);
    expect(JOURNAL, &[off(), Switching("q"), offer(1), on(), confirm(1)], &[]);
    expect(
        JOURNAL,
        &[on(), offer(1), Switching("q"), off(), Switching("q"), on(), confirm(1)],
        &[],
    );
    expect(JOURNAL, &[off(), offer(1), confirm(1), get(JOURNAL, 1)], &[Kind::Phantom]);
}

#[test]
fn offsets_must_count_each_partitions_messages() {
    let at = |sequence, place| Delivered(Delivery { place: Some(place), ..nth(QUEUE, sequence) });
    after_two_sends(QUEUE, &[at(2, (1, 0)), at(1, (0, 0))], &[]);
    after_two_sends(QUEUE, &[at(1, (0, 0)), at(2, (0, 2))], &[Kind::OffsetGap]);
}

#[test]
fn differing_replicas_and_failed_calls_are_reported() {
    expect(QUEUE, &[Compared(vec![])], &[]);
    expect(QUEUE, &[Compared(vec!["queue \"q\"".into()])], &[Kind::Diverged]);
    expect(QUEUE, &[Failed("no leader".into())], &[Kind::Failed]);
}
