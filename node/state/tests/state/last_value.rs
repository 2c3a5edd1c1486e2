use holdfast_client::proto::{Fate, Kind, Message, decide_request::Decision};

use crate::driver::*;

fn rates() -> Driver {
    let mut it = Driver::new();
    it.create(Kind::Queue, "q", "last-value=on journaling=on").unwrap();
    it
}

#[test]
fn a_message_replaces_the_waiting_one_with_its_key_whatever_their_priorities() {
    let mut it = rates();
    it.send_all("q", [keyed("a1", "a"), keyed("b1", "b"), message("plain"), keyed("a2", "a")]);
    it.send_all("q", [Message { key: Some("b".into()), ..urgent("b2", 9) }]);
    assert_eq!([it.held("q"), it.held("JOURNAL_q")], ["plain a2 b2", "a1 b1 plain a2 b2"]);
    assert_eq!(it.fates("a1")[0].1, Fate::Compacted);
    it.drain("q");
    ["q", "JOURNAL_q"].into_iter().for_each(|name| _ = it.delete(name).unwrap());
    assert_eq!(it.leftovers(), [""; 0]);
}

#[test]
fn one_in_flight_is_not_replaced_and_one_that_has_returned_is() {
    let mut it = rates();
    it.send_all("q", [keyed("a1", "a"), keyed("b1", "b")]);
    let consumer = it.consume("q", 2);
    it.send_all("q", [keyed("a2", "a")]);
    it.detach(consumer);
    it.send_all("q", [keyed("b2", "b")]);
    assert_eq!(it.held("q"), "a1 a2 b2");
}

#[test]
fn a_scheduled_or_uncommitted_message_replaces_only_when_it_enters() {
    let mut it = rates();
    let id = it.begin();
    it.add_as(it.stage(id), "q", vec![keyed("committed", "k")]).unwrap();
    it.send_all(
        "q",
        [Message { key: Some("k".into()), ..delayed("late", SECOND) }, keyed("now", "k")],
    );
    assert_eq!(it.held("q"), "now");
    it.decide(id, Decision::Commit).unwrap();
    assert_eq!(it.held("q"), "committed");
    it.pass(SECOND);
    assert_eq!(it.held("q"), "late");
}
