use holdfast_client::proto::{Fate, Kind, origin::Reason};

use crate::driver::*;

#[test]
fn an_expired_message_goes_from_anywhere_in_the_queue_but_not_from_its_journal() {
    let mut it = Driver::new();
    it.defaults("journaling=on").unwrap();
    it.send_all("q", [message("a"), expiring("b", SECOND), message("c")]);
    it.pass(SECOND);
    assert_eq!(it.fates("b"), [("q".into(), Fate::Expired), ("JOURNAL_q".into(), Fate::Held)]);
    let reader = it.consume("JOURNAL_q", 5);
    assert_eq!([it.held("q"), it.got(reader)], ["a c", "a b c"]);
}

#[test]
fn none_is_delivered_between_its_expiry_and_the_sweep() {
    let mut it = Driver::new();
    it.create(Kind::Queue, "q", "expiry-queue=stale").unwrap();
    it.send_all("q", [expiring("a", 10), message("b"), expiring("c", 10)]);
    it.now_ms += 10;
    let consumer = it.consume("q", 5);
    assert_eq!([it.got(consumer), it.held("stale")], ["b", "a c"]);
}

#[test]
fn a_message_does_not_expire_again_in_the_expiry_queue() {
    let mut it = Driver::new();
    it.defaults("expiry-queue=stale").unwrap();
    it.send_all("q", [expiring("a", SECOND)]);
    it.pass(DAY);
    let reader = it.consume("stale", 1);
    assert_eq!(it.take(reader)[0].origin.as_ref().unwrap().reason(), Reason::Expired);
}

#[test]
fn one_in_flight_may_still_be_acked_and_expires_if_it_returns() {
    let mut it = Driver::new();
    it.send_all("q", [expiring("a", SECOND), expiring("b", SECOND)]);
    let consumer = it.consume("q", 2);
    it.pass(MINUTE);
    it.ack(consumer, [0]);
    it.detach(consumer);
    it.pass(5 * SECOND);
    assert_eq!([it.fates("a")[0].1, it.fates("b")[0].1], [Fate::Acked, Fate::Expired]);
}

#[test]
fn an_expired_message_waits_for_an_expiry_queue_that_can_take_it() {
    let mut it = Driver::new();
    it.create(Kind::Topic, "stale", "").unwrap();
    it.create(Kind::Queue, "q", "expiry-queue=stale").unwrap();
    it.send_all("q", [expiring("a", SECOND)]);
    it.pass(MINUTE);
    let consumer = it.consume("q", 1);
    assert_eq!([it.got(consumer), it.held("q")], ["", "a"]);
    it.delete("stale").unwrap();
    it.pass(5 * SECOND);
    assert_eq!([it.held("q"), it.held("stale")], ["", "a"]);
}

#[test]
fn a_topic_keeps_an_expired_message_and_subscriptions_pass_it_over() {
    let mut it = Driver::new();
    it.create(Kind::Topic, "t", "").unwrap();
    it.send_all("t", [expiring("a", SECOND), message("b")]);
    it.pass(SECOND);
    let subscriber = it.attach(durable("t", "s")).unwrap();
    assert_eq!([it.got(subscriber), it.held("t")], ["b", "a b"]);
}

#[test]
fn a_far_expiry_is_kept_and_leaves_no_timer_behind_a_consumed_message() {
    let mut it = Driver::new();
    it.send_all("q", [expiring("a", 3 * DAY), expiring("b", u64::MAX)]);
    (0..5).for_each(|_| _ = it.pass(DAY / 2));
    assert_eq!(it.held("q"), "a b");
    it.pass(DAY / 2);
    assert_eq!(it.held("q"), "b");
    it.drain("q");
    assert_eq!(it.leftovers(), [""; 0]);
}
