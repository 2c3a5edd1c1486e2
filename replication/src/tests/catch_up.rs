//! A node that the log has left behind.

use std::{fs, os::unix::fs::MetadataExt, sync::Arc, time::Duration};

use super::{
    cluster::{Cluster, runtime, wait_until},
    machine::{self, Machine},
};
use crate::{
    node::Node,
    repair::catch_up,
    start,
    store::staged,
    wire::{CheckpointQuery, plan::Step},
};

/// A cluster whose third node has the first 100 messages and is down, and whose log starts later.
fn with_a_stale_node() -> Cluster {
    let mut cluster = Cluster::start(3);
    cluster.send(0..100);
    cluster.wait_to_agree();
    cluster.nodes[2].stop();
    cluster.send(100..400);
    cluster.drop_where(|id| id % 3 == 0);
    cluster.purge_past();
    cluster
}

/// Opens the stale node's folder without starting the node.
fn with_stale_folder(cluster: &Cluster, work: impl AsyncFnOnce(&Node, &crate::peer::link::Link)) {
    let (node, _lock) =
        start::open(cluster.nodes[2].config.clone(), Arc::new(Machine::default())).unwrap();
    let source = node.link(cluster.nodes[cluster.leader()].raft_id()).unwrap();
    runtime().block_on(work(&node, &source));
}

#[test]
fn a_stale_node_catches_up_with_an_idle_purged_cluster_and_can_lead() {
    let mut cluster = with_a_stale_node();
    cluster.nodes[cluster.leader()].wait_until_purged();
    cluster.start_all();
    cluster.wait_to_agree();
    assert_eq!(cluster.nodes[2].find(300), None, "a dead message was sent");
    let node = &cluster.nodes[2];
    node.run(node.replica().transfer_leader("n3")).unwrap();
    cluster.nodes[0].kill();
    cluster.send(400..440);
    cluster.wait_to_agree();
}

#[test]
fn a_stale_node_catches_up_under_steady_writes() {
    let mut cluster = with_a_stale_node();
    cluster.start_all();
    let mut next = 400;
    wait_until("the stale node to keep pace", || {
        let before = next;
        next += 64;
        cluster.send_through(0, before..next);
        cluster.drop_where(|id| (400..before).contains(&id));
        cluster.nodes[2].machine().table().messages.contains_key(&before)
    });
    cluster.wait_to_agree();
}

#[test]
fn a_node_killed_at_any_step_of_an_install_starts_and_agrees() {
    let mut cluster = with_a_stale_node();
    for steps in 0..=staged::INSTALL_STEPS.len() {
        with_stale_folder(&cluster, async |node, source| {
            let at_least = node.store.journal.bounds().last.unwrap() + 1;
            catch_up::stage(node, source, at_least).await.unwrap();
            let (plan, mark) = staged::resume(&node.store).unwrap().unwrap();
            for step in &staged::INSTALL_STEPS[..steps] {
                step(&node.store, &plan, mark.log_id).unwrap();
            }
        });
        cluster.start_all();
        cluster.wait_to_agree();
        cluster.wait_until_healthy();
        assert_eq!(cluster.nodes[2].replica().node.damage.repairs(), 0, "after {steps} steps");
        cluster.nodes[2].stop();
        cluster.send(500 + steps as u64 * 50..550 + steps as u64 * 50);
        cluster.purge_past();
    }
}

#[test]
fn a_broken_catch_up_keeps_what_it_has_fetched() {
    let mut cluster = with_a_stale_node();
    cluster.send(400..3000);
    cluster.purge_past();
    let staged = || cluster.nodes[2].files("journal", ".staged");
    with_stale_folder(&cluster, async |node, source| {
        let begun = async {
            while staged().is_empty() {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        };
        tokio::select! {
            biased;
            () = begun => {}
            result = catch_up::stage(node, source, 0) => drop(result.unwrap()),
        }
    });
    // Held open, so that no other file can be given its number.
    let first = fs::File::open(&staged()[0]).unwrap();
    cluster.start_all();
    cluster.wait_to_agree();
    let (segment, _) = cluster.nodes[2].find(100).unwrap();
    assert_eq!(fs::metadata(segment).unwrap().ino(), first.metadata().unwrap().ino());
}

#[test]
fn an_old_leaders_unconfirmed_entries_do_not_survive_its_catch_up() {
    let mut cluster = Cluster::start(3);
    cluster.send(0..8);
    let leader = cluster.strand_entries();
    cluster.send(8..200);
    cluster.purge_past();
    cluster.start_all();
    cluster.wait_to_agree();
    assert_eq!(cluster.nodes[leader].replica().node.damage.repairs(), 0);
}

#[test]
fn a_checkpoint_that_is_damaged_while_on_offer_is_not_offered_again() {
    let mut cluster = with_a_stale_node();
    let leader = &cluster.nodes[cluster.leader()];
    let node = &leader.replica().node;
    let offer = leader.run(node.offers.offer(&node.store, CheckpointQuery::default())).unwrap();
    fs::write(leader.files("offers", "")[0].join(machine::FILE), "short").unwrap();
    with_stale_folder(&cluster, async |node, _| {
        staged::begin(&node.store, offer.id, offer.mark).unwrap();
    });
    cluster.start_all();
    cluster.wait_to_agree();
}

#[test]
fn a_catch_up_that_has_filled_the_disk_is_given_up() {
    let mut cluster = with_a_stale_node();
    with_stale_folder(&cluster, async |node, source| {
        catch_up::stage(node, source, 0).await.unwrap();
        let (mut plan, _) = staged::resume(&node.store).unwrap().unwrap();
        staged::advance(&node.store, &mut plan, Step::Parts).unwrap();
    });
    let node = &mut cluster.nodes[2];
    assert!(!node.files("journal", ".staged").is_empty());
    node.config.min_free_disk_bytes = 1 << 60;
    node.start();
    wait_until("the space", || node.files("journal", ".staged").is_empty());
}
