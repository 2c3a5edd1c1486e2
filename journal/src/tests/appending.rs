//! The write path: what it costs, and what it does when the disk fails.

use std::{sync::mpsc, time::Duration};

use super::{
    memory_disk::{MemoryDisk, Step},
    rig::*,
};
use crate::{Error, Found, Journal, Options, Record, Recovery, store::Store};

#[test]
fn waiting_appends_share_one_write_and_one_sync() {
    let rig = Rig::holding(0..1);
    let waiting = [1, 2, 3].map(|index| rig.queue([record(index)]));
    rig.assert_whole(1..4);
    assert!(waiting.iter().all(|synced| synced.try_recv().is_err()));

    assert_eq!(rig.steps(|| rig.commit().unwrap()), [Step::Write, Step::Sync]);
    assert!(waiting.iter().all(|synced| synced.try_recv().unwrap().is_ok()));
    assert_eq!(rig.steps(|| rig.write([])), []);
}

#[test]
fn the_next_segment_is_prepared_off_the_write_path_without_writing_to_it() {
    let rig = Rig::holding(0..4);
    rig.upkeep().unwrap();
    assert_eq!(rig.disk.content(&rig.disk.names(".spare")[0]).len(), 1024);
    assert!(rig.disk.state().bytes_written < 4 * RECORD_BYTES + 1024);
    assert_eq!(
        rig.steps(|| rig.write([record(4)])),
        [Step::Rename, Step::Open, Step::SyncFolder, Step::Write, Step::Sync]
    );
}

#[test]
fn idle_upkeep_leaves_the_disk_alone() {
    let rig = Rig::sealed(0..6);
    assert_eq!(rig.steps(|| rig.upkeep().unwrap()), []);
}

#[test]
fn a_record_larger_than_a_segment_gets_its_own() {
    let mut rig = Rig::holding(0..1);
    let large = Record { parts: [(0, vec![7; 100_000])].into_iter().collect(), ..record(1) };
    rig.write([large.clone(), record(2)]);
    assert_eq!(rig.restart(), Recovery::default());
    assert_eq!(rig.ranges(), [(0, 1), (1, 2), (2, 3)]);
    assert_eq!(rig.get(1), Found::Here(large));
}

#[test]
fn records_out_of_order_are_refused_as_a_whole() {
    let rig = Rig::holding(7..9);
    for (indexes, wrong) in [([8, 9], 8), ([10, 11], 10), ([9, 11], 11)] {
        let refusal = rig.queue(indexes.map(record)).try_recv().unwrap();
        assert!(matches!(refusal, Err(Error::OutOfOrder { index, .. }) if index == wrong));
    }
    rig.write([record(9)]);
    let refusal = Rig::with(OPTIONS).queue([record(u64::MAX)]).try_recv().unwrap();
    assert!(matches!(refusal, Err(Error::OutOfRange { .. })));
}

#[test]
fn a_failed_write_or_sync_reaches_every_caller_and_is_never_retried() {
    for step in [Step::Write, Step::Sync] {
        let rig = Rig::holding(0..1);
        let waiting = [1, 2].map(|index| rig.queue([record(index)]));
        rig.disk.state().failing = Some(step);
        assert!(rig.commit().is_err());
        rig.disk.state().failing = None;

        for synced in waiting.into_iter().chain([rig.queue([record(3)])]) {
            assert!(matches!(synced.try_recv().unwrap(), Err(Error::Poisoned(_))));
        }
        let attempts = || assert!(rig.commit().is_err() && rig.close().is_err());
        assert_eq!(rig.steps(attempts), []);
        assert_eq!(rig.tail.lock().bounds().synced, Some(0));
    }
}

#[test]
fn a_segment_that_cannot_be_preallocated_grows_as_it_is_written() {
    let mut rig = Rig::holding(0..4);
    rig.disk.state().failing = Some(Step::Allocate);
    rig.upkeep().unwrap();
    rig.write((4..10).map(record));
    assert_eq!(rig.restart(), Recovery::default());
    rig.assert_whole(0..10);
}

#[test]
fn appends_wait_out_a_full_disk() {
    let disk = MemoryDisk::new(1);
    let options = Options { spare_segments: 0, ..OPTIONS };
    let journal = Journal::start(Store::open(disk.folder(), None, options).unwrap().0).unwrap();
    journal.append(vec![record(0)], drop);
    journal.flush().unwrap();

    disk.state().full = true;
    let (sender, synced) = mpsc::channel();
    journal.append((1..9).map(record).collect(), move |result| sender.send(result).unwrap());
    assert!(journal.flush().unwrap_err().is_disk_full());
    assert!(journal.stalled_for() > Duration::ZERO && synced.try_recv().is_err());

    disk.state().full = false;
    synced.recv().unwrap().unwrap();
    assert_eq!((journal.bounds().synced, journal.stalled_for()), (Some(8), Duration::ZERO));
}

#[test]
fn a_failed_sync_on_the_writer_thread_ends_every_wait() {
    let disk = MemoryDisk::new(1);
    let journal = Journal::start(Store::open(disk.folder(), None, OPTIONS).unwrap().0).unwrap();
    disk.state().failing = Some(Step::Sync);
    let (sender, results) = mpsc::channel();
    for index in 0..100 {
        let sender = sender.clone();
        journal.append(vec![record(index)], move |result| sender.send(result).unwrap());
    }
    assert!(results.iter().take(100).all(|result| result.is_err()));
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    assert!(runtime.block_on(journal.synced(0)).is_err());
    assert!(runtime.block_on(journal.failed()).to_string().contains("cannot sync journal/"));
}

#[test]
fn the_cache_is_bounded_but_holds_all_that_is_not_synced() {
    let rig = Rig::with(Options { cache_bytes: 2 * RECORD_BYTES, ..OPTIONS });
    let cached = || Vec::from_iter((0..6).filter(|index| rig.tail.lock().get(*index).is_some()));
    rig.queue((0..6).map(record));
    assert_eq!(cached(), [0, 1, 2, 3, 4, 5]);
    rig.commit().unwrap();
    assert_eq!(cached(), [4, 5]);
}

#[test]
fn a_purge_may_pass_the_last_record_and_never_goes_back() {
    let mut rig = Rig::holding(0..3);
    rig.purge(purged(20)).and_then(|()| rig.purge(purged(10))).unwrap();
    assert_eq!(rig.restart(), Recovery::default());
    let bounds = rig.tail.lock().bounds();
    assert_eq!((bounds.purged, bounds.first, bounds.last), (Some(purged(20)), None, Some(20)));
    rig.write([record(21)]);
    rig.truncate_after(None).unwrap();
    assert_eq!(rig.last(), Some(20));
    rig.assert_whole(0..3);
}
