//! Selecting from a folder, and reading a damaged one.

use std::fs;

use holdfast_archive::offline::{Reader, Selection};
use holdfast_client::proto::{Filter, Header, Kind, Message, MessageId};

use crate::rig::*;

#[test]
fn each_filter_selects_as_a_search_of_history_does() {
    let mut rig = Rig::new();
    rig.create(Kind::Queue, "orders.eu", "journaling=on");
    let index = rig.send("orders.eu", &["a", "b"]);
    rig.purge("orders.eu");
    rig.pass(1);
    let headers = vec![Header { name: "total".into(), value: Some(150.into()) }];
    rig.send_with("orders.us", vec![Message { headers, ..message("c") }], None);
    rig.send_with("other", vec![Message { key: Some("k".into()), ..message("d") }], None);
    rig.journal.flush().unwrap();
    let all = Filter::default;
    for (filter, bodies) in [
        (all(), "abcd"),
        (Filter { destination: "orders.*".into(), ..all() }, "abc"),
        (Filter { destination: "JOURNAL_orders.eu".into(), ..all() }, "ab"),
        (Filter { since_ms: rig.now_ms, ..all() }, "cd"),
        (Filter { until_ms: Some(rig.now_ms), ..all() }, "ab"),
        (Filter { ids: vec![MessageId { index, position: 2 }], ..all() }, "b"),
        (Filter { key: Some("k".into()), ..all() }, "d"),
        (Filter { selector: "total > 100".into(), ..all() }, "c"),
    ] {
        let (found, _) = read(&rig.folders.journal, Selection::new(filter.clone()).unwrap());
        let lines = lines(&found);
        let found: String = lines.iter().filter_map(|line| line.split(' ').nth(1)).collect();
        assert_eq!(found, bodies, "{filter:?}");
        assert_eq!(lines[0].starts_with("JOURNAL"), filter.destination.starts_with("JOURNAL"));
    }
    let mut unconsumed = Selection::default();
    unconsumed.unconsumed = true;
    assert_eq!(lines(&read(&rig.folders.journal, unconsumed).0), ["orders.us c", "other d"]);
}

#[test]
fn whichever_byte_is_damaged_nothing_false_is_shown_and_nothing_is_lost_silently() {
    let mut rig = Rig::new();
    rig.create(Kind::Queue, "q", "max-messages=6");
    for batch in [["a", "b"], ["c", "d"], ["e", "f"], ["refused", "too"]] {
        rig.send("q", &batch);
    }
    rig.flush();
    rig.journal.close().unwrap();
    let (folder, sound) = (&rig.folders.journal, print(&rig.folders.journal));
    let mut originals = files(folder, "seg");
    originals.extend(files(folder, "out"));
    for (path, mut original) in originals {
        original.truncate(original.iter().rposition(|byte| *byte != 0).unwrap() + 4);
        for at in 0..original.len() {
            let mut flipped = original.clone();
            flipped[at] ^= 1 << (at % 8);
            for damaged in [&flipped, &original[..at]] {
                fs::write(&path, damaged).unwrap();
                let (found, report) = read(folder, Selection::default());
                let found = lines(&found);
                assert!(found.iter().all(|line| sound.contains(line)), "{found:?}");
                let named = report.damage.iter().filter(|it| it.starts_with("message")).count();
                assert!(found.len() + named + report.in_doubt as usize >= 6, "{path:?} at {at}");
                assert!(damaged.len() < original.len() || report.in_doubt > 0 || found.len() >= 4);
            }
        }
        fs::write(path, original).unwrap();
    }
}

#[test]
fn a_file_of_a_newer_version_is_named_and_its_messages_are_in_doubt() {
    let mut rig = Rig::new();
    rig.send("q", &["a"]);
    rig.flush();
    let (path, mut bytes) = files(&rig.folders.journal, "out").pop_first().unwrap();
    bytes[12] += 1;
    let checksum = crc32fast::hash(&bytes[12..]);
    bytes[8..12].copy_from_slice(&checksum.to_le_bytes());
    fs::write(path, bytes).unwrap();
    let (found, report) = read(&rig.folders.journal, Selection::default());
    assert!(found.is_empty() && report.in_doubt == 1 && report.damage[0].contains("newer version"));
}

#[test]
fn a_folder_without_segments_is_refused() {
    let folder = tempfile::TempDir::new().unwrap();
    for (path, cause) in [("", "has no segments"), ("absent", "No such file")] {
        let error = Reader::open(&folder.path().join(path), Selection::default()).err().unwrap();
        assert!(error.to_string().contains(cause), "{error}");
    }
}
