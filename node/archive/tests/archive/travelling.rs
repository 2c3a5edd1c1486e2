//! Messages that wait, move or come in chunks, whose runs later entries make.

use holdfast_archive::offline::Selection;
use holdfast_client::proto::{
    Batch, DecideRequest, Divert, Filter, Handling, Kind, LargeBody, Message, MessageId,
    decide_request::{Decision, Subject},
};
use holdfast_state::{
    entry,
    format::{Begin, Send, Stage, Take, change, command::Verb},
};

use crate::{recovering::run, rig::*};

impl Rig {
    fn begin(&mut self) -> u64 {
        self.submit(Verb::Begin(Begin::default()), &[]) << 20 | 1
    }

    fn add(&mut self, transaction: u64, to: &str, message: Message, chunk: bool) -> MessageId {
        let batch = Batch { destination: to.into(), kind: 0, messages: vec![message] };
        let (send, messages) = entry::describe(batch, None, None);
        let request_id = self.log.len() as u64;
        let stage = Some(Stage { transaction, request_id, chunk, acks: Vec::new() });
        let send = Box::new(Send { first_position: 1, stage, ..send });
        MessageId { index: self.submit(Verb::Send(send), &messages), position: 1 }
    }

    fn decide(&mut self, transaction: u64, decision: Decision) {
        let subject = Some(Subject::Transaction(transaction));
        let request = DecideRequest { subject, decision: decision.into(), heuristic: false };
        self.submit(Verb::Decide(request), &[]);
    }

    /// Sends a message whose chunks are these.
    fn upload(&mut self, to: &str, pieces: &[&str]) {
        let transaction = self.begin();
        let chunks =
            pieces.iter().map(|it| self.add(transaction, to, message(*it), true)).collect();
        let large = Some(LargeBody { bytes: pieces.concat().len() as u64, chunks });
        let head = handled("", Handling { large, ..Handling::default() });
        self.add(transaction, to, head, false);
        self.decide(transaction, Decision::Commit);
    }
}

fn handled(body: &str, handling: Handling) -> Message {
    Message { handling: Some(Box::new(handling)), ..message(body) }
}

fn has_bytes(folder: &std::path::Path, text: &str) -> bool {
    let segments = files(folder, "seg");
    segments.values().any(|bytes| bytes.windows(text.len()).any(|it| it == text.as_bytes()))
}

#[test]
fn a_transactions_sends_are_in_doubt_until_it_is_decided_and_a_rolled_back_one_never_returns() {
    let mut rig = Rig::new();
    rig.create(Kind::Queue, "q", "journaling=on");
    let [kept, dropped] = ["kept", "dropped"].map(|body| {
        let transaction = rig.begin();
        rig.add(transaction, "q", message(body), false);
        transaction
    });
    // The tables now know those entries, and must still take the runs that the commit makes.
    rig.flush();
    let (found, report) = read(&rig.folders.journal, Selection::default());
    assert_eq!((found.len(), report.in_doubt), (0, 2));

    rig.decide(kept, Decision::Commit);
    rig.decide(dropped, Decision::RollBack);
    assert_eq!(rig.print(), ["q kept"]);
    rig.flush();
    assert_eq!(rig.print(), ["q kept"]);
    rig.journal.close().unwrap();
    run(&rig.path("data"), &rig.path("new"), false).unwrap();
    assert_eq!(print(&rig.path("new")), ["q kept"]);
}

#[test]
fn a_moved_message_is_where_it_went_and_a_diverted_one_in_each_destination() {
    let mut rig = Rig::new();
    ["from", "to", "copy"].into_iter().for_each(|name| rig.create(Kind::Queue, name, ""));
    let divert =
        Divert { source: "from".into(), targets: vec!["copy".into()], ..Divert::default() };
    rig.change(change::Verb::SetDivert(divert));
    rig.send("from", &["a", "b"]);
    rig.flush();
    let (destination, to) = (rig.destinations[0], Some("to".into()));
    rig.submit(Verb::Take(Take { destination, offsets: vec![0], to, ..Take::default() }), &[]);
    rig.flush();

    let all = ["copy a", "to a", "copy b", "from b"];
    assert_eq!(rig.print(), all);
    let source = Selection::new(Filter { destination: "from".into(), ..Filter::default() });
    assert_eq!(lines(&read(&rig.folders.journal, source.unwrap()).0), ["from a Moved", "from b"]);
    rig.journal.close().unwrap();
    run(&rig.path("data"), &rig.path("new"), false).unwrap();
    assert_eq!(print(&rig.path("new")), all);
}

#[test]
fn a_large_message_is_recovered_into_every_destination_that_had_it() {
    let mut rig = Rig::new();
    let divert =
        Divert { source: "from".into(), targets: vec!["copy".into()], ..Divert::default() };
    rig.change(change::Verb::SetDivert(divert));
    rig.upload("from", &["one", "two"]);
    rig.journal.close().unwrap();
    run(&rig.path("data"), &rig.path("new"), false).unwrap();
    assert_eq!(print(&rig.path("new")), ["copy ", "from "]);
}

#[test]
fn a_scheduled_message_is_shown_once_and_recovered_as_waiting_only_if_it_still_is() {
    let mut rig = Rig::new();
    rig.create(Kind::Queue, "q", "");
    let after =
        |body, hours| handled(body, Handling { delay_ms: hours * HOUR, ..Handling::default() });
    rig.send_with("q", vec![after("soon", 1), after("later", 5)], None);
    rig.flush();
    rig.pass(HOUR);
    assert_eq!(rig.print(), ["q soon", "q later"]);
    rig.journal.close().unwrap();
    run(&rig.path("data"), &rig.path("new"), false).unwrap();
    let (found, _) = read(&rig.path("new"), Selection::default());
    assert_eq!(found.iter().map(|it| it.has_entered).collect::<Vec<_>>(), [true, false]);
}

#[test]
fn chunks_are_archived_and_recovered_with_their_message_and_never_without() {
    let mut rig = Rig::new();
    rig.create(Kind::Queue, "kept", "history=1h");
    rig.create(Kind::Queue, "unkept", "history=off");
    rig.upload("kept", &["first half", "second half"]);
    rig.upload("unkept", &["never in history"]);
    let abandoned = rig.begin();
    rig.add(abandoned, "kept", message("abandoned"), true);
    assert_eq!(rig.print(), ["kept ", "unkept "]);

    ["kept", "unkept"].into_iter().for_each(|name| rig.purge(name));
    rig.pass(HOUR);
    rig.reclaim();
    run(&rig.path("archive"), &rig.path("new"), false).unwrap();
    assert_eq!(print(&rig.path("new")), ["kept "]);
    for folder in ["data", "archive", "new"] {
        let texts = ["first half", "second half", "never in history", "abandoned"];
        let present = texts.map(|text| has_bytes(&rig.path(folder), text));
        assert_eq!(present, [folder != "data", folder != "data", false, false], "{folder}");
    }
}
