use holdfast_client::proto::{Code, Divert, Kind, decide_request::Decision, origin::Reason};
use holdfast_state::format::change;

use crate::driver::*;

#[test]
fn a_copy_has_the_same_id_and_its_own_journal_and_history() {
    let mut it = Driver::with_history();
    it.defaults("journaling=on").unwrap();
    it.divert(divert("orders.#", "audit")).unwrap();
    it.send("orders.eu", "a");
    assert_eq!([it.history("orders.eu"), it.history("audit"), it.held("JOURNAL_audit")], ["a"; 3]);
    assert_eq!((it.on_disk(), it.fates("a").len()), ("a".into(), 4));
    let reader = it.consume("audit", 1);
    let origin = it.take(reader).remove(0).origin.unwrap();
    assert_eq!((&*origin.destination, origin.reason()), ("orders.eu", Reason::Diverted));
}

#[test]
fn an_exclusive_divert_takes_its_matches_instead() {
    let mut it = Driver::new();
    it.create(Kind::Topic, "t", "journaling=on").unwrap();
    it.divert(Divert { exclusive: true, selector: FLAGGED.into(), ..divert("t", "review") })
        .unwrap();
    let receipts = it.send_all("t", [flagged("a"), message("b")]);
    assert_eq!([it.held("t"), it.held("JOURNAL_t"), it.held("review")], ["b", "b", "a"]);
    assert_eq!(receipts.offsets, [u64::MAX, 0]);
}

#[test]
fn a_destination_gets_a_message_once_however_many_ways_lead_to_it() {
    let mut it = Driver::new();
    it.divert(divert("q", "left right")).unwrap();
    for side in ["left", "right"] {
        it.divert(Divert { name: side.into(), ..divert(side, "end") }).unwrap();
    }
    it.send("q", "a");
    assert_eq!(["q", "left", "right", "end"].map(|name| it.held(name)), ["a"; 4]);
}

#[test]
fn a_loop_is_refused_also_through_a_pattern() {
    let mut it = Driver::new();
    it.divert(divert("a", "b")).unwrap();
    it.divert(divert("b", "c.d")).unwrap();
    assert!(it.divert(divert("c.*", "a")).unwrap_err().message.ends_with("c.* -> a -> b -> c.d"));
    it.divert(divert("x.#", "x.y")).unwrap_err();
    it.change(change::Verb::DeleteDivert("to-b".into())).unwrap();
    it.divert(divert("c.*", "a")).unwrap();
    it.send("a", "1");
    it.send("b", "2");
    assert_eq!([it.held("a"), it.held("b")], ["1 2", "2"]);
}

#[test]
fn a_message_that_any_destination_refuses_reaches_none() {
    let mut it = Driver::new();
    it.create(Kind::Queue, "small", "max-messages=1 journaling=on").unwrap();
    it.divert(divert("q", "other small")).unwrap();
    assert_eq!(refusals(&it.send("q", "a b")), [(1, Code::Full)]);
    it.divert(divert("r", "JOURNAL_small")).unwrap();
    assert_eq!(refusals(&it.send("r", "c")), [(0, Code::Conflict)]);
    assert_eq!(it.on_disk(), "a");
}

#[test]
fn a_transactions_copies_share_its_fate() {
    for (decision, held) in [(Decision::Commit, "a"), (Decision::RollBack, "")] {
        let mut it = Driver::new();
        it.divert(divert("q", "copy")).unwrap();
        let id = it.begin();
        it.add(id, "q", "a").unwrap();
        assert_eq!(it.held("copy"), "");
        it.decide(id, decision).unwrap();
        assert_eq!([it.held("copy"), it.on_disk()], [held; 2]);
    }
}

#[test]
fn duplicates_dead_letters_and_moves_are_not_diverted() {
    let mut it = Driver::new();
    it.divert(divert("q", "copy")).unwrap();
    it.divert(divert("DLQ", "copy other")).unwrap();
    it.send_all("q", [unique("a", "1"), unique("b", "1")]);
    let consumer = it.consume("q", 1);
    it.reject(consumer, [0]);
    it.shift("DLQ", "a", Some(""));
    assert_eq!([it.held("q"), it.held("copy")], ["a", "a"]);
}
