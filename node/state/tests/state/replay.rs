use holdfast_client::proto::{
    Code, Failure, Kind, MessageId, Replay, ReplayRequest, Step, replay::State,
};
use holdfast_state::{
    Reply,
    format::{EndReplay, Erase, ReplayJob, ReplayPlace, ReplayStep, change, command::Verb},
};

use crate::driver::*;

/// A history of three messages, and a job that has sent none of them.
fn started(subscription: &str) -> (Driver, [MessageId; 3]) {
    let mut it = Driver::with_history();
    let first = it.pass_through("q", "a b c");
    let request =
        Some(ReplayRequest { subscription: subscription.into(), ..ReplayRequest::default() });
    let job =
        ReplayJob { replay: Some(Replay { request, ..Replay::default() }), ..ReplayJob::default() };
    assert_eq!(it.change(change::Verb::StartReplay(Box::new(job))), Ok(Reply::Changed(1)));
    (it, [0, 1, 2].map(|number| MessageId { position: first.position + number, ..first }))
}

fn place(id: MessageId) -> ReplayPlace {
    ReplayPlace { id: Some(id), source: 0 }
}

fn step(
    it: &mut Driver,
    to: &str,
    after: Option<MessageId>,
    originals: &[MessageId],
) -> Result<Reply, Failure> {
    let copies = originals.iter().map(|id| message(&it.bodies[&(id.index, id.position)])).collect();
    let Verb::Send(mut send) = it.send_verb(to, copies, None) else { panic!("not a send") };
    send.replay = Some(ReplayStep {
        job: 1,
        after: after.map(place),
        originals: originals.into(),
        source: 0,
    });
    it.run(Verb::Send(send))
}

fn job(it: &Driver) -> Replay {
    it.machine.replay(1).unwrap().unwrap().replay.unwrap()
}

#[test]
fn a_step_is_taken_only_exactly_where_the_job_stands() {
    let (mut it, ids) = started("");
    step(&mut it, "q", Some(ids[0]), &ids[1..]).unwrap_err();
    step(&mut it, "q", None, &ids[..2]).unwrap();
    step(&mut it, "q", None, &ids[..1]).unwrap_err();
    it.run(Verb::EndReplay(EndReplay {
        job: 1,
        after: Some(place(ids[2])),
        failure: String::new(),
    }))
    .unwrap_err();
    step(&mut it, "q", Some(ids[1]), &ids[2..]).unwrap();
    it.run(Verb::EndReplay(EndReplay {
        job: 1,
        after: Some(place(ids[2])),
        failure: String::new(),
    }))
    .unwrap();
    assert_eq!((it.held("q"), job(&it).sent, job(&it).state()), ("a b c".into(), 3, State::Done));
    assert_eq!(it.traces(ids[0])[0].events.last().unwrap().step(), Step::Replayed);
}

#[test]
fn a_full_target_stops_the_job_at_the_first_refused_message() {
    let (mut it, ids) = started("");
    it.create(Kind::Queue, "small", "max-messages=1").unwrap();
    assert_eq!(step(&mut it, "small", None, &ids).unwrap_err().code(), Code::Full);
    assert!(job(&it).cause.contains("is full"));
    it.edit("small", "max-messages=none").unwrap();
    step(&mut it, "small", Some(ids[0]), &ids[1..]).unwrap();
    assert_eq!((it.held("small"), job(&it).cause), ("a b c".into(), String::new()));
}

#[test]
fn a_replay_to_one_subscription_reaches_no_other() {
    let (mut it, ids) = started("wanted");
    let [wanted, other] = ["wanted", "other"].map(|name| it.attach(durable("t", name)).unwrap());
    step(&mut it, "t", None, &ids).unwrap();
    it.send("t", "everyone");
    assert_eq!((it.got(wanted), it.got(other)), ("a b c everyone".into(), "everyone".into()));
}

#[test]
fn nothing_is_sent_after_a_cancel_or_of_an_erased_message() {
    let (mut it, ids) = started("");
    it.run(Verb::Erase(Erase { messages: vec![ids[1]] })).unwrap();
    step(&mut it, "q", None, &ids).unwrap_err();
    it.change(change::Verb::CancelReplay(1)).unwrap();
    step(&mut it, "q", None, &ids[..1]).unwrap_err();
    assert_eq!((it.held("q"), job(&it).state()), (String::new(), State::Cancelled));
}

#[test]
fn an_erased_message_is_not_sent_even_when_nothing_is_left_to_say_so() {
    let (mut it, _) = started("");
    it.defaults("trace=off").unwrap();
    let id = it.pass_through("q", "secret");
    it.run(Verb::Erase(Erase { messages: vec![id] })).unwrap();
    step(&mut it, "q", None, &[id]).unwrap_err();
    assert_eq!(it.held("q"), "");
}

#[test]
fn a_refusal_that_cannot_mend_fails_the_job() {
    let (mut it, ids) = started("");
    it.create(Kind::Topic, "keyed", "cleanup=compact").unwrap();
    step(&mut it, "keyed", None, &ids).unwrap_err();
    assert_eq!(job(&it).state(), State::Failed);
    assert!(job(&it).cause.contains("needs a key"));
}
