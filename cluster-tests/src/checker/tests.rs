//! The checker must find each kind of fault, and only where there is one.

use super::{Kind, check};
use crate::history::{Delivery, Event, Event::*, Label, Outcome, Reader, View, Work};

const QUEUE: &Reader = &Reader { name: "queue", source: "q", view: View::Source, ordered: true };
const SHARED: &Reader = &Reader { ordered: false, ..*QUEUE };
const JOURNAL: &Reader = &Reader { name: "journal", view: View::Journal, ..*QUEUE };
const DEAD: &Reader = &Reader { name: "dead", view: View::DeadLetters, ..*QUEUE };
const INPUT: &Reader = &Reader { name: "input", source: "input", ..*SHARED };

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
    Delivery { reader, label, id, count: 1, place: None, acceptance_number: sequence, seen_ms: 0 }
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

#[test]
fn a_scheduled_message_may_be_overtaken_but_not_early() {
    let at = |reader, seen_ms| Delivered(Delivery { seen_ms, ..nth(reader, 1) });
    let scheduled = || Scheduled(label(1), 5000);
    after_two_sends(QUEUE, &[scheduled(), get(QUEUE, 2), at(QUEUE, 5000)], &[]);
    after_two_sends(QUEUE, &[scheduled(), get(QUEUE, 2), at(QUEUE, 4000)], &[Kind::Early]);
    after_two_sends(QUEUE, &[scheduled(), get(QUEUE, 2)], &[Kind::Lost]);
    after_two_sends(JOURNAL, &[scheduled(), at(JOURNAL, 0), get(JOURNAL, 2)], &[]);
}

#[test]
fn the_dead_letters_are_exactly_the_messages_that_were_given_up() {
    let condemned = || Condemned(label(2));
    after_two_sends(DEAD, &[condemned(), get(DEAD, 2)], &[]);
    after_two_sends(DEAD, &[condemned()], &[Kind::Lost]);
    after_two_sends(DEAD, &[condemned(), get(DEAD, 2), get(DEAD, 1)], &[Kind::DeadLettered]);
    let twice = [condemned(), get(DEAD, 2), Acked(nth(DEAD, 2)), get(DEAD, 2)];
    after_two_sends(DEAD, &twice, &[Kind::Resurrected]);
}

fn input(count: u32) -> Delivery {
    Delivery { label: Label { producer: 0, sequence: 1 }, count, ..nth(INPUT, 0) }
}

fn enlist(transaction: u32, sequence: u64) -> Event {
    Enlisted(transaction, Work::Send(label(sequence)))
}

/// Judges what follows a transaction that acks one message and sends two.
#[track_caller]
fn after_a_transaction(rest: &[&[Event]], expected: &[Kind]) {
    let ack =
        [Offered(input(1).label, "input"), Delivered(input(1)), Enlisted(7, Work::Ack(input(1)))];
    let sends = [offer(1), enlist(7, 1), offer(2), enlist(7, 2)];
    expect(QUEUE, &[&ack[..], &sends, &rest.concat()].concat(), expected);
}

#[test]
fn a_transaction_takes_effect_whole_and_as_its_client_was_told() {
    let (both, one) = (&[get(QUEUE, 1), get(QUEUE, 2)][..], &[get(QUEUE, 2)][..]);
    let returned = &[Delivered(input(2))][..];
    let (committed, in_doubt) = (&[Committing(7), Decided(7, true)][..], &[Committing(7)][..]);
    let refused = &[Committing(7), Decided(7, false)][..];
    for sound in [
        [committed, both],
        [in_doubt, both],
        [in_doubt, returned],
        [refused, returned],
        [&[], returned],
    ] {
        after_a_transaction(&sound, &[]);
    }
    let torn: [&[&[Event]]; 9] = [
        &[committed, one],
        &[committed, returned],
        &[committed, both, returned],
        &[in_doubt, one],
        &[in_doubt],
        &[in_doubt, both, returned],
        &[refused, both],
        &[refused],
        &[],
    ];
    torn.iter().for_each(|history| after_a_transaction(history, &[Kind::NotAtomic]));
}

#[test]
fn nothing_of_a_transaction_shows_before_its_commit() {
    let history = [get(QUEUE, 1), Committing(7), Decided(7, true), get(QUEUE, 2)];
    after_a_transaction(&[&history], &[Kind::Early]);
}

#[test]
fn a_prepared_branch_must_be_found_again() {
    after_a_transaction(&[&[Prepared(7), Decided(7, false), Delivered(input(2))]], &[]);
    after_a_transaction(&[&[Prepared(7), Delivered(input(2))]], &[Kind::Lost]);
}

#[test]
fn a_journal_has_each_transaction_in_one_piece_in_the_order_of_commits() {
    let journal_has = |places: &[(u64, u64)], expected: &[Kind]| {
        let mut history =
            vec![offer(1), enlist(7, 1), offer(2), enlist(7, 2), offer(3), enlist(8, 3)];
        history.extend([Committing(7), Committing(8), get(QUEUE, 1), get(QUEUE, 2), get(QUEUE, 3)]);
        history.extend(places.iter().map(|&(sequence, acceptance_number)| {
            Delivered(Delivery { acceptance_number, ..nth(JOURNAL, sequence) })
        }));
        expect(JOURNAL, &history, expected);
    };
    journal_has(&[(3, 1), (1, 2), (2, 3)], &[]);
    journal_has(&[(1, 1), (2, 2)], &[Kind::JournalGap]);
    journal_has(&[(1, 1), (2, 2), (3, 4)], &[Kind::JournalGap]);
    journal_has(&[(1, 1), (3, 2), (2, 3)], &[Kind::NotAtomic]);
    journal_has(&[(1, 2), (2, 3), (3, 1)], &[Kind::Reordered]);
}
