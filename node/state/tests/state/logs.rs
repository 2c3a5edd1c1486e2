use holdfast_client::proto::{LogEntry, LogRequest};
use holdfast_state::format::{LogKind, Record, command::Verb, note::Content};

use crate::driver::*;

fn read(it: &mut Driver, log: LogKind, request: LogRequest) -> Vec<Content> {
    let mut reader = it.machine.read_log(log, request).unwrap();
    std::iter::from_fn(|| reader.next_page().unwrap()).flatten().collect()
}

fn record(it: &mut Driver, message: &str) {
    let entry = Some(LogEntry { message: message.into(), ..LogEntry::default() });
    it.run(Verb::Record(Record { log: LogKind::Events.into(), entry })).unwrap();
}

fn events(it: &mut Driver) -> Vec<String> {
    let message = |content| {
        if let Content::Entry(entry) = content { entry.message } else { panic!("a sample") }
    };
    read(it, LogKind::Events, LogRequest::default()).into_iter().map(message).collect()
}

#[test]
fn statistics_count_each_active_minute_and_follow_their_policy() {
    let mut it = Driver::new();
    it.policy("brief", "statistics=1h").unwrap();
    let start_ms = it.now_ms;
    it.send("q", "aa bb cc");
    it.send("brief", "x");
    it.pass(3 * MINUTE);
    it.drain("q");
    let samples = |it: &mut Driver, destination: &str| {
        let all = read(
            it,
            LogKind::Statistics,
            LogRequest { destination: destination.into(), ..LogRequest::default() },
        );
        let figures = |content| match content {
            Content::Sample(it) => [
                (it.minute_ms - start_ms) / MINUTE,
                it.accepted,
                it.accepted_bytes,
                it.delivered,
                it.acked,
                it.messages,
            ],
            Content::Entry(_) => panic!("an entry"),
        };
        all.into_iter().map(figures).collect::<Vec<_>>()
    };
    let expected = [[0, 3, 6, 0, 0, 3], [3, 0, 0, 3, 3, 0]];
    assert_eq!((samples(&mut it, "q"), samples(&mut it, "#").len()), (expected.into(), 3));
    it.pass(60 * MINUTE);
    assert_eq!(samples(&mut it, "#"), expected);
    it.pass(90 * DAY);
    assert_eq!(samples(&mut it, "#").len(), 0);
}

#[test]
fn an_event_keeps_the_deadline_that_it_was_written_with() {
    let mut it = Driver::new();
    record(&mut it, "month");
    it.defaults("event-log=1h").unwrap();
    record(&mut it, "hour");
    it.pass(60 * MINUTE);
    assert_eq!(events(&mut it), ["month"]);
    it.pass(30 * DAY);
    assert_eq!(it.machine.storage(&Default::default(), &Default::default(), 1).0.log_bytes, 0);
}

#[test]
fn a_log_past_its_limit_loses_its_oldest() {
    let mut it = Driver::new();
    it.defaults("event-log-limit=250").unwrap();
    for message in ["a", "b", "c", "d"] {
        record(&mut it, message);
    }
    it.pass(0);
    assert_eq!(events(&mut it), ["c", "d"]);
}
