use holdfast_client::proto::{Code, decide_request::Decision};

use crate::driver::*;

#[test]
fn only_a_consumer_creates_one_and_it_is_never_journaled() {
    for auto_create in ["on", "off", "park"] {
        let mut it = Driver::new();
        it.defaults(&format!("auto-create={auto_create} journaling=on")).unwrap();
        assert_eq!(it.send("TEMP.r", "a").refusal.unwrap().code(), Code::NotFound);
        let consumer = it.consume("TEMP.r", 1);
        it.send("TEMP.r", "b");
        assert_eq!((it.got(consumer), it.exists("JOURNAL_TEMP.r")), ("b".into(), false));
    }
}

#[test]
fn it_goes_after_its_grace_without_a_consumer_and_with_a_leader() {
    let mut it = Driver::new();
    it.consume("TEMP.r", 1);
    it.send("TEMP.r", "a");
    it.pass(DAY);
    it.outage(0);
    it.outage(DAY);
    it.pass(MINUTE - 1);
    assert!(it.exists("TEMP.r"));
    it.pass(1);
    assert_eq!((it.exists("TEMP.r"), it.leftovers()), (false, vec![]));
}

#[test]
fn a_consumer_that_returns_in_time_keeps_it() {
    let mut it = Driver::new();
    let first = it.consume("TEMP.r", 1);
    it.detach(first);
    it.pass(MINUTE - 1);
    it.consume("TEMP.r", 1);
    it.pass(DAY);
    assert!(it.exists("TEMP.r"));
}

#[test]
fn it_waits_for_a_prepared_transaction_without_keeping_the_leader_busy() {
    let mut it = Driver::new();
    let (consumer, id) = (it.consume("TEMP.r", 1), it.begin());
    it.add(id, "TEMP.r", "a").unwrap();
    it.decide(id, Decision::Prepare).unwrap();
    it.detach(consumer);
    it.pass(DAY);
    it.decide(id, Decision::CommitPrepared).unwrap();
    it.pass(2 * MINUTE);
    assert!(!it.exists("TEMP.r"));
}
