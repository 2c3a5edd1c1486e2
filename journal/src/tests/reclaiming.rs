//! Rewriting and recycling.

use std::collections::BTreeMap;

use super::{memory_disk::Step, rig::*};
use crate::{Error, Found, Recovery, segment::SegmentId};

fn purged_through(last: u64, end: u64) -> Rig {
    let rig = Rig::sealed(0..end);
    rig.purge(purged(last)).unwrap();
    rig
}

#[test]
fn a_rewrite_merges_segments_and_keeps_only_the_parts_asked_for() {
    let mut rig = purged_through(11, 16);
    let size = |rig: &Rig| rig.store.sealed().iter().map(|it| it.bytes).sum::<u64>();
    let (before, mut copied) = (size(&rig), Vec::new());
    let keep = BTreeMap::from([(1, vec![2]), (9, vec![2, 1])]);
    let rewritten = rig.rewrite(0..12, &keep, |bytes| copied.push(bytes)).unwrap();
    assert_eq!((rewritten.freed_bytes, copied.len()), (before - size(&rig), 2));

    assert_eq!(rig.restart(), Recovery::default());
    assert_eq!(rig.ranges(), [(1, 10), (12, 16)]);
    assert_eq!([1, 5, 9].map(|index| rig.positions(index)), [vec![2], vec![], vec![1, 2]]);
    assert_eq!(rig.get(9), Found::Missing);
}

#[test]
fn a_rewrite_leaves_alone_what_is_not_purged_or_only_partly_in_its_range() {
    let rig = purged_through(10, 16);
    assert!(matches!(rig.reclaim(0..12, &[]), Err(Error::OutOfRange { index: 11, .. })));
    rig.reclaim(1..11, &[]).unwrap();
    assert_eq!(rig.ranges(), [(0, 4), (8, 12), (12, 16)]);
}

#[test]
fn a_rewrite_names_the_damaged_parts_and_does_not_launder_them() {
    let rig = purged_through(3, 4);
    rig.flip(1, IN_PART_1);
    rig.flip(2, IN_FRAME);
    assert_eq!(rig.reclaim(0..4, &[(1, &[1, 2]), (2, &[1])]).unwrap().lost, [(1, 1), (2, 1)]);
    assert_eq!([rig.positions(1), rig.positions(2)], [vec![2], vec![]]);
}

#[test]
fn a_few_dead_files_are_kept_and_used_before_fresh_ones() {
    let rig = purged_through(19, 20);
    rig.reclaim(0..20, &[]).unwrap();
    assert_eq!(rig.disk.names("").len(), 2 + OPTIONS.spare_segments);
    assert_eq!(rig.disk_bytes(), 2 * 1024);
    rig.write([record(20)]);
    let (name, offset) = rig.place(20);
    assert!(rig.disk.content(&name)[offset + RECORD_BYTES..].iter().any(|byte| *byte != 0));
}

#[test]
fn a_recycled_files_old_records_never_parse() {
    // The old records have the very indexes and offsets that would come next.
    let mut rig = Rig::sealed(0..8);
    let old = rig.place(4).0;
    rig.truncate_after(Some(3)).unwrap();
    rig.write([record(4)]);
    let (name, offset) = rig.place(5);
    let salt = SegmentId::parse(&old).unwrap().0.salt.to_le_bytes();
    assert!(rig.disk.content(&name)[offset..].starts_with(&salt));

    assert_eq!((rig.restart(), rig.last()), (Recovery::default(), Some(4)));
}

#[test]
fn a_pin_holds_back_even_a_rewrite_that_has_begun() {
    let rig = purged_through(3, 4);
    let mut pin = None;
    let result = rig.rewrite(0..4, &BTreeMap::from([(1, vec![1])]), |_| pin = Some(rig.pin()));
    assert!(matches!(result, Err(Error::Pinned)));
    rig.assert_whole(0..4);
    drop(pin);
    rig.reclaim(0..4, &[]).unwrap();
    assert_eq!(rig.ranges(), []);
}

#[test]
fn a_rewrite_does_not_undo_a_restore_that_overtook_it() {
    let rig = purged_through(3, 4);
    rig.flip(1, IN_PART_1);
    let overtake = |_| rig.restore(vec![thinned(1, &[1])], false).unwrap();
    let result = rig.rewrite(0..4, &BTreeMap::from([(1, vec![1, 2])]), overtake);
    assert!(matches!(result, Err(Error::Changed)));
    rig.assert_whole(0..4);
}

#[test]
fn a_failed_rewrite_changes_nothing_and_the_journal_goes_on() {
    for step in [Step::Read, Step::Create, Step::Write, Step::Sync, Step::SyncFolder] {
        let rig = purged_through(7, 8);
        let files = rig.disk.names("");
        rig.disk.state().failing = Some(step);
        assert!(matches!(rig.reclaim(0..8, &[(1, &[1])]), Err(Error::Disk { .. })));
        rig.disk.state().failing = None;
        assert_eq!(rig.disk.names(""), files);
        rig.write([record(8)]);
        rig.assert_whole(0..9);
    }
}

#[test]
fn a_full_disk_can_be_emptied() {
    let rig = purged_through(3, 12);
    rig.reclaim(0..4, &[]).unwrap();
    rig.disk.state().full = true;
    rig.purge(purged(11)).unwrap();
    assert!(rig.reclaim(4..8, &[(5, &[1])]).unwrap_err().is_disk_full());
    rig.reclaim(8..12, &[]).unwrap();
    assert_eq!(rig.ranges(), [(4, 8)]);
}

#[test]
fn a_scour_removes_old_bytes_from_spares_and_from_the_active_segment() {
    let rig = purged_through(7, 8);
    // This takes the fresh spare, which leaves room for two used ones.
    rig.write([record(8)]);
    rig.seal().and_then(|()| rig.reclaim(0..8, &[])).unwrap();
    rig.write([record(9)]);
    let left = || [3, 7].map(|index| rig.disk.holds(&part(index, 1)));
    assert_eq!((left(), rig.has_stale_bytes()), ([true; 2], true));
    rig.scour().unwrap();
    assert_eq!((left(), rig.has_stale_bytes()), ([false; 2], false));
    rig.write([record(10)]);
    rig.assert_whole(8..11);
}

#[test]
fn outlines_account_for_every_byte_of_a_segment() {
    let rig = Rig::holding(0..4);
    let survey = || {
        let mut indexes = Vec::new();
        (rig.outlines(0, |index, _| indexes.push(index)).unwrap(), indexes)
    };
    assert_eq!(survey(), (0, vec![0, 1, 2, 3]));
    rig.flip(1, IN_FRAME);
    rig.flip(2, IN_TABLE);
    assert_eq!(survey(), (2 * RECORD_BYTES as u64, vec![0, 3]));
}
