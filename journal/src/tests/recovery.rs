//! One test for each row of the recovery table, then damage to whole files.

use super::{memory_disk::Step, rig::*};
use crate::{
    Error, Found, Inspection, Options, Record, Recovery, preamble::Preamble, store::Store,
};

fn torn() -> Recovery {
    Recovery { torn: true, ..Recovery::default() }
}

#[test]
fn purged_records_are_not_read_at_start() {
    let rig = Rig::with(Options { segment_bytes: 1 << 20, ..OPTIONS });
    rig.write((0..1000).map(record));
    rig.purge(purged(999)).and_then(|()| rig.close()).unwrap();
    rig.flip(500, IN_PART_1);

    rig.disk.state().bytes_read = 0;
    assert_eq!(Store::open(rig.disk.folder(), None, OPTIONS).unwrap().1, Recovery::default());
    assert!(rig.disk.state().bytes_read < 2 * RECORD_BYTES);
}

#[test]
fn promised_intact_records_are_kept() {
    let mut rig = Rig::sealed(5..15);
    assert_eq!(rig.restart(), Recovery::default());
    let bounds = rig.tail.lock().bounds();
    assert_eq!((bounds.first, bounds.last), (Some(5), Some(14)));
    rig.assert_whole(5..15);
}

#[test]
fn damage_before_a_later_batch_is_reported_and_the_records_after_it_are_found() {
    for within in [0, IN_FRAME, IN_PART_1, IN_TABLE] {
        let mut rig = Rig::holding(0..4);
        rig.flip(1, within);
        assert_eq!(rig.restart(), damaged(1..2));
        rig.assert_whole([0, 2, 3]);
    }
}

#[test]
fn damage_to_the_last_batch_is_reported_once_the_marker_covers_it() {
    for within in [IN_FRAME, IN_PART_1] {
        let mut rig = Rig::holding(0..3);
        rig.upkeep().unwrap();
        rig.flip(2, within);
        assert_eq!(rig.restart(), damaged(2..3));
        rig.write([record(3)]);
        assert_eq!(rig.restart(), damaged(2..3));
        assert_eq!(rig.last(), Some(3));
    }
}

#[test]
fn unpromised_intact_records_are_kept_and_made_durable() {
    let mut rig = Rig::holding(0..1);
    rig.queue([record(1), record(2)]);
    rig.disk.fail_in(1, super::memory_disk::Fault::Crash);
    assert!(rig.commit().is_err());
    rig.disk.state().crashed = false;
    Store::open(rig.disk.folder(), None, OPTIONS).unwrap();

    assert_eq!(rig.restart(), Recovery::default());
    rig.assert_whole(0..3);
}

#[test]
fn an_unpromised_damaged_record_is_a_torn_write() {
    let mut rig = Rig::holding(0..3);
    rig.flip(2, IN_PART_1);
    assert_eq!(rig.restart(), torn());
    assert_eq!(rig.last(), Some(1));
    assert_eq!(rig.restart(), Recovery::default());
}

#[test]
fn intact_records_after_a_torn_one_are_cut_for_good() {
    let mut rig = Rig::holding(0..1);
    rig.write((1..4).map(record));
    rig.flip(1, IN_FRAME);
    assert_eq!(rig.restart(), torn());
    assert_eq!(
        Inspection::of(rig.disk.folder(), |_| rig.disk.history()).unwrap().segments[0].unreadable,
        []
    );

    rig.write([record(1)]);
    assert_eq!(rig.restart(), Recovery::default());
    assert_eq!((rig.last(), rig.get(2)), (Some(1), Found::Missing));
}

#[test]
fn a_missing_segment_is_reported_wherever_it_was() {
    for lost in [3..7, 7..11, 11..13] {
        let mut rig = Rig::sealed(3..13);
        rig.disk.delete(&rig.place(lost.start).0);
        assert_eq!(rig.restart(), damaged(lost.clone()));
        rig.assert_whole((3..13).filter(|index| !lost.contains(index)));
    }
}

#[test]
fn a_missing_first_segment_is_reported_before_the_marker_has_moved() {
    let mut rig = Rig::holding(3..9);
    rig.disk.delete(&rig.place(3).0);
    assert_eq!(rig.restart(), damaged(3..7));
}

#[test]
fn a_truncated_segment_keeps_the_records_before_the_cut() {
    for (index, within) in [(6, IN_FRAME), (6, IN_PART_1), (5, 0)] {
        let mut rig = Rig::sealed(0..10);
        let (name, offset) = rig.place(index);
        rig.disk.edit(&name, |bytes| bytes.truncate(offset + within));
        assert_eq!(rig.restart(), damaged(index..8));
        rig.assert_whole((0..index).chain(8..10));
    }
}

#[test]
fn a_damaged_header_loses_nothing_and_is_mended() {
    let mut rig = Rig::sealed(0..4);
    let name = rig.place(0).0;
    rig.disk.edit(&name, |bytes| bytes[9] ^= 1);
    assert_eq!(rig.restart(), Recovery { mended: vec![name], ..Recovery::default() });
    rig.assert_whole(0..4);
    assert_eq!(rig.restart(), Recovery::default());
}

#[test]
fn one_lost_copy_of_the_ledger_is_mended() {
    for name in ["ledger.a", "ledger.b"] {
        let mut rig = Rig::sealed(0..6);
        rig.purge(purged(2)).unwrap();
        rig.disk.delete(name);
        assert_eq!(rig.restart(), Recovery { mended: vec![name.into()], ..Recovery::default() });
        assert_eq!(rig.tail.lock().bounds().purged, Some(purged(2)));
    }
}

#[test]
fn a_lost_ledger_is_reported_until_it_is_accepted() {
    let mut rig = Rig::sealed(2..8);
    rig.disk.delete("ledger.a");
    rig.disk.edit("ledger.b", Vec::clear);
    let lost = Recovery { bounds_lost: true, ..Recovery::default() };
    assert_eq!([rig.restart(), rig.restart()], [lost.clone(), lost]);
    rig.assert_whole(2..8);
    rig.accept_bounds().unwrap();
    assert_eq!(rig.restart(), Recovery::default());
}

#[test]
fn an_emptied_folder_is_not_taken_for_a_new_journal() {
    let rig = Rig::sealed(0..2);
    rig.disk.names("").iter().for_each(|name| rig.disk.delete(name));
    let (_, recovery) =
        Store::open(rig.disk.folder(), None, Options { create: false, ..OPTIONS }).unwrap();
    assert!(recovery.bounds_lost);
}

#[test]
fn a_newer_format_is_refused_and_left_as_it_is() {
    let kinds =
        [(".seg", Preamble::SEGMENT), (".idx", Preamble::INDEX), (".b", Preamble::REGISTER)];
    for (ending, kind) in kinds {
        let rig = Rig::sealed(0..2);
        let name = &rig.disk.names(ending)[0];
        rig.disk.edit(name, |bytes| bytes[..16].copy_from_slice(&kind.with_version(2)));
        let steps = rig.steps(|| {
            let error = Store::open(rig.disk.folder(), None, OPTIONS).err().unwrap();
            assert!(matches!(error, Error::NewerFormat { version: 2, .. }));
            assert!(error.to_string().contains(&format!("{name} has format 2")));
        });
        assert!(
            !steps.iter().any(|step| matches!(step, Step::Write | Step::Remove | Step::Resize))
        );
    }
}

#[test]
fn a_truncated_tail_never_returns_even_if_its_successor_is_lost() {
    let mut rig = Rig::sealed(0..10);
    rig.truncate_after(Some(1)).unwrap();
    assert_eq!((rig.restart(), rig.last()), (Recovery::default(), Some(1)));

    rig.write([Record { label: [2; 32], ..record(2) }]);
    rig.close().unwrap();
    rig.disk.delete(&rig.place(2).0);
    assert_eq!(rig.restart(), damaged(2..3));
    assert_eq!([rig.get(2), rig.get(3)], [Found::Missing, Found::Missing]);
}

#[test]
fn a_copy_of_a_segment_inside_a_message_is_not_taken_for_records() {
    let mut rig = Rig::holding(0..2);
    let (name, offset) = rig.place(1);
    let copy = rig.disk.content(&name)[offset..][..RECORD_BYTES].to_vec();
    rig.write([Record { parts: [(0, copy)].into_iter().collect(), ..record(2) }]);
    rig.close().unwrap();
    rig.flip(1, IN_FRAME);
    rig.flip(2, IN_FRAME);
    assert_eq!(rig.restart(), damaged(1..3));
}

#[test]
fn inspection_goes_on_past_damage_and_only_reads() {
    let mut rig = Rig::holding(0..11);
    rig.purge(purged(3)).unwrap();
    rig.write([record(11)]);
    [(1, IN_PART_1), (5, IN_FRAME), (11, IN_TABLE)].iter().for_each(|it| rig.flip(it.0, it.1));

    let mut inspection = None;
    let steps =
        rig.steps(|| inspection = Inspection::of(rig.disk.folder(), |_| rig.disk.history()).ok());
    assert!(steps.iter().all(|step| matches!(step, Step::Open | Step::Read)));
    let inspection = inspection.unwrap();
    let [first, second, third] = &inspection.segments[..] else { panic!("three segments") };
    assert_eq!([first.records, second.records, third.records], [4, 3, 3]);
    assert_eq!(first.damaged, [1]);
    let offset = rig.place(5).1 as u64;
    assert_eq!(second.unreadable.first(), Some(&(offset..offset + RECORD_BYTES as u64)));
    assert_eq!(inspection.read(6).unwrap(), Found::Here(record(6)));
    assert_eq!(
        inspection.read_parts(1, &[0, 1]).unwrap(),
        [Found::Here(part(1, 0)), Found::Damaged]
    );
    assert_eq!(inspection.recovery, Recovery { torn: true, ..damaged(5..6) });
    assert_eq!(inspection.recovery, rig.restart());
}
