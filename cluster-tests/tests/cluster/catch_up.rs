//! A node that has fallen behind the others' logs catches up from a snapshot.

use holdfast_cluster_tests::{
    harness::{Cluster, Node, damage, wait_for, wait_until},
    workload::Workload,
};

use crate::{
    lines::{assert_holds, marker, purge_from_disk, purge_logs, send},
    partitions::on_network,
};

const KEPT: u64 = 8000;

/// Leaves a follower down, and the others with lines that it lacks and can get only by snapshot.
fn leave_behind(cluster: &Cluster) -> &Node {
    let stale = cluster.follower();
    stale.kill();
    cluster.cli("queue create kept --history off").ok();
    send(cluster, "kept", 0..KEPT);
    purge_logs(cluster, &cluster.others(stale));
    stale
}

fn has_line(node: &Node, number: u64) -> bool {
    let text = marker("kept", number);
    let holds = |file| {
        std::fs::read(file).ok().and_then(|bytes| memchr::memmem::find(&bytes, text.as_bytes()))
    };
    damage::files(&node.data_dir()).into_iter().find_map(holds).is_some()
}

/// Starts the node behind a slow link, and returns in the middle of its snapshot.
fn start_slowly(node: &Node) {
    node.firewall().throttle(1024);
    node.start();
    wait_until("the snapshot to begin", || has_line(node, 0));
    assert!(!has_line(node, KEPT - 1), "the snapshot is already over");
}

fn serves_everything(cluster: &Cluster, node: &Node) {
    cluster.verify();
    cluster.lead_from(node);
    assert_holds(cluster, "kept", 0..KEPT);
}

#[test]
fn a_stale_follower_converges_on_an_idle_purged_cluster() {
    let cluster = Cluster::start();
    let stale = leave_behind(&cluster);
    stale.start();
    serves_everything(&cluster, stale);
}

#[test]
fn verify_includes_a_node_whose_snapshot_skips_the_entry_to_compare_at() {
    let Some(cluster) = on_network() else { return };
    let stale = leave_behind(&cluster);
    let leader = cluster.leader_among(&cluster.others(stale));
    let asker = cluster.others(stale).into_iter().find(|node| node.name != leader.name).unwrap();
    // The stale node can answer the asker, but cannot begin to catch up.
    stale.firewall().drop_from(leader.ip());
    stale.start();
    cluster.hide_from_clients(leader);
    let applied = || {
        let nodes = asker.status().map(|status| status.nodes).unwrap_or_default();
        nodes.into_iter().find(|node| node.name == asker.name).map(|node| node.applied)
    };
    let before = wait_for("the asker's status", applied);
    let verify = asker.cli("cluster verify --json").spawn();
    wait_until("the entry to compare at", || applied() > Some(before));
    cluster.heal();
    assert_eq!(verify.finish().json()["compared"].as_array().unwrap().len(), 3);
}

#[test]
fn a_throttled_catch_up_converges_under_steady_writes() {
    let Some(cluster) = on_network() else { return };
    let stale = leave_behind(&cluster);
    let workload = Workload::start_small(&cluster.servers());
    start_slowly(stale);
    workload.wait_for_progress();
    cluster.wait_until_healthy();
    cluster.heal();
    workload.finish();
    serves_everything(&cluster, stale);
}

#[test]
fn a_catch_up_survives_the_death_of_either_end() {
    let Some(cluster) = on_network() else { return };
    let stale = leave_behind(&cluster);
    start_slowly(stale);
    stale.restart();
    wait_until("the snapshot to go on", || has_line(stale, KEPT / 2));
    cluster.leader().restart();
    cluster.heal();
    serves_everything(&cluster, stale);
}

#[test]
fn a_node_that_dies_in_the_middle_of_its_snapshot_can_be_removed() {
    let Some(cluster) = on_network() else { return };
    let stale = leave_behind(&cluster);
    start_slowly(stale);
    // Silently, so that the transfer hangs rather than fails.
    cluster.isolate(stale);
    stale.kill();
    cluster.cli("cluster member remove --yes").arg(&stale.name).ok();
    cluster.verify();
    assert_holds(&cluster, "kept", 0..KEPT);
    // The dead transfer must not pin the disk.
    purge_from_disk(&cluster, &cluster.others(stale), "kept", KEPT / 2);
}

#[test]
fn an_ex_leader_with_pending_writes_answers_its_callers_and_takes_a_snapshot() {
    let Some(cluster) = on_network() else { return };
    let old = cluster.leader();
    let mut caller = old.cli("send pending --timeout 80s --json").spawn();
    caller.write("before\n");
    wait_until("the first send", || cluster.cli("queue show pending").run().code == Some(0));
    cluster.isolate(old);
    caller.write("during\n");

    cluster.leader_among(&cluster.others(old));
    send(&cluster, "kept", 0..KEPT);
    purge_logs(&cluster, &cluster.others(old));
    cluster.heal();
    assert_eq!(caller.finish().json()["confirmed"], 2);
    serves_everything(&cluster, old);
    assert_eq!(cluster.cli("receive pending --idle 1s").ok(), "before\nduring\n");
}
