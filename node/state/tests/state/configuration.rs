use holdfast_client::proto::{Code, Kind};
use holdfast_state::{
    Content, Entry, Machine, Reply, StateError,
    format::{Change, Command, Submission, change, command::Verb},
};
use prost::Message;

use crate::driver::*;

#[test]
fn a_setting_comes_from_the_destination_else_the_most_specific_policy_else_the_cluster() {
    let mut it = Driver::new();
    it.create(Kind::Topic, "orders.eu", "").unwrap();
    assert_eq!(it.setting("orders.eu", "retention"), "7d");
    it.defaults("retention=1d").unwrap();
    assert_eq!(it.setting("orders.eu", "retention"), "1d");
    it.policy("orders.*", "retention=3d").unwrap();
    it.policy("#", "retention=2d max-bytes=1MiB").unwrap();
    assert_eq!(
        (it.setting("orders.eu", "retention"), it.setting("orders.eu", "max-bytes")),
        ("3d".into(), "1MiB".into())
    );
    it.change(change::Verb::DeletePolicy("orders.*".into())).unwrap();
    assert_eq!(it.setting("orders.eu", "retention"), "2d");
    it.edit("orders.eu", "retention=forever").unwrap();
    assert_eq!(it.setting("orders.eu", "retention"), "forever");
}

#[test]
fn first_use_creates_a_destination_unless_that_is_off() {
    let mut it = Driver::new();
    it.defaults("auto-create=off").unwrap();
    it.policy("tmp.#", "auto-create=on").unwrap();
    assert!(it.send("orders", "a").refusal.unwrap().message.contains("auto-create is not on"));
    assert_eq!(it.attach(from_queue("orders", 1)).unwrap_err().code(), Code::NotFound);
    it.send("tmp.a", "a");
    assert_eq!(it.show("tmp.a").kind(), Kind::Queue);
}

#[test]
fn queues_and_topics_share_names_but_not_settings() {
    let mut it = Driver::new();
    it.create(Kind::Queue, "x", "").unwrap();
    assert_eq!(it.create(Kind::Topic, "x", "").unwrap_err().code(), Code::AlreadyExists);
    assert_eq!(it.attach(durable("x", "s")).unwrap_err().message, "\"x\" is a queue, not a topic");
    assert_eq!(
        it.edit("x", "retention=1d").unwrap_err().message,
        "retention cannot be set on queue \"x\""
    );
}

#[test]
fn a_repeated_change_gets_its_first_answer_and_does_nothing() {
    let mut it = Driver::new();
    let purge = Verb::Change(Box::new(Change {
        request_id: 7,
        verb: Some(change::Verb::Purge(target("q"))),
        event: None,
    }));
    it.send("q", "a b");
    assert_eq!(it.run(purge.clone()), Ok(Reply::Changed(2)));
    it.send("q", "c");
    assert_eq!(it.run(purge), Ok(Reply::Changed(2)));
    assert_eq!(it.held("q"), "c");
}

#[test]
fn a_command_from_a_newer_version_stops_the_node() {
    let mut it = Driver::new();
    let submission = Submission {
        session: it.session,
        sequence: it.sequence + 1,
        commands: vec![Command::default()],
        open: None,
    };
    let content = Content::Commands(submission.encode_to_vec().into());
    let applied = it.machine.apply(Entry {
        index: 2,
        mark: &Default::default(),
        time_ms: 0,
        content,
        parts: &|_| None,
    });
    assert!(matches!(applied, Err(StateError::Newer(_))));
}

#[test]
fn a_missing_folder_or_a_flipped_bit_is_damage() {
    let mut it = Driver::new();
    let scratch = tempfile::tempdir().unwrap();
    let copy = scratch.path().join("copy");
    assert!(matches!(Machine::open(&copy, false), Err(StateError::Damaged(_))));
    _ = std::fs::remove_dir_all(&copy);

    it.send("q", "a");
    let database = it.machine.commit().unwrap();
    database.checkpoint(&copy).unwrap();
    database.scrub().unwrap();
    let files = std::fs::read_dir(&copy).unwrap().map(|file| file.unwrap().path());
    let table =
        files.into_iter().find(|file| file.extension().is_some_and(|it| it == "sst")).unwrap();
    let mut bytes = std::fs::read(&table).unwrap();
    bytes[20] ^= 1;
    // The copy is a hard link, so this reaches the open database too.
    std::fs::write(&table, bytes).unwrap();
    assert!(matches!(database.scrub(), Err(StateError::Damaged(_))));
}
