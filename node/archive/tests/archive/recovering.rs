//! Making a data folder from another folder.

use std::{fs, path::Path, sync::Arc};

use holdfast_archive::{
    Folders, Index,
    offline::{Found, RecoverError, Recovered, Selection, recover},
};
use holdfast_broker::Store;
use holdfast_client::proto::{Kind, Message};
use holdfast_journal::FolderLock;

use crate::rig::*;

pub fn run(source: &Path, target: &Path, unconsumed: bool) -> Result<Recovered, RecoverError> {
    let index = Arc::new(Index::new(Folders::of(target)));
    let mut selection = Selection::default();
    selection.unconsumed = unconsumed;
    recover(source, target, selection, Arc::new(Store::with_index(index.clone())), &index)
}

#[test]
fn each_original_comes_back_once_with_its_id_time_and_partition() {
    let mut rig = Rig::new();
    rig.create(Kind::Queue, "q", "journaling=on");
    rig.create(Kind::Topic, "t", "partitions=3");
    let first = rig.send("q", &["a", "b"]);
    rig.purge("q");
    rig.pass(HOUR);
    let keyed = |key: &'static str| Message { key: Some(key.into()), ..message(key) };
    rig.send_with("t", vec![keyed("c"), message("d"), keyed("e"), message("f")], None);
    rig.replay("q", first, "a");
    rig.journal.close().unwrap();
    let before = snapshot(&rig.folders.journal);

    let recovered = run(&rig.folders.journal, &rig.path("all"), false).unwrap();
    assert_eq!((recovered.copies, recovered.destinations["t"]), (1, (Kind::Topic, 4)));
    assert_eq!(print(&rig.path("all")), ["q a", "q b", "t c", "t d", "t e", "t f"]);
    let envelopes = |folder: &Path| {
        let found = read(folder, Selection::default()).0.into_iter().take(6);
        found.map(|found: Found| (found.envelope, found.partitions)).collect::<Vec<_>>()
    };
    assert_eq!(envelopes(&rig.path("all")), envelopes(&rig.folders.journal));

    run(&rig.folders.journal, &rig.path("unconsumed"), true).unwrap();
    assert_eq!(print(&rig.path("unconsumed")), ["t c", "t d", "t e", "t f", "q a"]);
    assert!(snapshot(&rig.folders.journal) == before, "the source changed");
}

#[test]
fn a_source_in_use_an_unfit_target_and_an_empty_selection_are_refused_without_a_write() {
    let mut rig = Rig::new();
    rig.create(Kind::Queue, "q", "");
    rig.send("q", &["a"]);
    rig.purge("q");
    rig.journal.close().unwrap();
    fs::create_dir(rig.path("full")).unwrap();
    fs::write(rig.path("full/file"), "").unwrap();
    let lock = FolderLock::acquire(&rig.path("data")).unwrap();
    let before = snapshot(rig.root.path());
    let refusal = |source: &str, target: &str, unconsumed| {
        run(&rig.path(source), &rig.path(target), unconsumed).unwrap_err().to_string()
    };
    assert!(refusal("data", "new", false).contains("in use"));
    assert!(refusal("data/journal", "new", false).contains("in use"));
    drop(lock);
    let owner = Index::new(Folders { history: Some(rig.path("data")), ..rig.folders.clone() });
    owner.upkeep();
    assert!(refusal("data/journal", "new", false).contains("history folder"));
    drop(owner);
    assert!(refusal("data", "full", false).contains("not empty"));
    assert!(refusal("data", "data/journal/new", false).contains("inside the source"));
    assert!(refusal("data", "new", true).contains("no message is selected"));
    assert!(snapshot(rig.root.path()) == before && !rig.path("new").exists());
}

#[test]
fn the_folders_of_two_clusters_are_printed_apart_and_not_recovered_together() {
    let (mut one, mut other) = (Rig::new(), Rig::new());
    other.now_ms += 1;
    assert_eq!(one.send("q", &["a"]), other.send("r", &["b"]));
    [&one, &other].iter().for_each(|rig| rig.journal.close().unwrap());
    fs::rename(&other.folders.journal, one.path("data/other")).unwrap();
    assert_eq!(print(&one.path("data")), ["q a", "r b"]);
    assert!(matches!(run(&one.path("data"), &one.path("new"), false), Err(RecoverError::Mixed(_))));
}
