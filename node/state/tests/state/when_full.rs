use holdfast_client::proto::{Code, Fate, Kind, Receipts};

use crate::driver::*;

fn queue(settings: &str) -> Driver {
    let mut it = Driver::new();
    it.create(Kind::Queue, "q", settings).unwrap();
    it
}

fn waits(it: &Driver, receipts: &Receipts, count: usize) -> bool {
    it.machine.is_blocked(receipts.first_id.unwrap(), count).unwrap()
}

#[test]
fn refuse_takes_each_message_that_fits() {
    let mut it = queue("max-bytes=4");
    assert_eq!(refusals(&it.send("q", "aaa bb c d")), [(1, Code::Full), (3, Code::Full)]);
}

#[test]
fn blocked_messages_enter_in_order_and_are_journaled_only_then() {
    let mut it = queue("max-bytes=3 when-full=block journaling=on");
    let [first, second] = ["aa bb", "c"].map(|words| it.send("q", words));
    assert!(first.blocked && waits(&it, &first, 2) && waits(&it, &second, 1));
    assert_eq!((it.held("JOURNAL_q"), it.show("q").blocked, it.pass(0)), ("aa".into(), 2, 0));
    let consumer = it.consume("q", 5);
    it.ack(consumer, [0]);
    assert_eq!([it.got(consumer), it.held("JOURNAL_q")], ["aa bb c"; 2]);
    assert!(!waits(&it, &first, 2) && it.prove("q").problems.is_empty());
}

#[test]
fn block_refuses_what_could_never_fit_and_a_transactions_send() {
    let mut it = queue("max-bytes=3 when-full=block");
    assert_eq!(refusals(&it.send("q", "aaa long")), [(1, Code::Full)]);
    let id = it.begin();
    assert_eq!(it.add(id, "q", "b").unwrap_err().code(), Code::Full);
}

#[test]
fn a_full_journal_blocks_its_source_until_it_is_read() {
    let mut it = queue("when-full=block journaling=on");
    it.edit("JOURNAL_q", "max-messages=1").unwrap();
    it.send("q", "a b");
    assert_eq!(it.held("q"), "a");
    it.drain("JOURNAL_q");
    it.pass(0);
    assert_eq!(it.held("q"), "a b");
}

#[test]
fn a_purge_or_a_change_of_settings_lets_blocked_messages_in() {
    let mut it = queue("");
    it.policy("q", "max-messages=1 when-full=block").unwrap();
    it.send("q", "a b c d");
    it.purge("q");
    it.policy("q", "max-messages=2").unwrap();
    it.pass(0);
    assert_eq!(it.held("q"), "b c");
    it.edit("q", "when-full=refuse").unwrap();
    assert_eq!(it.held("q"), "b c d");
}

#[test]
fn a_queue_is_not_deleted_from_under_a_send_that_waits() {
    let mut it = queue("max-messages=1 when-full=block");
    let receipts = it.send("q", "a b");
    assert!(it.delete("q").unwrap_err().message.contains("1 sends are waiting"));
    assert!(waits(&it, &receipts, 2));
    it.edit("q", "when-full=refuse").unwrap();
    assert_eq!((waits(&it, &receipts, 2), it.held("q")), (false, "a b".into()));
    it.delete("q").unwrap();
    assert_eq!(it.leftovers(), [""; 0]);
}

#[test]
fn drop_oldest_takes_them_in_flight_or_not_but_not_from_the_journal() {
    let mut it = queue("max-messages=2 when-full=drop-oldest journaling=on");
    it.send("q", "a b");
    let consumer = it.consume("q", 1);
    it.send("q", "c d");
    it.nack(consumer, [0]);
    assert_eq!([it.got(consumer), it.held("q"), it.held("JOURNAL_q")], ["a c", "c d", "a b c d"]);
    assert_eq!(it.fates("a")[0].1, Fate::Dropped);
}

#[test]
fn drop_oldest_goes_by_age_and_not_by_priority() {
    let mut it = queue("max-messages=2 when-full=drop-oldest");
    for (body, priority) in [("a", 9), ("b", 0), ("c", 4)] {
        it.send_all("q", [urgent(body, priority)]);
    }
    assert_eq!(it.held("q"), "c b");
}

#[test]
fn drop_oldest_never_drops_a_scheduled_message() {
    let mut it = queue("max-messages=1 when-full=drop-oldest");
    let receipts = it.send_all("q", [delayed("a", SECOND), delayed("b", SECOND), message("c")]);
    assert_eq!(refusals(&receipts), [(1, Code::Full)]);
    it.pass(SECOND);
    assert_eq!(it.held("q"), "a");
}
