use holdfast_client::proto::{Attach, Code, Kind, decide_request::Decision};

use crate::driver::*;

#[test]
fn a_pattern_gets_what_enters_matching_topics_from_then_on_in_one_order() {
    let mut it = Driver::with_history();
    it.create(Kind::Topic, "p.a", "partitions=3 journaling=on").unwrap();
    it.send("p.a", "before");
    let subscriber = it.attach(durable("#", "s")).unwrap();
    it.create(Kind::Topic, "p.b", "").unwrap();
    for (to, words) in [("p.a", "1 2 3"), ("p.queue", "no"), ("p.b", "4"), ("p.a", "5")] {
        it.send(to, words);
    }
    let got = it.take(subscriber);
    let each = got.iter().map(|it| (&*it.body, &*it.origin.as_ref().unwrap().destination));
    assert!(each.eq([("1", "p.a"), ("2", "p.a"), ("3", "p.a"), ("4", "p.b"), ("5", "p.a")]));
    assert_eq!(it.history(""), "before 1 2 3 no 4 5");
}

#[test]
fn it_gets_scheduled_and_transacted_messages_when_they_enter() {
    let mut it = Driver::new();
    it.create(Kind::Topic, "p.a", "").unwrap();
    let (subscriber, id) = (it.attach(durable("p.*", "s")).unwrap(), it.begin());
    it.send_all("p.a", [delayed("late", SECOND)]);
    it.add(id, "p.a", "committed").unwrap();
    it.send("p.a", "now");
    it.decide(id, Decision::Commit).unwrap();
    it.pass(SECOND);
    assert_eq!(it.got(subscriber), "now committed late");
}

#[test]
fn a_message_stays_until_all_the_patterns_subscriptions_have_acked_it() {
    let mut it = Driver::new();
    it.create(Kind::Topic, "p.a", "").unwrap();
    let subscribers = ["one", "two"].map(|name| it.attach(durable("p.*", name)).unwrap());
    it.send("p.a", "a");
    it.delete("p.a").unwrap();
    for subscriber in subscribers {
        it.pass(100 * DAY);
        assert_eq!(it.on_disk(), "a");
        it.ack(subscriber, [0]);
    }
    it.pass(0);
    assert_eq!(it.on_disk(), "");
}

#[test]
fn a_pattern_goes_some_time_after_its_last_subscription() {
    let mut it = Driver::new();
    it.create(Kind::Topic, "p.a", "retention=1s").unwrap();
    let subscriber = it.consume("p.*", 1);
    it.send("p.a", "a");
    it.detach(subscriber);
    it.pass(MINUTE);
    assert_eq!((it.exists("p.*"), it.leftovers()), (false, vec![]));
}

#[test]
fn a_pattern_is_no_queue_and_cannot_be_sent_to() {
    let mut it = Driver::new();
    let as_queue = Attach { kind: Kind::Queue.into(), ..from_queue("p.*", 1) };
    assert_eq!(it.attach(as_queue).unwrap_err().code(), Code::Invalid);
    it.consume("p.*", 1);
    assert!(it.send("p.*", "a").refusal.is_some());
}
