use holdfast_client::proto::Kind;

use crate::driver::*;

#[test]
fn the_higher_goes_first_in_a_delivery_and_a_peek_but_not_in_a_journal() {
    let mut it = Driver::new();
    it.defaults("journaling=on").unwrap();
    it.send_all("q", [3, 9, 0, 4, 7, 1, 5, 8, 2, 6].map(|it| urgent(&it.to_string(), it)));
    it.send("q", "plain");
    let expected = "9 8 7 6 5 4 plain 3 2 1 0";
    let consumer = it.consume("q", 20);
    assert_eq!([it.held("q"), it.got(consumer)], [expected; 2]);
    assert_eq!(it.held("JOURNAL_q"), "3 9 0 4 7 1 5 8 2 6 plain");
}

#[test]
fn an_urgent_message_overtakes_even_a_returned_one() {
    let mut it = Driver::new();
    it.send("q", "a b");
    let consumer = it.consume("q", 1);
    it.send_all("q", [urgent("c", 9)]);
    it.nack(consumer, [0]);
    it.ack(consumer, [1]);
    assert_eq!(it.got(consumer), "a c a'");
}

#[test]
fn a_selector_gets_the_higher_first_also_of_a_priority_that_is_new() {
    let mut it = Driver::new();
    it.send("q", "a1 a2");
    let mut picky = Picky::attach(&mut it, from_queue("q", 1), "a");
    picky.look(&mut it);
    it.send_all("q", [urgent("a3", 0), urgent("b", 9), urgent("a4", 8)]);
    for tag in 0..3 {
        it.ack(picky.id, [tag]);
        picky.look(&mut it);
    }
    assert_eq!(it.got(picky.id), "a1 a4 a2 a3");
}

#[test]
fn a_topic_ignores_priority() {
    let mut it = Driver::new();
    it.create(Kind::Topic, "t", "").unwrap();
    it.send_all("t", [urgent("a", 0), urgent("b", 9)]);
    assert_eq!(it.held("t"), "a b");
}

#[test]
fn a_priority_above_nine_is_refused_alone() {
    let mut it = Driver::new();
    it.send_all("q", [urgent("a", u32::MAX), message("b")]);
    assert_eq!(it.held("q"), "b");
}
