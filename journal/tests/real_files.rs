//! The public API on the real file system, with its threads.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::{FileExt, MetadataExt},
    path::{Path, PathBuf},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use holdfast_journal::{
    Error, FolderLock, Found, Journal, LockError, Options, Record, Recovery, Register, inspect,
};

const SEGMENT_BYTES: u64 = 64 << 10;

fn record(index: u64) -> Record {
    let parts = (0..3).map(|position| (position, format!("{index:100}:{position}"))).collect();
    Record { index, label: [3; 32], parts }
}

fn open(folder: &Path) -> (Journal, Recovery) {
    let options = Options { segment_bytes: SEGMENT_BYTES, cache_bytes: 0, ..Options::default() };
    Journal::open(folder, options).unwrap()
}

fn filled(folder: &Path, records: u64) -> Journal {
    let journal = open(folder).0;
    journal.append((0..records).map(record).collect(), Result::unwrap);
    journal.flush().unwrap();
    journal
}

fn segment_files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> =
        paths.filter(|it| it.extension().is_some_and(|it| it == "seg")).collect();
    paths.sort();
    paths
}

fn wait_until(condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never held");
        thread::sleep(Duration::from_millis(10));
    }
}

#[tokio::test]
async fn appends_are_confirmed_in_order_and_survive_a_restart() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("data/journal");
    let (journal, (sender, confirmed)) = (open(&folder).0, mpsc::channel());
    for index in 0..1000 {
        let sender = sender.clone();
        journal.append(vec![record(index)], move |result| {
            sender.send(result.map(|()| index)).unwrap()
        });
    }
    journal.synced(999).await.unwrap();
    assert!(confirmed.iter().take(1000).map(Result::unwrap).eq(0..1000));
    journal.close().unwrap();
    assert!(matches!(journal.failed().await, Error::Closed));

    let (journal, recovery) = open(&folder);
    assert_eq!(recovery, Recovery::default());
    assert!((0..1000).all(|index| journal.read(index).unwrap() == Found::Here(record(index))));
}

#[test]
fn a_batch_may_hold_more_records_than_one_system_call_takes() {
    let folder = tempfile::tempdir().unwrap();
    let journal = Journal::open(folder.path(), Options::default()).unwrap().0;
    journal.append((0..3000).map(record).collect(), Result::unwrap);
    journal.flush().unwrap();
    assert!((0..3000).all(|it| journal.read_uncached(it).unwrap() == Found::Here(record(it))));
}

#[test]
fn the_active_segment_is_preallocated() {
    let folder = tempfile::tempdir().unwrap();
    let _journal = filled(folder.path(), 1);
    assert!(
        fs::metadata(&segment_files(folder.path())[0]).unwrap().blocks() * 512 >= SEGMENT_BYTES
    );
}

#[test]
fn the_marker_follows_the_last_batch_by_itself() {
    let folder = tempfile::tempdir().unwrap();
    let _journal = filled(folder.path(), 1);
    let file = fs::File::options().write(true).open(&segment_files(folder.path())[0]).unwrap();
    file.write_all_at(b"rot", 200).unwrap();
    wait_until(|| inspect(folder.path()).unwrap().recovery.damaged.first() == Some(&(0..1)));
}

#[test]
fn open_files_do_not_grow_with_the_number_of_segments() {
    let folder = tempfile::tempdir().unwrap();
    let journal = filled(folder.path(), 6000);
    journal.close().unwrap();
    let journal = open(folder.path()).0;
    assert!(journal.segments().len() > 35);
    assert!((0..6000).step_by(50).all(|index| journal.read(index).unwrap().here().is_some()));

    let path = folder.path().canonicalize().unwrap();
    let links =
        fs::read_dir("/proc/self/fd").unwrap().filter_map(|it| it.ok()?.path().read_link().ok());
    assert!(links.filter(|link| link.starts_with(&path)).count() <= 20);
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let mapped =
        maps.lines().filter(|it| it.contains(path.to_str().unwrap()) && it.ends_with(".seg"));
    assert!((1..=8).contains(&mapped.count()));
}

#[test]
fn a_mapped_segment_truncated_between_reads_does_not_kill_the_process() {
    let folder = tempfile::tempdir().unwrap();
    drop(filled(folder.path(), 100));
    let journal = open(folder.path()).0;
    assert_eq!(journal.read(99).unwrap(), Found::Here(record(99)));
    fs::write(&segment_files(folder.path())[0], b"").unwrap();
    assert_eq!(journal.read(99).unwrap(), Found::Missing);
}

#[test]
fn kept_parts_stay_readable_while_their_files_are_rewritten_and_reused() {
    let folder = tempfile::tempdir().unwrap();
    let journal = filled(folder.path(), 200);
    let kept = |end| (0..end).step_by(40);
    thread::scope(|scope| {
        let reclaimer = scope.spawn(|| {
            for end in (200..4000).step_by(200) {
                journal.append((end..end + 200).map(record).collect(), Result::unwrap);
                journal.purge(end - 1, [0; 32]).unwrap();
                let keep: BTreeMap<_, _> = kept(end).map(|index| (index, vec![1])).collect();
                assert_eq!(journal.rewrite(0..end, &keep, |_| ()).unwrap().lost, []);
            }
        });
        while !reclaimer.is_finished() {
            for index in kept(journal.bounds().last.unwrap()) {
                let part = record(index).parts.get(1).unwrap().unwrap();
                assert_eq!(journal.read_parts(index, &[1]).unwrap(), [Found::Here(part)]);
            }
        }
    });
    assert!(journal.disk_bytes() < 10 * SEGMENT_BYTES);
}

#[test]
fn a_callback_may_hold_the_last_clone() {
    let folder = tempfile::tempdir().unwrap();
    let journal = open(folder.path()).0;
    let ((hand_over, handed), (finish, finished)) = (mpsc::channel(), mpsc::channel());
    journal.append(vec![record(0)], move |result| {
        drop::<Journal>(handed.recv().unwrap());
        finish.send(result).unwrap();
    });
    hand_over.send(journal).unwrap();
    finished.recv().unwrap().unwrap();
}

#[test]
fn a_second_lock_is_refused_with_the_folder_and_the_holder() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("n1");
    let lock = FolderLock::acquire(&folder).unwrap();
    for _ in 0..2 {
        let refusal = FolderLock::acquire(&folder).unwrap_err();
        assert!(matches!(refusal, LockError::Held { .. }));
        let expected = format!("{} is in use by process {}", folder.display(), std::process::id());
        assert!(refusal.to_string().contains(&expected), "{refusal}");
    }
    drop(lock);
    FolderLock::acquire(&folder).unwrap();
}

#[test]
fn looking_creates_nothing() {
    let root = tempfile::tempdir().unwrap();
    let absent = root.path().join("absent");
    assert!(inspect(&absent).err().unwrap().to_string().contains("absent"));
    assert_eq!(Register::peek(&absent, "vote").unwrap(), Found::Missing);
    assert!(!absent.exists());

    Register::open(&absent, "vote").unwrap().0.store(b"n2").unwrap();
    assert_eq!(Register::peek(&absent, "vote").unwrap(), Found::Here(b"n2".to_vec()));
}
