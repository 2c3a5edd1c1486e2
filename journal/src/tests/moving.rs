//! The history folder.

use std::collections::BTreeMap;

use rustix::io::Errno;

use super::{memory_disk::HISTORY, rig::*};
use crate::{Error, Inspection, Recovery, disk::Access};

const DAY: &str = "2026-12-25";

/// Records 0 to 11, purged, of which the first four have been moved without their part 0.
fn rig() -> Rig {
    let mut rig = Rig::sealed(0..12);
    rig.history = true;
    rig.restart();
    rig.purge(purged(11)).unwrap();
    shift(&rig, 0).unwrap();
    rig
}

fn shift(rig: &Rig, first: u64) -> Result<(), Error> {
    let keep = BTreeMap::from_iter((first..first + 4).map(|index| (index, vec![1, 2])));
    rig.move_to_history(DAY, first..first + 4, &keep, |_| ()).map(drop)
}

fn moved(rig: &Rig) -> Vec<String> {
    Vec::from_iter(rig.disk.names(".seg").into_iter().filter(|name| name.starts_with(HISTORY)))
}

#[test]
fn a_moved_segment_leaves_the_journals_folder_and_reads_as_before() {
    let mut rig = rig();
    rig.scour().unwrap();
    assert_eq!(rig.restart(), Recovery::default());
    assert_eq!(rig.positions(3), [1, 2]);
    assert!(moved(&rig)[0].starts_with("history/2026-12-25/"));
    assert_eq!(rig.store.sealed()[0].day.as_deref(), Some(DAY));
    rig.disk.delete(&moved(&rig)[0]);
    assert!(!rig.disk.holds(&part(3, 1)));
}

#[test]
fn tidying_removes_replaced_files_and_tells_of_a_subfolder_until_it_is_heard() {
    let rig = rig();
    rig.reclaim(0..4, &[]).unwrap();
    let told = [false, true, true].map(|heard| {
        let mut told = false;
        let tell = |folder: &std::path::Path| {
            told = folder.ends_with(DAY);
            heard
        };
        rig.disk.history().child(DAY).open("notes", Access::Create).unwrap();
        rig.tidy_history(tell).unwrap();
        told
    });
    assert_eq!((told, moved(&rig)), ([true, true, false], vec![]));
}

#[test]
fn a_full_or_read_only_history_folder_loses_nothing_and_stops_nothing() {
    for errno in [Errno::NOSPC, Errno::ROFS] {
        let mut rig = rig();
        rig.disk.state().history_fault = Some(errno);
        assert!(matches!(shift(&rig, 4), Err(Error::Disk { .. })));
        assert_eq!(rig.restart(), Recovery::default());
        rig.write([record(12)]);
        rig.assert_whole(4..13);

        rig.reclaim(0..4, &[(1, &[2])]).unwrap();
        assert!(rig.tidy_history(|_| true).is_err());
        rig.disk.state().history_fault = None;
        rig.tidy_history(|_| true).unwrap();
        assert_eq!((rig.positions(1), moved(&rig)), (vec![2], vec![]));
    }
}

#[test]
fn an_unmounted_history_folder_is_not_taken_for_lost_segments() {
    let mut rig = rig();
    rig.disk.state().history_fault = Some(Errno::NOENT);
    assert_eq!((rig.positions(1), rig.check_files().unwrap()), (vec![], vec![]));
    for refused in [
        rig.reclaim(0..4, &[(1, &[1])]).map(drop),
        rig.restore(vec![thinned(1, &[1])], false),
        rig.outlines(0, |_, _| ()).map(drop),
        rig.tidy_history(|_| true),
        shift(&rig, 4),
        Inspection::of(rig.disk.folder(), |_| rig.disk.history()).map(drop),
        rig.try_restart().map(drop),
    ] {
        assert!(matches!(refused, Err(Error::HistoryAway { .. })), "{refused:?}");
    }
    rig.disk.state().history_fault = None;
    rig.restart();
    assert_eq!(rig.positions(1), [1, 2]);
}

#[test]
fn a_start_needs_this_journals_own_history_folder() {
    let mut rig = rig();
    rig.history = false;
    let error = rig.try_restart().unwrap_err();
    assert!(matches!(&error, Error::HistoryNotSet(path) if path.ends_with("history")), "{error}");

    rig.history = true;
    let own = rig.disk.names("").into_iter().filter(|name| !name.starts_with(HISTORY));
    own.for_each(|name| rig.disk.delete(&name));
    assert!(matches!(rig.try_restart(), Err(Error::ForeignHistory(_))));
    assert_eq!(moved(&rig).len(), 1);
}

#[test]
fn a_moved_file_that_was_lost_counts_again_when_it_is_put_back() {
    let mut rig = rig();
    let name = moved(&rig).remove(0);
    let content = rig.disk.content(&name);
    rig.disk.delete(&name);
    assert_eq!(rig.check_files().unwrap().pop(), Some(0..4));
    rig.restart();
    rig.tidy_history(|_| true).unwrap();
    assert_eq!(rig.positions(1), []);

    rig.disk.folder().open(&name, Access::Create).unwrap();
    rig.disk.history().child(DAY).sync().unwrap();
    rig.disk.edit(&name, |bytes| *bytes = content);
    rig.restart();
    rig.tidy_history(|_| true).unwrap();
    assert_eq!(rig.positions(1), [1, 2]);
}
