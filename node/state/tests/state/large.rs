use holdfast_client::proto::{
    Code, Kind, Message, Replay, ReplayRequest, decide_request::Decision,
};
use holdfast_state::format::{ReplayJob, ReplayStep, change, command::Verb};

use crate::driver::*;

const WHOLE: &str = "big/1 big/2 big";

fn send_large(it: &mut Driver, to: &str) -> Message {
    let id = it.begin();
    let large = it.upload(id, to, "big");
    it.add_as(it.stage(id), to, vec![large.clone()]).unwrap();
    it.decide(id, Decision::Commit).unwrap();
    large
}

#[test]
fn chunks_live_until_the_last_destination_lets_go() {
    let mut it = Driver::new();
    it.defaults("journaling=on").unwrap();
    it.divert(divert("q", "copy")).unwrap();
    send_large(&mut it, "q");
    assert_eq!(it.show("q").bytes, "bigbig/1big/2".len() as u64);
    for name in ["q", "copy", "JOURNAL_q", "JOURNAL_copy"] {
        assert_eq!(it.on_disk(), WHOLE);
        it.drain(name);
    }
    assert_eq!((it.on_disk(), it.leftovers()), (String::new(), vec![]));
}

#[test]
fn no_retention_reaches_the_chunks_of_a_held_message() {
    let mut it = Driver::new();
    it.defaults("retention-bytes=1").unwrap();
    send_large(&mut it, "q");
    it.pass(100 * DAY);
    assert_eq!(it.machine.view().unwrap().held(0..u64::MAX, usize::MAX).unwrap().len(), 3);
}

#[test]
fn history_keeps_the_chunks_for_its_period_and_does_not_show_them() {
    let mut it = Driver::with_history();
    send_large(&mut it, "q");
    it.drain("q");
    it.pass(7 * DAY - 1);
    assert_eq!((it.on_disk(), it.history("")), (WHOLE.into(), "big".into()));
    it.pass(1);
    assert_eq!((it.on_disk(), it.leftovers()), (String::new(), vec![]));
}

#[test]
fn chunks_follow_a_dead_letter_and_a_move() {
    let mut it = Driver::new();
    it.defaults("trace=off").unwrap();
    send_large(&mut it, "q");
    let consumer = it.consume("q", 1);
    it.reject(consumer, [0]);
    it.shift("DLQ", "big", Some(""));
    assert_eq!((it.got(consumer), it.on_disk()), ("big big".into(), WHOLE.into()));
    it.ack(consumer, [1]);
    assert_eq!((it.on_disk(), it.leftovers()), (String::new(), vec![]));
}

#[test]
fn a_replayed_copy_keeps_the_chunks_beyond_their_history() {
    let mut it = Driver::with_history();
    let large = send_large(&mut it, "q");
    it.drain("q");
    let replay = Replay { request: Some(ReplayRequest::default()), ..Replay::default() };
    let job = ReplayJob { replay: Some(replay), ..ReplayJob::default() };
    it.change(change::Verb::StartReplay(Box::new(job))).unwrap();
    let originals = it.ids("big");
    let Verb::Send(mut send) = it.send_verb("q", vec![large], None) else { panic!("not a send") };
    send.replay = Some(ReplayStep { job: 1, originals, ..ReplayStep::default() });
    it.run(Verb::Send(send)).unwrap();
    it.pass(100 * DAY);
    assert_eq!(it.on_disk(), WHOLE);
    it.drain("q");
    assert_eq!(it.on_disk(), "");
}

#[test]
fn an_erase_reaches_the_entries_that_have_the_chunks() {
    let mut it = Driver::with_history();
    it.defaults("journaling=on").unwrap();
    send_large(&mut it, "q");
    it.erase("big");
    let erasures = it.machine.view().unwrap().erasures(0).unwrap();
    let entries: Vec<u64> = WHOLE.split(' ').map(|body| it.ids(body)[0].index).collect();
    assert_eq!(Vec::from_iter(erasures.iter().map(|(_, entry)| *entry)), entries);
    assert_eq!((it.on_disk(), it.leftovers()), (String::new(), vec![]));
}

#[test]
fn a_rollback_or_abandonment_frees_the_chunks_claimed_or_not() {
    for is_abandoned in [false, true] {
        let mut it = Driver::with_history();
        let id = it.begin();
        let large = it.upload(id, "q", "big");
        it.add_as(it.stage(id), "q", vec![large]).unwrap();
        it.upload(id, "q", "loose");
        match is_abandoned {
            true => _ = it.pass(5 * MINUTE),
            false => _ = it.decide(id, Decision::RollBack).unwrap(),
        }
        assert_eq!((it.on_disk(), it.leftovers()), (String::new(), vec![]));
    }
}

#[test]
fn a_commit_frees_the_chunks_that_no_message_claimed() {
    let mut it = Driver::with_history();
    let id = it.begin();
    it.upload(id, "q", "loose");
    it.decide(id, Decision::Commit).unwrap();
    assert_eq!(it.on_disk(), "");
}

#[test]
fn a_body_must_be_exactly_unused_chunks_of_its_own_transaction() {
    let spoilers: [fn(&mut holdfast_client::proto::LargeBody); 4] = [
        |large| large.chunks.clear(),
        |large| large.chunks[1] = large.chunks[0],
        |large| large.chunks[1].index += 1000,
        |large| large.bytes += 1,
    ];
    let mut it = Driver::new();
    for spoil in spoilers {
        let id = it.begin();
        let mut message = it.upload(id, "q", "big");
        spoil(message.handling.as_mut().unwrap().large.as_mut().unwrap());
        assert_eq!(it.add_as(it.stage(id), "q", vec![message]).unwrap_err().code(), Code::Invalid);
    }
    let [owner, other] = [(); 2].map(|()| it.begin());
    let large = it.upload(owner, "q", "big");
    it.add_as(it.stage(other), "q", vec![large.clone()]).unwrap_err();
    it.add_as(it.stage(owner), "q", vec![large.clone(), large]).unwrap_err();
    assert_eq!(it.on_disk(), "");
}

#[test]
fn an_upload_is_refused_as_soon_as_it_is_too_large() {
    let mut it = Driver::new();
    it.create(Kind::Queue, "q", "max-message-size=5").unwrap();
    let id = it.begin();
    it.add_chunk(id, "q", "four").unwrap();
    assert!(it.add_chunk(id, "q", "more").unwrap_err().message.contains("max-message-size"));
    assert_eq!(it.on_disk(), "");
}
