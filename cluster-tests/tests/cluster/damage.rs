//! Damaged files are repaired from peers, and nothing wrong is ever served.

use std::{fs, path::PathBuf};

use holdfast_cluster_tests::harness::{
    Cli, Cluster, Node,
    damage::{self, Damage},
    wait_until,
};

use crate::lines::{assert_holds, marker, purge_logs, send};

const KEPT: u64 = 1500;

/// The first `KEPT` lines are in sealed segments below the purge point, and 100 more in the log.
fn cluster_with_old_and_new_lines() -> Cluster {
    let cluster = Cluster::start();
    send(&cluster, "kept", 0..KEPT);
    purge_logs(&cluster, &cluster.nodes().iter().collect::<Vec<_>>());
    send(&cluster, "kept", KEPT..KEPT + 100);
    cluster.verify();
    cluster
}

fn verify_offline(node: &Node) -> Cli {
    Cli::new("data verify --journal").arg(node.data_dir())
}

fn wait_for_repair(cluster: &Cluster) {
    cluster.wait_until_healthy();
    wait_until("the repair", || cluster.cli("cluster verify").run().code == Some(0));
}

/// Damages the chosen files of one node in each way, and each time has that node serve everything.
fn is_repaired(choose: impl Fn(&Node) -> Vec<PathBuf>) {
    let cluster = cluster_with_old_and_new_lines();
    let mut random = fastrand::Rng::with_seed(1);
    for (how, node) in Damage::ALL.into_iter().zip(cluster.nodes()) {
        node.stop();
        let files = choose(node);
        assert!(!files.is_empty(), "no such file in {:?}", damage::files(&node.data_dir()));
        eprintln!("{how:?}: {files:?}");
        files.iter().for_each(|file| how.apply(file, &mut random));
        node.start();
        wait_until("the damaged node to lead", || {
            cluster.cli("cluster transfer-leader").arg(&node.name).run().code == Some(0)
        });
        assert_holds(&cluster, "kept", 0..KEPT + 100);
        wait_for_repair(&cluster);
    }
    for node in cluster.nodes() {
        node.stop();
        verify_offline(node).ok();
    }
}

fn segments_holding(node: &Node, number: u64) -> Vec<PathBuf> {
    let places = damage::places_of(&node.data_dir(), &marker("kept", number));
    places.into_iter().map(|(file, _)| file).collect()
}

fn files_named(node: &Node, wanted: impl Fn(&str) -> bool) -> Vec<PathBuf> {
    let mut files = damage::files(&node.data_dir());
    files.retain(|file| wanted(file.file_name().unwrap().to_str().unwrap()));
    files
}

#[test]
fn a_damaged_old_segment_is_repaired() {
    is_repaired(|node| segments_holding(node, 0));
}

#[test]
fn a_damaged_recent_segment_is_repaired() {
    is_repaired(|node| segments_holding(node, KEPT + 99));
}

#[test]
fn damaged_segment_indexes_are_rebuilt() {
    is_repaired(|node| files_named(node, |name| name.ends_with(".idx")));
}

#[test]
fn one_damaged_copy_of_each_small_file_is_repaired() {
    is_repaired(|node| files_named(node, |name| name.ends_with(".a")));
}

#[test]
fn a_node_whose_vote_is_damaged_in_both_copies_rejoins() {
    is_repaired(|node| files_named(node, |name| name.starts_with("vote.")));
}

#[test]
fn a_node_whose_journal_ledger_is_damaged_in_both_copies_recovers() {
    is_repaired(|node| files_named(node, |name| name.starts_with("ledger.")));
}

#[test]
fn damaged_state_tables_are_repaired() {
    is_repaired(|node| files_named(node, |name| name.ends_with(".sst")));
}

#[test]
fn a_damaged_state_manifest_is_repaired() {
    is_repaired(|node| files_named(node, |name| name.starts_with("MANIFEST")));
}

#[test]
fn damage_on_a_running_node_is_repaired_without_anyone_reading_it() {
    let cluster = cluster_with_old_and_new_lines();
    let (node, text) = (cluster.follower(), marker("kept", 7));
    damage::flip_bit_in(&node.data_dir(), &text);
    wait_until("the scrub", || !damage::places_of(&node.data_dir(), &text).is_empty());
    cluster.verify();
}

#[test]
fn different_damage_on_all_three_nodes_is_all_repaired() {
    let cluster = cluster_with_old_and_new_lines();
    // Killed, so that they must replay the recent lines before they can start.
    cluster.kill_all();
    for (node, number) in cluster.nodes().iter().zip(0..) {
        damage::flip_bit_in(&node.data_dir(), &marker("kept", number));
        damage::flip_bit_in(&node.data_dir(), &marker("kept", KEPT + 97 + number));
        verify_offline(node).fails(4);
    }
    cluster.start_all();
    assert_holds(&cluster, "kept", 0..KEPT + 100);
    wait_for_repair(&cluster);
    for node in cluster.nodes() {
        node.stop();
        verify_offline(node).ok();
    }
}

#[test]
fn a_message_damaged_everywhere_is_named_and_can_be_given_up() {
    let (cluster, lost) = (cluster_with_old_and_new_lines(), 7);
    let peeked = cluster.cli(&format!("queue peek kept --count {}", lost + 1)).json_lines();
    let id = peeked[lost as usize]["id"].as_str().unwrap();
    cluster.nodes().iter().for_each(Node::stop);
    for node in cluster.nodes() {
        damage::flip_bit_in(&node.data_dir(), &marker("kept", lost));
    }
    cluster.nodes().iter().for_each(Node::start);

    let error = cluster.cli("queue peek kept --count 1000000").fails(1);
    assert!(error.contains(id), "{id} is not named in: {error}");
    wait_until("health to name the message", || {
        let health = cluster.cli("cluster health").run();
        health.code == Some(4) && (health.stdout + &health.stderr).contains(id)
    });
    assert!(cluster.cli("cluster give-up --dry-run").ok().contains(id));
    assert_eq!(cluster.held("queue", "kept"), KEPT + 100);

    cluster.cli("cluster give-up --yes").ok();
    assert_holds(&cluster, "kept", (0..KEPT + 100).filter(|number| *number != lost));
    cluster.verify();
}

#[test]
fn a_message_damaged_everywhere_just_before_a_crash_can_be_given_up() {
    let (cluster, lost) = (cluster_with_old_and_new_lines(), KEPT + 50);
    cluster.kill_all();
    for node in cluster.nodes() {
        damage::flip_bit_in(&node.data_dir(), &marker("kept", lost));
    }
    cluster.nodes().iter().for_each(Node::start);
    wait_until("the loss to be known", || {
        let listed = cluster.cli("cluster give-up --dry-run --timeout 2s").run();
        listed.code == Some(0) && listed.stdout.contains(|c: char| c.is_ascii_digit())
    });
    cluster.cli("cluster health").fails(4);
    wait_until("giving up to heal the cluster", || {
        cluster.cli("cluster give-up --yes").ok();
        cluster.cli("cluster health").run().code == Some(0)
            && cluster.held("queue", "kept") == KEPT + 99
    });
    assert_holds(&cluster, "kept", (0..KEPT + 100).filter(|number| *number != lost));
    cluster.verify();
}

fn contents(node: &Node) -> Vec<(PathBuf, Vec<u8>)> {
    let files = damage::files(&node.data_dir()).into_iter();
    files.map(|file| (file.clone(), fs::read(file).unwrap())).collect()
}

/// Points a stopped node's config at another node's folder, and starts it. It must refuse.
fn refuses_the_folder_of(node: &Node, owner: &Node) -> String {
    let config = fs::read_to_string(node.config()).unwrap();
    let [own, other] = [node, owner].map(|node| node.data_dir().display().to_string());
    fs::write(node.config(), config.replace(&own, &other)).unwrap();
    let before = contents(owner);
    let error = Cli::new("serve --config").arg(node.config()).fails(1);
    assert!(contents(owner) == before, "the folder was changed");
    error
}

#[test]
fn a_data_folder_in_use_is_refused_untouched() {
    let cluster = Cluster::start();
    let [owner, intruder, _] = cluster.nodes() else { unreachable!() };
    intruder.stop();
    owner.pause();
    let error = refuses_the_folder_of(intruder, owner);
    assert!(error.contains(&owner.pid().to_string()), "{error}");
}

#[test]
fn another_clusters_data_folder_is_refused_untouched() {
    let (ours, theirs) = (Cluster::start(), Cluster::start());
    send(&ours, "ours", 0..10);
    send(&theirs, "theirs", 0..10);
    let (node, owner) = (&ours.nodes()[1], &theirs.nodes()[1]);
    node.stop();
    theirs.nodes().iter().for_each(Node::stop);
    let error = refuses_the_folder_of(node, owner);
    assert!(error.contains("cluster"), "{error}");
    assert_holds(&ours, "ours", 0..10);
    theirs.start_all();
    assert_holds(&theirs, "theirs", 0..10);
}
