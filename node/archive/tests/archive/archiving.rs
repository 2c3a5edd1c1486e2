//! What goes to the archive, and when.

use std::fs;

use holdfast_client::proto::{Kind, Message};
use holdfast_replication::StateMachine;

use crate::rig::*;

/// A message has left history, and no trace is left of it.
fn with_one_expired() -> Rig {
    let mut rig = Rig::new();
    rig.create(Kind::Queue, "q", "history=1h trace=off");
    rig.send("q", &["a"]);
    rig.purge("q");
    rig.pass(HOUR);
    rig
}

#[test]
fn the_archive_gets_all_that_leaves_history_by_date_and_nothing_that_history_never_held() {
    let mut rig = Rig::new();
    rig.create(Kind::Queue, "short", "history=1h trace=off");
    rig.create(Kind::Queue, "long", "history=3d");
    rig.create(Kind::Queue, "never", "history=off");
    let fleeting = Message { non_persistent: true, ..message("non-persistent") };
    let first = rig.send_with("short", vec![message("a"), fleeting, message("erased")], None);
    rig.send("long", &["b"]);
    rig.send("never", &["never kept"]);
    rig.pass(24 * HOUR);
    rig.send("short", &["c"]);
    rig.erase(first, 3);
    ["short", "long", "never"].into_iter().for_each(|name| rig.purge(name));
    rig.pass(HOUR);
    rig.reclaim();
    assert_eq!(print(&rig.path("archive/2024-10-04")), ["short a Purged"]);
    assert_eq!(print(&rig.path("archive/2024-10-05")), ["short c Purged"]);
    assert_eq!(rig.print(), ["long b Purged"]);

    rig.pass(72 * HOUR);
    rig.reclaim();
    assert_eq!(print(&rig.path("archive")), ["short a Purged", "long b Purged", "short c Purged"]);
    let bytes = snapshot(&rig.path("archive")).into_values().collect::<Vec<_>>().concat();
    for body in ["non-persistent", "erased", "never kept"] {
        assert!(!String::from_utf8_lossy(&bytes).contains(body), "{body}");
    }
}

#[test]
fn an_unwritable_archive_holds_reclaim_back_across_a_restart() {
    let mut rig = with_one_expired();
    fs::write(rig.path("archive"), "in the way").unwrap();
    assert!(rig.ask_leave().is_none());
    rig.restart_from(&rig.path("state"));
    assert!(rig.ask_leave().is_none());
    fs::remove_file(rig.path("archive")).unwrap();
    rig.reclaim();
    assert_eq!(print(&rig.path("archive")), ["q a Purged"]);
}

#[test]
fn a_crash_at_any_step_of_archiving_neither_loses_a_message_nor_shows_it_twice() {
    for (index_was_told, segment_was_named, segments) in
        [(false, false, 1), (false, true, 2), (true, true, 1)]
    {
        let mut rig = with_one_expired();
        rig.flush();
        let before = files(&rig.folders.journal, "out");
        rig.ask_leave().unwrap();
        if !index_was_told {
            before.into_iter().for_each(|(path, bytes)| fs::write(path, bytes).unwrap());
        }
        if !segment_was_named {
            let (segment, _) = files(&rig.path("archive"), "seg").pop_first().unwrap();
            fs::rename(&segment, segment.with_extension("draft")).unwrap();
        }
        rig.restart_from(&rig.path("state"));
        rig.reclaim();
        assert_eq!(print(&rig.path("archive")), ["q a Purged"]);
        assert_eq!(files(&rig.path("archive"), "seg").len(), segments);
        assert_eq!(files(&rig.path("archive"), "draft").len(), 0);
    }
}

#[test]
fn reclaim_goes_on_and_archives_once_while_the_tables_cannot_be_written() {
    let rig = with_one_expired();
    let in_the_way = rig.folders.journal.join(format!("{:020}.outnew", 0));
    fs::create_dir(&in_the_way).unwrap();
    rig.ask_leave().unwrap();
    rig.reclaim();
    assert_eq!(files(&rig.path("archive"), "seg").len(), 1);
    fs::remove_dir(in_the_way).unwrap();
    rig.index.upkeep();
    assert_eq!(files(&rig.folders.journal, "outlog").len(), 0);
    assert_eq!(print(rig.root.path()), ["q a Purged"]);
}

#[test]
fn a_node_that_was_away_archives_what_expired_meanwhile_but_not_what_was_erased() {
    let mut rig = Rig::new();
    rig.create(Kind::Queue, "q", "history=1h trace=off");
    rig.send("q", &["a"]);
    let erased = rig.send("q", &["erased"]);
    rig.store.flush().unwrap();
    rig.lagging = true;
    rig.erase(erased, 1);
    rig.purge("q");
    rig.pass(HOUR);
    rig.catch_up();
    rig.reclaim();
    assert_eq!(print(&rig.path("archive")), ["q a Removed"]);
}
