use holdfast_client::proto::{Attach, Code, Kind, Resume, Settle};
use holdfast_state::{
    Effect, Reply,
    format::{Detach, GiveUp, change, command::Verb},
};

use crate::driver::*;

fn resuming(attempt: u64, consumer_id: u64, next_tag: u64) -> Attach {
    Attach {
        resume: Some(Resume { key: "me".into(), attempt, consumer_id, next_tag }),
        ..from_queue("q", 10)
    }
}

#[test]
fn a_consumer_gets_no_more_than_its_prefetch_until_it_acks() {
    let mut it = Driver::new();
    it.send("q", "a b c d e");
    let consumer = it.attach(from_queue("q", 2)).unwrap();
    assert_eq!(it.got(consumer), "a b");
    it.ack(consumer, [1]);
    assert_eq!(it.got(consumer), "c");
    assert_eq!(it.held("q"), "a c d e");
    assert_eq!((it.show("q").messages, it.show("q").in_flight, it.show("q").bytes), (4, 2, 4));
}

#[test]
fn prefetch_in_bytes_and_the_total_limit_hold() {
    let mut it = Driver::new();
    it.send("q", "aaaa bbbb cccc dddd eeee");
    let consumer =
        it.attach(Attach { prefetch_bytes: 5, limit: Some(3), ..from_queue("q", 10) }).unwrap();
    assert_eq!(it.got(consumer), "aaaa bbbb");
    it.ack(consumer, [0, 1]);
    assert_eq!(it.got(consumer), "cccc");
}

#[test]
fn competing_consumers_share_evenly_and_take_turns() {
    let mut it = Driver::new();
    let [one, two] = [(); 2].map(|()| it.attach(from_queue("q", 10)).unwrap());
    it.send("q", "a b c d");
    it.send("q", "e");
    it.send("q", "f");
    assert_eq!((it.got(one), it.got(two)), ("a b e".into(), "c d f".into()));
}

#[test]
fn acking_only_the_tenth_returns_the_other_nine_marked() {
    let mut it = Driver::new();
    it.send("q", "0 1 2 3 4 5 6 7 8 9");
    let first = it.attach(from_queue("q", 10)).unwrap();
    it.ack(first, [9]);
    it.open_session();
    let second = it.attach(from_queue("q", 10)).unwrap();
    assert_eq!(it.got(second), "0' 1' 2' 3' 4' 5' 6' 7' 8'");
}

#[test]
fn a_nack_counts_and_a_release_does_not() {
    let mut it = Driver::new();
    it.send("q", "a b c");
    let consumer = it.attach(from_queue("q", 2)).unwrap();
    it.settle(consumer, Settle { nack: tags([0]), release: tags([1]), ..Settle::default() })
        .unwrap();
    assert_eq!(it.got(consumer), "a b a' b");
}

#[test]
fn a_stale_ack_cannot_settle_a_later_delivery() {
    let mut it = Driver::new();
    it.send("q", "a");
    let first = it.attach(from_queue("q", 1)).unwrap();
    it.settle(first, Settle { nack: tags([0]), ..Settle::default() }).unwrap();
    it.ack(first, [0]);
    it.detach(first);
    let second = it.attach(from_queue("q", 1)).unwrap();
    assert!(it.settle(first, Settle { ack: tags([0, 1]), ..Settle::default() }).is_err());
    assert_eq!((it.got(second), it.held("q")), ("a''".into(), "a".into()));
}

#[test]
fn a_resumed_consumer_keeps_what_it_received_and_gets_the_rest_again() {
    let mut it = Driver::new();
    it.send("q", "a b c d");
    let consumer = it.attach(resuming(1, 0, 0)).unwrap();
    it.take(consumer);
    assert_eq!(it.attach(resuming(3, consumer, 2)), Ok(consumer));
    assert_eq!(it.got(consumer), "c d");

    assert_eq!(it.attach(resuming(2, consumer, 0)).unwrap_err().code(), Code::Conflict);
    it.run(Verb::Detach(Detach { consumer, attempt: 1, crashed: true })).unwrap();
    it.ack(consumer, [0, 1]);
    assert_eq!(it.held("q"), "c d");
}

#[test]
fn a_submission_applies_once_and_only_in_its_turn() {
    let mut it = Driver::new();
    let verb = it.send_verb("q", vec![message("a")], None);
    let [first, second] = [(); 2].map(|()| it.submission(verb.clone()));
    assert_eq!(it.entry(Some(second.clone())), [Effect::Skipped { session: it.session }]);
    for submission in [&first, &first, &second, &first] {
        it.entry(Some(submission.clone()));
    }
    assert_eq!(it.show("q").messages, 2);

    let late = it.submission(verb);
    it.open_session();
    it.entry(Some(late));
    assert_eq!(it.show("q").messages, 2);
}

#[test]
fn a_purge_empties_at_once_and_frees_the_bodies_in_bounded_steps() {
    let mut it = Driver::new();
    it.create(Kind::Queue, "q", "").unwrap();
    for _ in 0..5000 {
        it.send("q", "old");
    }
    assert_eq!(it.change(change::Verb::Purge(target("q"))), Ok(Reply::Changed(5000)));
    let kept = it.send("q", "new").first_id.unwrap();
    assert_eq!(it.held("q"), "new");
    assert_eq!(it.pass(0), 2);
    assert_eq!(it.live(), [kept]);
    assert!(it.machine.take_released().iter().map(|(_, bytes)| bytes).sum::<u64>() >= 3 * 5000);
}

#[test]
fn deleting_dismisses_consumers_and_frees_the_name() {
    let mut it = Driver::new();
    it.send("q", "a b");
    let consumer = it.attach(from_queue("q", 1)).unwrap();
    assert_eq!(it.change(change::Verb::Delete(target("q"))), Ok(Reply::Changed(2)));
    it.create(Kind::Topic, "q", "").unwrap();
    it.pass(0);
    assert_eq!(it.dismissed, [consumer]);
    assert_eq!((it.live(), it.show("q").kind()), (vec![], Kind::Topic));
}

#[test]
fn a_message_that_is_given_up_leaves_every_destination_and_blocks_nothing() {
    let mut it = Driver::new();
    it.create(Kind::Queue, "q", "journaling=on").unwrap();
    let mut lost = it.send("q", "a b c").first_id.unwrap();
    lost.position += 1;
    assert_eq!(it.machine.holders(&lost).unwrap(), ["q", "JOURNAL_q"]);
    it.run(Verb::GiveUp(GiveUp { messages: vec![lost] })).unwrap();
    let consumer = it.attach(from_queue("q", 10)).unwrap();
    assert_eq!((it.got(consumer), it.held("JOURNAL_q")), ("a c".into(), "a c".into()));
}

#[test]
fn one_entry_delivers_a_bounded_number_of_runs_and_sweeps_do_the_rest() {
    let mut it = Driver::new();
    it.create(Kind::Topic, "t", "partitions=1000 trace=off").unwrap();
    for _ in 0..17 {
        it.send("t", &["x"; 1000].join(" "));
    }
    let consumer = it.attach(Attach { prefetch: 65_536, ..durable("t", "s") }).unwrap();
    let at_once = it.take(consumer).len();
    it.pass(0);
    assert_eq!((at_once, at_once + it.take(consumer).len()), (16_384, 17_000));
}
