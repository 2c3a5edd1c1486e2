//! Giving disk back, and running short of it.

use super::{
    cluster::{Cluster, SEGMENT_BYTES, TestNode, wait_for, wait_until},
    machine::BODY_BYTES,
};
use crate::Stop;

/// More than any disk has, even at a quarter.
const UNREACHABLE_BYTES: u64 = 1 << 60;

#[track_caller]
fn wait_for_reclaim(node: &TestNode, live: usize) {
    let limit = 2 * (live * (BODY_BYTES + 100)) as u64 + 3 * SEGMENT_BYTES;
    wait_for("the reclaim", || {
        if node.sealed_bytes() <= limit { Ok(()) } else { Err((node.sealed_bytes(), limit)) }
    });
}

#[test]
fn disk_use_follows_what_is_live_whatever_the_order_of_deaths() {
    let mut cluster = Cluster::start(3);
    cluster.send(0..1600);
    for spacing in [4, 64, 1600] {
        cluster.drop_where(|id| id % spacing != 0);
        cluster.nodes.iter().for_each(|node| wait_for_reclaim(node, cluster.live.len()));
        cluster.wait_to_agree();
    }
    cluster.nodes.iter_mut().for_each(TestNode::kill);
    cluster.start_all();
    cluster.wait_to_agree();
    assert!(cluster.running().all(|node| node.replica().node.damage.repairs() == 0));
}

#[test]
fn nothing_is_reclaimed_under_a_pin_or_before_its_death_is_flushed() {
    let mut cluster = Cluster::start(3);
    cluster.send(0..400);
    cluster.nodes.iter().for_each(TestNode::wait_until_purged);
    let (pin, _hold) =
        (cluster.nodes[0].replica().pin(), cluster.nodes[1].machine().hold_flushes());
    cluster.drop_where(|_| true);
    wait_for_reclaim(&cluster.nodes[2], 0);
    assert!(cluster.nodes[..2].iter().all(|node| node.find(0).is_some()));
    drop(pin);
    wait_for_reclaim(&cluster.nodes[0], 0);
}

#[test]
fn a_full_minority_steps_aside_and_reclaims_by_what_its_peers_say() {
    let mut cluster = Cluster::start(3);
    cluster.send(0..400);
    cluster.wait_to_agree();
    cluster.nodes[0].wait_until_purged();
    cluster.nodes[0].stop();
    cluster.nodes[0].config.min_free_disk_bytes = UNREACHABLE_BYTES;
    cluster.start_all();
    wait_until("the node to step aside", || cluster.nodes[0].replica().node.disk.is_aside());
    cluster.drop_where(|id| id % 100 != 0);
    wait_for_reclaim(&cluster.nodes[0], cluster.live.len());
    assert_eq!(cluster.nodes[0].machine().table().messages.len(), 400);
    let other = cluster.nodes[1].replica();
    assert_eq!(other.refusing_sends(), None);
    let view = cluster.nodes[1].run(other.refresh());
    assert!(view.alerts.iter().any(|alert| alert.kind == "low-disk"), "{view:?}");

    // Now it is needed for a majority, so it comes back, and sends are refused instead.
    cluster.nodes[2].kill();
    wait_until("the refusal", || {
        cluster.nodes[1].replica().refusing_sends().is_some_and(|it| it.contains("n1"))
    });
    cluster.drop_where(|id| id == 0);
    cluster.wait_to_agree();
}

#[test]
fn a_full_node_stops_if_it_is_set_to() {
    let mut cluster = Cluster::prepare(1);
    let node = &mut cluster.nodes[0];
    (node.config.min_free_disk_bytes, node.config.shutdown_on_low_disk) = (UNREACHABLE_BYTES, true);
    node.start();
    assert!(matches!(node.stopped(), Stop::LowDisk(cause) if cause.contains("min-free-disk")));
}

#[test]
fn a_full_node_returns_when_the_third_answers_but_cannot_take_entries() {
    let mut cluster = Cluster::prepare(3);
    cluster.nodes[0].config.min_free_disk_bytes = UNREACHABLE_BYTES;
    cluster.start_all();
    cluster.send(0..40);
    wait_until("the node to step aside", || cluster.nodes[0].replica().node.disk.is_aside());
    let third = wait_for("a leader with room", || {
        [2, 1].get(cluster.leader().wrapping_sub(1)).copied().ok_or(())
    });
    let node = &mut cluster.nodes[third];
    node.stop();
    std::fs::remove_dir_all(node.config.data_dir.join("journal")).unwrap();
    node.start();
    // It must rejoin, and that commits only with the full node.
    cluster.nodes[third].wait_to_hold(&cluster.live);
}
