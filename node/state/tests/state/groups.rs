use holdfast_client::proto::{Handling, Kind, Message, decide_request::Decision};

use crate::driver::*;

/// Each word is in the group of its last letter.
fn grouped(words: &str) -> Vec<Message> {
    let group = |word: &str| word[word.len() - 1..].into();
    let each = words.split(' ');
    each.map(|word| handled(word, Handling { group: group(word), ..Handling::default() })).collect()
}

#[test]
fn a_group_waits_for_its_consumer_and_others_go_on() {
    let mut it = Driver::new();
    it.send_all("q", grouped("1x 2x 3x 1y"));
    it.send("q", "plain");
    let [one, two] = [1, 5].map(|prefetch| it.consume("q", prefetch));
    assert_eq!([it.got(one), it.got(two)], ["1x", "1y plain"]);
    it.detach(one);
    assert_eq!(it.got(two), "1x' 2x 3x");
}

#[test]
fn an_idle_group_returns_to_the_same_consumer() {
    let mut it = Driver::new();
    let consumers = [(); 3].map(|()| it.consume("q", 5));
    let takers = [0, 1, 2, 3].map(|tag| {
        it.send_all("q", grouped("x"));
        let taker = consumers.into_iter().find(|&id| !it.take(id).is_empty()).unwrap();
        it.ack(taker, [tag]);
        taker
    });
    assert_eq!(takers, [takers[0]; 4]);
}

#[test]
fn nobody_gets_more_of_a_group_while_one_of_it_waits_out_a_delay() {
    let mut it = Driver::new();
    it.create(Kind::Queue, "q", "redelivery-delay=1s").unwrap();
    let consumer = it.consume("q", 5);
    it.send_all("q", grouped("1x"));
    it.nack(consumer, [0]);
    it.send_all("q", grouped("2x 1y"));
    assert_eq!(it.got(consumer), "1x 1y");
    it.pass(SECOND);
    assert_eq!(it.got(consumer), "1x' 2x");
}

#[test]
fn removing_a_delayed_message_frees_its_group() {
    let mut it = Driver::new();
    it.create(Kind::Queue, "q", "redelivery-delay=1h").unwrap();
    let consumer = it.consume("q", 5);
    it.send_all("q", grouped("1y 1x"));
    it.nack(consumer, [1]);
    it.send_all("q", grouped("2x"));
    it.shift("q", "1x", None);
    assert_eq!((it.got(consumer), it.show("q").delayed), ("1y 1x 2x".into(), 0));
}

#[test]
fn a_group_stays_with_its_consumer_until_a_transactions_ack_is_decided() {
    let mut it = Driver::new();
    it.send_all("q", grouped("1x"));
    let (one, id) = (it.consume("q", 1), it.begin());
    it.add_acks(id, one, [0]).unwrap();
    it.detach(one);
    it.send_all("q", grouped("2x"));
    let two = it.consume("q", 5);
    it.decide(id, Decision::RollBack).unwrap();
    assert_eq!(it.got(two), "1x' 2x");
}

#[test]
fn a_selector_waits_at_a_match_whose_group_another_has() {
    let mut it = Driver::new();
    it.send_all("q", grouped("a1x a2x"));
    let [mut one, mut two] =
        [1, 5].map(|it_has| Picky::attach(&mut it, from_queue("q", it_has), "a"));
    one.look(&mut it);
    two.look(&mut it);
    assert_eq!([it.got(one.id), it.got(two.id)], ["a1x", ""]);
    it.ack(one.id, [0]);
    two.look(&mut it);
    assert_eq!(it.got(two.id), "a2x");
}

#[test]
fn a_claim_does_not_overtake_what_returned_while_it_was_on_its_way() {
    let mut it = Driver::new();
    it.send_all("q", grouped("a1x a2x"));
    let plain = it.consume("q", 1);
    let mut picky = Picky::attach(&mut it, from_queue("q", 5), "a");
    let offer = picky.choose(&it).unwrap();
    it.detach(plain);
    picky.claim(&mut it, &offer);
    picky.look(&mut it);
    assert_eq!(it.got(picky.id), "a1x' a2x");
}

#[test]
fn what_was_passed_over_reaches_a_selector_when_no_other_consumer_is_served() {
    for settings in ["exclusive=off", "exclusive=on"] {
        let mut it = Driver::new();
        it.create(Kind::Queue, "q", &format!("redelivery-delay=1s {settings}")).unwrap();
        let plain = it.consume("q", 5);
        let mut picky = Picky::attach(&mut it, from_queue("q", 5), "a");
        if settings == "exclusive=on" {
            it.consume("q", 5);
        }
        it.send_all("q", grouped("a1x"));
        it.nack(plain, [0]);
        it.send_all("q", grouped("a2x"));
        it.detach(plain);
        it.pass(SECOND);
        picky.look(&mut it);
        assert_eq!(it.got(picky.id), "a1x' a2x", "{settings}");
    }
}

#[test]
fn a_deep_group_is_passed_over_in_bounded_steps() {
    let mut it = Driver::new();
    let busy = it.consume("q", 1);
    (0..40).for_each(|_| _ = it.send_all("q", vec![grouped("x").remove(0); 4000]));
    it.send_all("q", grouped("y"));
    let other = it.consume("q", 1);
    assert_eq!([it.got(busy), it.got(other)], ["x", ""]);
    it.pass(0);
    assert_eq!(it.got(other), "y");
}
