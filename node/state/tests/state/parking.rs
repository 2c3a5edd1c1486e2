use holdfast_client::proto::{Code, Kind, origin::Reason};

use crate::driver::*;

fn parking() -> Driver {
    let mut it = Driver::with_history();
    it.defaults("auto-create=park").unwrap();
    it
}

#[test]
fn a_parked_message_moves_to_its_destination_once_that_exists() {
    let mut it = parking();
    it.send("q", "a");
    assert_eq!(it.shift("UNRESOLVED", "a", Some("")), (0, Some(Code::NotFound)));
    it.create(Kind::Queue, "q", "").unwrap();
    assert_eq!(it.shift("UNRESOLVED", "a", Some("")), (1, None));
    it.pass(100 * DAY);
    assert_eq!(it.held("q"), "a");
}

#[test]
fn it_is_kept_for_the_history_period_or_for_good_if_that_is_off() {
    let mut it = parking();
    it.send("q", "a");
    it.edit("UNRESOLVED", "history=off").unwrap();
    it.send("q", "b");
    it.pass(7 * DAY - 1);
    assert_eq!(it.held("UNRESOLVED"), "a b");
    it.pass(1);
    let reader = it.consume("UNRESOLVED", 5);
    let [Delivered { body, origin: Some(origin), .. }] = &it.take(reader)[..] else { panic!() };
    assert_eq!((&**body, &*origin.destination, origin.reason()), ("b", "q", Reason::Unresolved));
}

#[test]
fn each_unknown_name_has_duplicate_ids_of_its_own() {
    let mut it = parking();
    for (to, body) in [("one", "a"), ("two", "b"), ("one", "c")] {
        it.send_all(to, [unique(body, "1")]);
    }
    assert_eq!(it.held("UNRESOLVED"), "a b");
}

#[test]
fn a_copy_that_is_diverted_from_there_does_not_expire() {
    let mut it = parking();
    it.create(Kind::Queue, "strays", "").unwrap();
    it.divert(divert("UNRESOLVED", "strays")).unwrap();
    it.send("q", "a");
    it.pass(7 * DAY);
    assert_eq!([it.held("UNRESOLVED"), it.held("strays")], ["", "a"]);
}
