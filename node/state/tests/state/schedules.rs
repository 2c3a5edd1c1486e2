use holdfast_client::proto::{Code, Fate, Handling, Kind, Message, Step, decide_request::Decision};

use crate::driver::*;

#[test]
fn a_scheduled_message_is_journaled_when_sent_and_joins_the_end_at_its_time() {
    let mut it = Driver::with_history();
    it.defaults("journaling=on").unwrap();
    it.send_all("q", [delayed("a", 1500), message("b")]);
    it.pass(1499);
    assert_eq!([it.held("q"), it.history("q"), it.held("JOURNAL_q")], ["b", "b", "a b"]);
    assert_eq!(it.peek("q", true)[0].body, "a");
    assert!(it.traces(it.ids("a")[0])[0].scheduled);
    it.pass(1);
    assert_eq!([it.held("q"), it.history("q"), it.held("JOURNAL_q")], ["b a", "a b", "a b"]);
    assert_eq!((it.steps("a"), it.fates("a").len()), (vec![Step::Accepted, Step::Released], 2));
    assert_eq!((it.prove("q").accepted, it.prove("q").problems), (2, vec![]));
}

#[test]
fn it_counts_toward_the_limits_while_it_waits() {
    let mut it = Driver::new();
    it.create(Kind::Queue, "q", "max-messages=1").unwrap();
    assert_eq!(refusals(&it.send_all("q", [delayed("a", DAY), message("b")])), [(1, Code::Full)]);
    assert_eq!(refusals(&it.send("q", "c")), [(0, Code::Full)]);
}

#[test]
fn those_of_one_far_time_enter_in_the_order_of_their_sending() {
    let mut it = Driver::new();
    let deliver_ms = it.now_ms + 3 * DAY;
    for body in ["a", "b", "c"] {
        it.send_all("q", [handled(body, Handling { deliver_ms, ..Handling::default() })]);
        it.pass(DAY - MINUTE);
    }
    assert_eq!(it.held("q"), "");
    it.pass(DAY);
    assert_eq!(it.held("q"), "a b c");
}

#[test]
fn a_cancelled_purged_or_deleted_one_never_enters_and_leaves_nothing() {
    let mut it = Driver::with_history();
    for name in ["cancelled", "purged", "deleted"] {
        it.send_all(name, [delayed(name, SECOND), delayed("never", u64::MAX)]);
    }
    assert_eq!(it.shift("cancelled", "cancelled never", None), (2, None));
    it.purge("purged");
    it.delete("deleted").unwrap();
    it.pass(SECOND);
    assert_eq!(it.fates("cancelled"), [("cancelled".into(), Fate::Purged)]);
    assert_eq!((it.on_disk(), it.leftovers()), (String::new(), vec![]));
}

#[test]
fn in_a_topic_it_gets_its_offset_at_its_time_in_its_keys_partition() {
    let mut it = Driver::new();
    it.create(Kind::Topic, "t", "partitions=8").unwrap();
    let subscriber = it.attach(durable("t", "s")).unwrap();
    let later = Message { key: Some("k".into()), ..delayed("a", SECOND) };
    let receipts = it.send_all("t", [later, keyed("b", "k")]);
    assert_eq!(receipts.offsets, [u64::MAX, 0]);
    it.pass(SECOND);
    let last = it.take(subscriber).pop().unwrap();
    assert_eq!((&*last.body, last.partition, last.offset), ("a", receipts.partitions[1], 1));
}

#[test]
fn a_delay_in_a_transaction_counts_from_the_send() {
    let mut it = Driver::new();
    let id = it.begin();
    it.add_as(it.stage(id), "q", vec![delayed("a", SECOND), delayed("b", 3 * SECOND)]).unwrap();
    it.pass(2 * SECOND);
    it.decide(id, Decision::Commit).unwrap();
    assert_eq!(it.held("q"), "a");
    it.pass(SECOND);
    assert_eq!(it.held("q"), "a b");
}
