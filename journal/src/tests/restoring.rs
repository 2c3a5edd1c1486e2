//! Mending with records and parts from elsewhere.

use super::rig::*;
use crate::{Error, Found, Parts, Record, Recovery};

#[test]
fn whole_records_mend_sealed_active_and_missing_segments() {
    let mut rig = Rig::holding(0..11);
    rig.flip(1, IN_FRAME);
    rig.flip(9, IN_TABLE);
    rig.disk.delete(&rig.place(4).0);
    rig.restore([9, 1, 4, 5, 6, 7].map(record).to_vec(), true).unwrap();
    rig.write([record(11)]);
    assert_eq!(rig.restart(), Recovery::default());
    rig.assert_whole(0..12);
}

#[test]
fn a_lost_end_is_restored_below_later_appends() {
    let mut rig = Rig::sealed(0..7);
    rig.disk.delete(&rig.place(4).0);
    assert_eq!(rig.restart(), damaged(4..7));
    rig.write([record(7)]);
    for index in [5, 4, 6] {
        rig.restore(vec![record(index)], true).unwrap();
    }
    assert_eq!(rig.restart(), Recovery::default());
    rig.assert_whole(0..8);
}

#[test]
fn parts_make_a_record_whole_only_when_all_are_back() {
    let mut rig = Rig::sealed(0..4);
    rig.flip(1, IN_PART_1);
    rig.flip(2, IN_TABLE);
    rig.flip(3, IN_PART_1);
    rig.restore(vec![thinned(1, &[1]), thinned(2, &[0]), thinned(2, &[2])], false).unwrap();
    assert_eq!(rig.restart(), damaged(2..4));
    rig.assert_whole(0..2);
    assert_eq!([rig.positions(2), rig.positions(3)], [[0, 2], [0, 2]]);
    assert_eq!([rig.get(2), rig.get(3)], [Found::Missing, Found::Damaged]);
}

#[test]
fn a_restored_segment_can_be_truncated_without_its_end_looking_lost() {
    let mut rig = Rig::sealed(0..4);
    rig.restore(vec![record(0)], true).and_then(|()| rig.truncate_after(Some(1))).unwrap();
    assert_eq!((rig.restart(), rig.last()), (Recovery::default(), Some(1)));
}

#[test]
fn unfit_records_are_refused() {
    let rig = Rig::sealed(2..6);
    let mut encoded = record(3).parts.encoded().to_vec();
    encoded[0] ^= 1;
    let rotten = Record { parts: Parts::decode(encoded.into()).unwrap(), ..record(3) };
    for unfit in [rotten, Record { label: [2; 32], ..record(3) }] {
        assert!(matches!(rig.restore(vec![unfit], true), Err(Error::Unfit { index: 3, .. })));
    }
    for outside in [1, 6, u64::MAX] {
        assert!(matches!(rig.restore(vec![record(outside)], true), Err(Error::OutOfRange { .. })));
    }
    rig.assert_whole(2..6);
}
