//! The index of a running node.

use std::fs;

use holdfast_archive::offline::Selection;
use holdfast_client::proto::{Header, Kind, Message};
use holdfast_replication::StateMachine;

use crate::rig::*;

#[test]
fn what_was_refused_repeated_or_erased_is_never_shown_before_or_after_a_flush() {
    let mut rig = Rig::new();
    rig.create(Kind::Queue, "q", "max-messages=3");
    let once = |body| Message { duplicate_id: "once".into(), ..message(body) };
    let first = rig.send_with("q", vec![once("a"), once("duplicate"), message("erased")], None);
    rig.send("q", &["b", "refused"]);
    rig.erase(first, 3);
    rig.purge("q");
    rig.send("q", &["c"]);
    let expected = ["q a Purged", "q b Purged", "q c"];
    assert_eq!(rig.print(), expected);
    rig.flush();
    assert_eq!(files(&rig.folders.journal, "outlog").len(), 0);
    assert_eq!(rig.print(), expected);
    rig.reclaim();
    assert_eq!(rig.print(), expected);
}

#[test]
fn what_was_not_applied_is_in_doubt() {
    let mut rig = Rig::new();
    rig.send("q", &["a"]);
    rig.lagging = true;
    rig.send("q", &["b", "c"]);
    rig.journal.flush().unwrap();
    let (found, report) = read(&rig.folders.journal, Selection::default());
    assert_eq!((lines(&found), report.in_doubt), (vec!["q a".to_owned()], 2));
    let mut selection = Selection::default();
    selection.in_doubt = true;
    let (found, _) = read(&rig.folders.journal, selection);
    assert_eq!(lines(&found), ["q a", "q b InDoubt", "q c InDoubt"]);
}

#[test]
fn the_index_holds_no_content_and_well_under_a_byte_for_each_message_of_a_batch() {
    let mut rig = Rig::new();
    rig.create(Kind::Queue, "q", "trace-headers=card");
    let headers = vec![Header { name: "card".into(), value: Some("secret".into()) }];
    let secret = Message { headers, key: Some("secret".into()), ..message("secret") };
    rig.send_with("q", vec![secret; 1000], None);
    rig.purge("q");
    for _ in ["in the log", "in a table"] {
        let bytes = files(&rig.folders.journal, "out").into_values().collect::<Vec<_>>().concat();
        assert!((1..500).contains(&bytes.len()), "{}", bytes.len());
        assert!(!String::from_utf8_lossy(&bytes).contains("secret"));
        rig.flush();
    }
}

#[test]
fn a_restart_goes_on_from_the_state_on_disk_and_keeps_runs_that_the_state_has_dropped() {
    let mut rig = Rig::new();
    rig.create(Kind::Queue, "q", "history=off trace=off");
    rig.send("q", &["a"]);
    rig.purge("q");
    rig.store.checkpoint(&rig.path("before the crash")).unwrap();
    rig.send("q", &["b"]);
    rig.restart_from(&rig.path("before the crash"));
    rig.send("q", &["c"]);
    rig.flush();
    assert_eq!(rig.print(), ["q a Purged", "q b", "q c"]);
}

#[test]
fn a_catch_up_rebuilds_the_index_from_the_state() {
    let mut rig = Rig::new();
    rig.create(Kind::Queue, "traced", "");
    rig.create(Kind::Queue, "bare", "history=off trace=off");
    rig.send("traced", &["a"]);
    rig.send("bare", &["b"]);
    rig.flush();
    rig.lagging = true;
    rig.purge("traced");
    rig.purge("bare");
    rig.send("traced", &["c"]);
    rig.catch_up();
    rig.flush();
    assert_eq!(rig.print(), ["traced a Purged", "bare b Removed", "traced c"]);
}

/// Enough for several tables, since each row repeats the name.
fn with_many_runs(settings: &str) -> (Rig, String) {
    let (mut rig, name) = (Rig::new(), "q".repeat(200));
    rig.create(Kind::Queue, &name, settings);
    (0..3000).for_each(|number| _ = rig.send(&name, &[&number.to_string()]));
    rig.flush();
    assert!(files(&rig.folders.journal, "out").len() >= 3);
    (rig, name)
}

#[test]
fn damage_to_the_index_is_doubt_until_the_scrub_rebuilds_it() {
    let (rig, _) = with_many_runs("");
    let (sound, tables) = (rig.print(), files(&rig.folders.journal, "out"));
    for (path, mut bytes) in tables {
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
        for flipped in [true, false] {
            if flipped { fs::write(&path, &bytes) } else { fs::remove_file(&path) }.unwrap();
            let (found, report) = read(&rig.folders.journal, Selection::default());
            assert_eq!(found.len() as u64 + report.in_doubt, 3000);
            assert_eq!((report.damage.len() == 1, report.in_doubt < 30), (flipped, flipped));
            rig.store.scrub(None).unwrap();
            rig.index.upkeep();
            assert_eq!(rig.print(), sound);
        }
    }
}

#[test]
fn the_index_shrinks_with_the_segments_and_a_rebuild_does_not_bring_traces_back() {
    let (mut rig, name) = with_many_runs("history=off");
    rig.purge(&name);
    rig.send("other", &["kept"]);
    rig.reclaim();
    for stage in ["reclaimed", "rebuilt"] {
        let tables = files(&rig.folders.journal, "out");
        let sizes: Vec<_> = tables.values().map(Vec::len).collect();
        assert!(matches!(sizes[..], [..200]), "{stage}: {sizes:?}");
        assert_eq!(rig.print(), ["other kept"]);
        tables.keys().for_each(|path| fs::remove_file(path).unwrap());
        rig.journal.seal().unwrap();
        rig.restart_from(&rig.path("state"));
        rig.flush();
    }
}

#[test]
fn a_segment_in_the_history_folder_gets_a_companion_and_loses_it_again() {
    let mut rig = Rig::new();
    rig.create(Kind::Queue, "q", "");
    rig.send("q", &["a", "b"]);
    rig.purge("q");
    rig.reclaim();
    let day = rig.path("history/2024-10-04");
    fs::create_dir_all(&day).unwrap();
    let (segment, bytes) = files(&rig.folders.journal, "seg").pop_first().unwrap();
    let moved = day.join(segment.file_name().unwrap());
    fs::write(&moved, bytes).unwrap();
    assert!(rig.store.segments_changed(&day));
    assert_eq!(print(&rig.path("history")), ["q a Purged", "q b Purged"]);
    fs::remove_file(moved).unwrap();
    assert!(rig.store.segments_changed(&day));
    assert_eq!(snapshot(&day).len(), 0);
}
