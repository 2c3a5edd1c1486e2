use crate::driver::*;

/// Two nodes, of which the first has restarted and spoken first. Its consumer has not been given `a`.
fn held() -> (Driver, u64) {
    let mut it = Driver::new();
    it.defaults("cold-start-delay=2m").unwrap();
    it.open_session_of("n2", 1);
    it.outage(DAY);
    let consumer = it.consume("q", 1);
    it.send("q", "a");
    assert_eq!(it.got(consumer), "");
    (it, consumer)
}

#[test]
fn nothing_is_delivered_for_the_delay_after_every_node_has_restarted() {
    let (mut it, consumer) = held();
    it.open_session_of("n2", 2);
    it.pass(2 * MINUTE - 1);
    assert_eq!(it.got(consumer), "");
    it.pass(1);
    assert_eq!(it.got(consumer), "a");
}

#[test]
fn a_node_that_has_been_up_all_along_ends_the_hold() {
    let (mut it, consumer) = held();
    it.open_session_of("n2", 1);
    assert_eq!(it.got(consumer), "a");
}

#[test]
fn putting_the_delay_to_zero_ends_the_hold_at_once() {
    let (mut it, consumer) = held();
    it.defaults("cold-start-delay=0").unwrap();
    assert_eq!(it.got(consumer), "a");
}

#[test]
fn a_restart_under_a_standing_leader_holds_nothing() {
    let mut it = Driver::new();
    it.defaults("cold-start-delay=2m").unwrap();
    it.open_session();
    it.send("q", "a");
    let consumer = it.consume("q", 1);
    assert_eq!(it.got(consumer), "a");
}

#[test]
fn a_second_outage_during_the_hold_gets_a_whole_hold_of_its_own() {
    let (mut it, _) = held();
    it.outage(10 * MINUTE);
    let consumer = it.consume("q", 1);
    it.pass(2 * MINUTE - 1);
    assert_eq!(it.got(consumer), "");
    it.pass(1);
    assert_eq!(it.got(consumer), "a");
}
