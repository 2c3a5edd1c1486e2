//! Segments that hold only history move to `history-dir`, and are looked after there.

use std::{
    fs,
    path::{Path, PathBuf},
};

use holdfast_cluster_tests::harness::{
    Cli, Cluster, Disk, Node, Options, damage, prerequisites, wait_for, wait_until,
};

use crate::lines::{assert_holds, marker, send};

const CONFIG: &str = "history-dir = \"history\"";
const LINES: u64 = 2500;

fn history_dir(node: &Node) -> PathBuf {
    node.config().with_file_name("history")
}

fn segment_with(folder: &Path, queue: &str, number: u64) -> Option<PathBuf> {
    damage::places_of(folder, &marker(queue, number)).pop().map(|(file, _)| file)
}

/// Fills two segments with history, and a later one with a backlog.
fn make_history(cluster: &Cluster) {
    send(cluster, "done", 0..LINES);
    cluster.cli(&format!("receive done --count {LINES}")).ok();
    send(cluster, "waiting", 0..LINES);
}

#[track_caller]
fn wait_for_move(node: &Node, history: &Path) -> PathBuf {
    wait_for(&format!("history to move on {node:?}"), || {
        let moved = segment_with(history, "done", 0)?;
        segment_with(&node.data_dir(), "done", 0).is_none().then_some(moved)
    })
}

#[track_caller]
fn assert_history_whole(cluster: &Cluster) {
    let exported = cluster.cli("history export --destination done").ok();
    assert_eq!(exported.lines().count() as u64, LINES);
    assert!(exported.contains(&marker("done", 0)));
}

fn has_alert(node: &Node) -> bool {
    let alerts = node.status().unwrap_or_default().alerts;
    alerts.iter().any(|alert| alert.kind == "history-dir")
}

#[test]
fn history_moves_by_date_and_is_read_repaired_and_reclaimed_there() {
    let cluster = Options { config: CONFIG, ..Options::default() }.start();
    make_history(&cluster);
    for node in cluster.nodes() {
        let moved = wait_for_move(node, &history_dir(node));
        let day = moved.parent().and_then(|day| day.strip_prefix(history_dir(node)).ok());
        assert!(day.is_some_and(|day| day.to_string_lossy().split('-').count() == 3), "{moved:?}");
        assert_eq!(segment_with(&history_dir(node), "waiting", 1200), None);
    }

    let harmed = cluster.leader();
    harmed.kill();
    assert_history_whole(&cluster);
    let verify = || Cli::new("data verify --journal").arg(harmed.data_dir());
    verify().ok();
    damage::flip_bit_in(&history_dir(harmed), &marker("done", 0));
    verify().fails(4);
    harmed.start();
    fs::remove_file(wait_for_move(harmed, &history_dir(harmed))).unwrap();
    wait_for_move(harmed, &history_dir(harmed));
    cluster.verify();

    cluster.cli("history purge --destination done --yes").ok();
    for node in cluster.nodes() {
        wait_until("the history to go", || segment_with(&history_dir(node), "done", 0).is_none());
    }
    assert_holds(&cluster, "waiting", 0..LINES);
}

#[test]
fn a_history_dir_that_is_away_raises_an_alert_refuses_a_start_and_loses_nothing() {
    let cluster = Options { nodes: 1, config: CONFIG, ..Options::default() }.start();
    let (node, away) = (&cluster.nodes()[0], cluster.folder().join("away"));
    make_history(&cluster);
    wait_for_move(node, &history_dir(node));
    // An empty mount point is all that an unmounted folder leaves.
    fs::rename(history_dir(node), &away).unwrap();
    fs::create_dir(history_dir(node)).unwrap();
    wait_until("the alert", || has_alert(node));
    send(&cluster, "waiting", LINES..LINES + 1);
    node.stop();
    node.spawn(&[]);
    assert_eq!(node.wait_for_exit(), Some(1));
    assert!(node.log().lines().last().is_some_and(|line| line.contains("not mounted")));

    fs::rename(&away, history_dir(node)).unwrap();
    cluster.start_all();
    assert_history_whole(&cluster);
}

#[test]
fn a_full_history_dir_on_another_file_system_only_delays_the_move() {
    if !prerequisites::root() {
        return;
    }
    let disk = Disk::new(48 << 20);
    let cluster = Options { nodes: 1, ..Options::default() }.prepare();
    let (node, history) = (&cluster.nodes()[0], disk.path());
    let config = fs::read_to_string(node.config()).unwrap();
    fs::write(node.config(), format!("history-dir = {history:?}\n{config}")).unwrap();
    cluster.start_all();
    disk.fill(0);
    make_history(&cluster);
    wait_until("the alert", || has_alert(node));
    assert_history_whole(&cluster);

    disk.unfill();
    wait_for_move(node, &history);
    node.restart();
    assert_history_whole(&cluster);
}
