use holdfast_client::proto::{Code, Fate, Filter, Kind, decide_request::Decision};

use crate::driver::*;

#[test]
fn a_move_keeps_the_id_and_shows_in_both_traces_but_one_history() {
    let mut it = Driver::with_history();
    it.create(Kind::Queue, "to", "journaling=on").unwrap();
    it.send_all("q", [expiring("a", SECOND), message("b")]);
    assert_eq!(it.shift("q", "a", Some("to")), (1, None));
    it.pass(SECOND);
    assert_eq!([it.history("q"), it.history("to"), it.held("q")], ["a b", "", "b"]);
    let fates = [("q", Fate::Moved), ("to", Fate::Held), ("JOURNAL_to", Fate::Held)];
    assert_eq!(it.fates("a"), fates.map(|(name, fate)| (name.into(), fate)));
}

#[test]
fn what_is_in_flight_or_acked_in_a_transaction_is_left_alone() {
    let mut it = Driver::new();
    it.send("q", "a b c d");
    let (consumer, id) = (it.consume("q", 1), it.begin());
    it.add_acks(id, consumer, [0]).unwrap();
    assert_eq!(it.shift("q", "a b c", None), (1, None));
    it.ack(consumer, [1]);
    assert_eq!([it.got(consumer), it.held("q")], ["a b d", "a d"]);
}

#[test]
fn a_move_stops_at_the_first_message_that_its_target_refuses() {
    let mut it = Driver::new();
    it.create(Kind::Queue, "to", "max-messages=2 when-full=block journaling=on").unwrap();
    it.send("q", "a b c");
    assert_eq!(it.shift("q", "a", Some("q")), (0, Some(Code::Invalid)));
    assert_eq!(it.shift("q", "a", Some("JOURNAL_to")), (0, Some(Code::Conflict)));
    assert_eq!(it.shift("q", "a", Some("")), (0, None));
    assert_eq!(it.shift("q", "a b c", Some("to")), (2, Some(Code::Full)));
    assert_eq!([it.held("q"), it.held("to")], ["c", "a b"]);
}

#[test]
fn a_scheduled_message_that_is_moved_enters_history_where_it_lands() {
    let mut it = Driver::with_history();
    it.create(Kind::Queue, "to", "").unwrap();
    it.send_all("q", [delayed("a", SECOND)]);
    it.shift("q", "a", Some("to"));
    it.pass(SECOND);
    assert_eq!([it.held("q"), it.held("to"), it.history("to")], ["", "a", "a"]);
}

#[test]
fn the_proof_accounts_for_what_was_taken_out_of_a_journal() {
    let mut it = Driver::new();
    it.create(Kind::Queue, "q", "journaling=on").unwrap();
    it.send("q", "a b c");
    it.shift("JOURNAL_q", "a", None);
    it.shift("JOURNAL_q", "b", Some("q"));
    let proof = it.prove("q");
    assert_eq!((proof.accepted, proof.held, proof.removed, proof.problems), (4, 2, 2, vec![]));
}

#[test]
fn history_finds_a_message_that_entered_late_by_destination_id_and_time() {
    let mut it = Driver::with_history();
    let (id, since_ms) = (it.begin(), it.now_ms + 1);
    it.send("q", "before");
    it.pass(1);
    it.add(id, "q", "committed").unwrap();
    it.send_all("q", [delayed("scheduled", SECOND)]);
    // More destinations than a search follows one by one.
    (0..40).for_each(|number| _ = it.send_all(&format!("other{number}"), [delayed("never", DAY)]));
    it.pass(SECOND);
    it.send("q", "plain");
    it.decide(id, Decision::Commit).unwrap();
    let ids = ["committed", "scheduled", "plain"].map(|body| it.ids(body)[0]).into();
    for filter in [
        Filter { destination: "q".into(), since_ms, ..Filter::default() },
        Filter { since_ms, ..Filter::default() },
        Filter { ids, ..Filter::default() },
    ] {
        assert_eq!(it.search(&filter), "committed scheduled plain", "{filter:?}");
    }
}
