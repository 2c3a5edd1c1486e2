//! Staging and adoption.

use super::rig::*;
use crate::{Error, Recovery, Staging};

fn staging(rig: &Rig, indexes: &[u64]) -> Staging {
    let mut staging = Staging::open(rig.store.clone()).unwrap();
    indexes.iter().for_each(|index| staging.append(thinned(*index, &[1])).unwrap());
    staging
}

#[test]
fn a_staging_resumes_after_its_last_sync() {
    let mut rig = Rig::holding(0..2);
    let mut first = staging(&rig, &[10, 20]);
    first.sync().and_then(|()| first.append(thinned(30, &[1]))).unwrap();
    assert!(matches!(Staging::open(rig.store.clone()), Err(Error::StagingInUse)));
    drop(first);
    assert_eq!(rig.restart(), Recovery::default());
    assert_eq!(rig.positions(10), []);

    let mut resumed = staging(&rig, &[]);
    assert_eq!(resumed.through(), Some(20));
    assert!(matches!(resumed.append(record(20)), Err(Error::OutOfOrder { expected: 21, .. })));
    resumed.clear().unwrap();
    drop(resumed);
    rig.restart();
    assert_eq!(staging(&rig, &[]).through(), None);
}

#[test]
fn adoption_drops_the_records_that_may_be_a_dead_leaders() {
    let mut rig = Rig::holding(0..10);
    staging(&rig, &[7, 40]).adopt(Some(5), purged(50)).unwrap();
    rig.write([record(51)]);
    assert_eq!(rig.restart(), Recovery::default());
    rig.assert_whole((0..6).chain([51]));
    assert_eq!([6, 7, 9, 40].map(|index| rig.positions(index)), [vec![], vec![1], vec![], vec![1]]);
}

#[test]
fn adoption_within_one_segment_keeps_both_of_its_ends() {
    let mut rig = Rig::holding(0..6);
    staging(&rig, &[2]).adopt(Some(0), purged(2)).unwrap();
    assert_eq!(rig.restart(), Recovery::default());
    rig.assert_whole([0, 3, 4, 5]);
    assert_eq!([rig.positions(1), rig.positions(2)], [vec![], vec![1]]);
}

#[test]
fn a_repeated_adoption_keeps_what_the_first_took() {
    let mut rig = Rig::holding(0..3);
    staging(&rig, &[7]).adopt(None, purged(9)).unwrap();
    rig.restart();
    staging(&rig, &[]).adopt(None, purged(9)).unwrap();
    assert_eq!([rig.positions(0), rig.positions(7)], [vec![], vec![1]]);
}

#[test]
fn records_staged_outside_the_adopted_range_are_refused() {
    let rig = Rig::holding(0..6);
    for index in [3, 10] {
        let refusal = staging(&rig, &[index]).adopt(Some(3), purged(9));
        assert!(matches!(refusal, Err(Error::OutOfRange { .. })));
    }
    rig.assert_whole(0..6);
}
