//! Exclusive and paused destinations.

use holdfast_client::proto::Kind;

use crate::driver::*;

#[test]
fn an_exclusive_queue_serves_the_first_consumer_and_then_the_next() {
    let mut it = Driver::new();
    it.create(Kind::Queue, "q", "exclusive=on").unwrap();
    let [first, second, third] = [(); 3].map(|()| it.consume("q", 1));
    let mut picky = Picky::attach(&mut it, from_queue("q", 1), "b");
    it.send("q", "a b");
    assert_eq!((it.got(first), picky.look(&mut it)), ("a".into(), 0));
    it.detach(first);
    assert_eq!([it.got(second), it.got(third)], ["a'", ""]);
    it.policy("q", "exclusive=off").unwrap();
    it.edit("q", "exclusive=inherit").unwrap();
    assert_eq!(it.got(third), "b");
}

#[test]
fn a_paused_destination_accepts_and_delivers_once_resumed() {
    let mut it = Driver::new();
    it.policy("#", "paused=on journaling=on").unwrap();
    let [queue, topic] = [from_queue("q", 5), durable("t", "s")].map(|to| it.attach(to).unwrap());
    let journal = it.consume("JOURNAL_q", 5);
    it.send("q", "a");
    it.send("t", "b");
    assert_eq!([queue, topic, journal].map(|id| it.got(id)), ["", "", "a"]);
    it.policy("#", "paused=off").unwrap();
    assert_eq!([queue, topic].map(|id| it.got(id)), ["a", "b"]);
}

#[test]
fn a_claim_made_before_a_pause_takes_nothing() {
    let mut it = Driver::new();
    it.send("q", "a");
    let mut picky = Picky::attach(&mut it, from_queue("q", 1), "a");
    let offer = picky.choose(&it).unwrap();
    it.edit("q", "paused=on").unwrap();
    picky.claim(&mut it, &offer);
    assert_eq!(it.got(picky.id), "");
    it.edit("q", "paused=off").unwrap();
    picky.look(&mut it);
    assert_eq!(it.got(picky.id), "a");
}
