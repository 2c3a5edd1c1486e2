use holdfast_client::proto::{
    Fate, Header, Kind, Message, MessageTrace, Settle, Step, header::Value,
};
use holdfast_state::format::{Erase, command::Verb};

use crate::driver::*;

fn steps(trace: &MessageTrace) -> Vec<(Step, &str, u32)> {
    trace
        .events
        .iter()
        .map(|event| (event.step(), event.party.as_str(), event.delivery_count))
        .collect()
}

#[test]
fn a_trace_tells_who_got_a_message_and_outlives_its_body() {
    let mut it = Driver::with_history();
    it.client = "shop";
    let id = it.send("q", "a b").first_id.unwrap();
    it.client = "worker 1";
    let first = it.attach(from_queue("q", 1)).unwrap();
    it.settle(first, Settle { nack: tags([0]), ..Settle::default() }).unwrap();
    it.detach(first);
    it.client = "worker 2";
    it.drain("q");
    it.pass(59 * DAY);
    let [trace] = &it.traces(id)[..] else { panic!("one destination had it") };
    assert_eq!(
        steps(trace),
        [
            (Step::Accepted, "shop", 0),
            (Step::Delivered, "worker 1", 1),
            (Step::Nacked, "worker 1", 0),
            (Step::Delivered, "worker 1", 2),
            (Step::Returned, "worker 1", 0),
            (Step::Delivered, "worker 2", 3),
            (Step::Acked, "worker 2", 0),
        ]
    );
    assert_eq!((trace.fate(), trace.in_history, it.live()), (Fate::Acked, false, vec![]));
    it.pass(DAY);
    assert_eq!(it.traces(id), []);
}

#[test]
fn the_trace_is_shorter_where_history_is_off() {
    let mut it = Driver::new();
    let id = it.pass_through("q", "a");
    it.pass(7 * DAY - 2);
    assert_eq!(it.traces(id).len(), 1);
    it.pass(1);
    assert_eq!(it.traces(id), []);
}

#[test]
fn chosen_headers_are_recorded_until_they_are_erased() {
    let mut it = Driver::new();
    it.create(Kind::Queue, "q", "trace-headers=order,long").unwrap();
    let text = |name: &str, value: &str| Header {
        name: name.into(),
        value: Some(Value::Text(value.into())),
    };
    let headers =
        vec![text("card", "secret"), text("order", "4711"), text("long", &"x".repeat(300))];
    let id =
        it.send_as("q", vec![Message { headers, ..message("a") }], None).unwrap().first_id.unwrap();
    it.drain("q");
    assert_eq!(it.traces(id)[0].headers, [text("order", "4711")]);
    it.run(Verb::Erase(Erase { messages: vec![id] })).unwrap();
    let trace = it.traces(id).remove(0);
    assert_eq!((trace.fate(), trace.headers), (Fate::Erased, vec![]));
}

#[test]
fn a_poison_message_cannot_grow_its_trace_without_end() {
    let mut it = Driver::new();
    it.defaults("max-deliveries=none").unwrap();
    let id = it.send("q", "a").first_id.unwrap();
    let consumer = it.attach(from_queue("q", 1)).unwrap();
    for tag in 0..200 {
        it.settle(consumer, Settle { nack: tags([tag]), ..Settle::default() }).unwrap();
    }
    it.ack(consumer, [200]);
    let trace = it.traces(id).remove(0);
    assert!(trace.truncated && trace.events.len() < 100);
    assert_eq!(trace.events.last().unwrap().step(), Step::Acked);
}

#[test]
fn traces_keep_within_their_limit_by_losing_the_oldest() {
    let mut it = Driver::new();
    it.defaults("trace-limit=1000").unwrap();
    let ids: Vec<_> = (0..20).map(|_| it.pass_through("q", "a")).collect();
    let kept: Vec<bool> = ids.into_iter().map(|id| !it.traces(id).is_empty()).collect();
    assert!(kept.is_sorted() && !kept[10] && kept[17], "{kept:?}");
}
