use bytes::Bytes;
use holdfast_client::proto::{Code, Failure, Kind, Message, Receipts, exception::Reason};
use holdfast_state::format::{Numbering, change};

use crate::driver::*;

fn send(it: &mut Driver, producer: u64, sequence: u64, body: &str) -> Result<Receipts, Failure> {
    it.send_as("q", vec![message(body)], Some(Numbering { producer, sequence, answered: 0 }))
}

#[test]
fn a_resent_batch_is_stored_once_and_gets_its_first_receipts() {
    let mut it = Driver::new();
    let producer = it.open_producer(0).unwrap();
    let first = send(&mut it, producer, 1, "a");
    it.open_session();
    assert_eq!(send(&mut it, producer, 1, "a"), first);
    assert_eq!(send(&mut it, producer, 3, "c").unwrap_err().code(), Code::Invalid);
    send(&mut it, producer, 2, "b").unwrap();
    assert_eq!(it.held("q"), "a b");
}

#[test]
fn a_refused_batch_stays_refused_after_a_later_one_is_accepted() {
    let mut it = Driver::new();
    it.create(Kind::Queue, "q", "max-messages=1").unwrap();
    let producer = it.open_producer(0).unwrap();
    send(&mut it, producer, 1, "a").unwrap();
    let refused = send(&mut it, producer, 2, "b").unwrap();
    assert!(
        matches!(&refused.exceptions[0].reason, Some(Reason::Refusal(why)) if why.code() == Code::Full)
    );
    it.change(change::Verb::Purge(target("q"))).unwrap();
    send(&mut it, producer, 3, "c").unwrap();
    assert_eq!((send(&mut it, producer, 2, "b"), it.held("q")), (Ok(refused), "c".into()));
}

#[test]
fn an_oversized_message_is_refused_alone() {
    let mut it = Driver::new();
    it.create(Kind::Queue, "q", "max-message-size=3").unwrap();
    let huge = "x".repeat(holdfast_client::limits::MESSAGE_BYTES + 1);
    let refused = it.send("q", &format!("a long {huge} b")).exceptions;
    assert_eq!(refused.iter().map(|it| it.first).collect::<Vec<_>>(), [1, 2]);
    assert_eq!(it.held("q"), "a b");
}

#[test]
fn a_producer_ages_only_while_there_is_a_leader() {
    let mut it = Driver::new();
    let producer = it.open_producer(0).unwrap();
    it.entry(None);
    it.pass(30 * DAY);
    send(&mut it, producer, 1, "a").unwrap();
    it.pass(59 * MINUTE);
    send(&mut it, producer, 2, "b").unwrap();
    it.pass(61 * MINUTE);
    assert_eq!(send(&mut it, producer, 2, "b").unwrap_err().code(), Code::ProducerForgotten);
}

#[test]
fn a_duplicate_id_counts_within_its_window_and_destination() {
    let mut it = Driver::new();
    let once = |it: &mut Driver, to: &str, body: &str| {
        it.send_as(to, vec![Message { duplicate_id: "id".into(), ..message(body) }], None).unwrap()
    };
    let original = once(&mut it, "q", "a").first_id.unwrap();
    once(&mut it, "other", "b");
    it.pass(10 * MINUTE - 1);
    assert_eq!(once(&mut it, "q", "c").exceptions[0].reason, Some(Reason::DuplicateOf(original)));
    it.now_ms += 1;
    once(&mut it, "q", "d");
    it.pass(MINUTE);
    once(&mut it, "q", "e");
    assert_eq!((it.held("q"), it.held("other")), ("a d".into(), "b".into()));
}

#[test]
fn what_was_confirmed_after_a_lost_entry_still_applies() {
    let mut it = Driver::new();
    let producer = it.open_producer(0).unwrap();
    for (sequence, body) in (1..).zip(["a", "b", "c"]) {
        send(&mut it, producer, sequence, body).unwrap();
    }
    for (lost, expected) in [(1, 3), (3, 3), (4, 2), (5, 2)] {
        let folder = tempfile::tempdir().unwrap();
        let mut machine = holdfast_state::Machine::open(folder.path(), true).unwrap();
        let mut log = it.log.clone();
        log[lost].1 = Some(Bytes::new());
        log.iter().enumerate().for_each(|(index, entry)| drop(apply(&mut machine, index, entry)));
        assert_eq!(
            machine.describe("q", Kind::Queue).unwrap().messages,
            expected,
            "without entry {lost}"
        );
    }
}
