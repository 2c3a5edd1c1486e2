//! Damage, on one node and on all.

use std::{fs, sync::Arc};

use openraft::RaftLogReader;

use super::{
    cluster::{Cluster, STRANDED, TestNode, body, wait_until},
    machine::{self, Machine},
};
use crate::{
    Part, ReadError, Stop, offline,
    repair::entries,
    store::{identity::Identity, log::Log},
};

fn purged_cluster() -> Cluster {
    let mut cluster = Cluster::start(3);
    cluster.send(0..200);
    cluster.wait_to_agree();
    cluster.nodes.iter().for_each(TestNode::wait_until_purged);
    cluster
}

/// A stopped cluster in which every node has messages 200 to 299 in its log, and not in its state.
fn with_unapplied_entries() -> Cluster {
    let mut cluster = purged_cluster();
    let holds: Vec<_> = cluster.nodes.iter().map(|node| node.machine().hold_flushes()).collect();
    cluster.send(200..300);
    cluster.wait_to_agree();
    cluster.nodes.iter().for_each(|node| node.replica().node.store.journal.close().unwrap());
    drop(holds);
    cluster.nodes.iter_mut().for_each(TestNode::kill);
    cluster
}

fn table(node: &TestNode) -> std::path::PathBuf {
    node.files("state", "").into_iter().rfind(|it| it.is_dir()).unwrap().join(machine::FILE)
}

fn read(node: &TestNode, id: u64) -> Result<Part, ReadError> {
    let place = node.place(id);
    Ok(node.run(node.replica().read(place.index, &[place.position]))?.remove(0))
}

fn stored_id(node: &TestNode) -> u64 {
    Identity::peek(&node.config.data_dir).unwrap().here().unwrap().raft_id
}

fn problems_offline(node: &TestNode) -> Vec<String> {
    offline::verify(&node.config.data_dir, &Machine::default()).unwrap().problems
}

/// Damages one stopped node, and says whether it came back under the same Raft id.
fn keeps_its_id_after(damage: impl Fn(&TestNode)) -> bool {
    let mut cluster = with_unapplied_entries();
    let id = stored_id(&cluster.nodes[0]);
    damage(&cluster.nodes[0]);
    assert_ne!(problems_offline(&cluster.nodes[0]), [""; 0]);
    cluster.start_all();
    cluster.wait_until_healthy();
    cluster.wait_to_agree();
    let kept = cluster.nodes[0].raft_id() == id;
    cluster.nodes[0].stop();
    assert_eq!(problems_offline(&cluster.nodes[0]), [""; 0]);
    kept
}

#[test]
fn a_damaged_entry_is_fetched_before_raft_starts() {
    assert!(keeps_its_id_after(|node| node.damage(250)));
}

#[test]
fn a_deleted_segment_in_the_middle_of_the_log_is_fetched() {
    assert!(keeps_its_id_after(|node| fs::remove_file(node.find(250).unwrap().0).unwrap()));
}

#[test]
fn a_deleted_segment_at_the_end_of_the_log_is_fetched() {
    assert!(keeps_its_id_after(|node| fs::remove_file(node.find(299).unwrap().0).unwrap()));
}

#[test]
fn a_damaged_or_missing_state_is_replaced_by_a_checkpoint() {
    assert!(keeps_its_id_after(|node| fs::write(table(node), "damaged").unwrap()));
    assert!(keeps_its_id_after(
        |node| fs::remove_dir_all(node.config.data_dir.join("state")).unwrap()
    ));
}

#[test]
fn a_node_that_has_lost_its_vote_rejoins_under_a_new_id() {
    assert!(!keeps_its_id_after(|node| {
        ["vote.a", "vote.b"]
            .iter()
            .for_each(|name| fs::write(node.config.data_dir.join(name), "").unwrap());
    }));
}

#[test]
fn a_node_that_has_lost_its_vote_and_its_state_starts_empty() {
    let mut cluster = purged_cluster();
    cluster.nodes[0].stop();
    let node = &cluster.nodes[0];
    [table(node), node.config.data_dir.join("vote.a"), node.config.data_dir.join("vote.b")]
        .iter()
        .for_each(|file| fs::remove_file(file).unwrap());
    cluster.start_all();
    assert!(matches!(cluster.nodes[0].stopped(), Stop::Restart(_)));
    cluster.nodes[0].stop();
    cluster.start_all();
    cluster.wait_until_healthy();
    cluster.wait_to_agree();
}

#[test]
fn a_damaged_entry_that_only_one_node_had_costs_it_its_id() {
    let mut cluster = purged_cluster();
    let leader = cluster.strand_entries();
    let id = stored_id(&cluster.nodes[leader]);
    cluster.nodes[leader].damage(STRANDED);
    cluster.start_all();
    cluster.wait_until_healthy();
    cluster.wait_to_agree();
    assert_ne!(cluster.nodes[leader].raft_id(), id);
}

#[test]
fn an_entry_that_raft_finds_damaged_is_mended_without_stopping_it() {
    let mut cluster = with_unapplied_entries();
    cluster.start_all();
    let _holds: Vec<_> = cluster.running().map(|node| node.machine().hold_flushes()).collect();
    cluster.wait_to_agree();
    let node = &cluster.nodes[0];
    let (index, shared) = (node.place(250).index, node.replica().node.clone());
    node.damage(250);
    let (mender, requests) = tokio::sync::mpsc::channel(1);
    let entries = node.run(async {
        shared.spawn(entries::serve_raft(shared.clone(), requests));
        Log::new(shared.store.clone(), mender).try_get_log_entries(index - 1..index + 2).await
    });
    assert_eq!(entries.unwrap().len(), 3);
    assert!(node.find(250).is_some());
    assert_eq!(shared.store.stopper.reason(), None);
}

#[test]
fn a_node_that_has_lost_its_journal_rejoins_under_a_new_id() {
    assert!(!keeps_its_id_after(|node| node
        .files("journal", "")
        .iter()
        .for_each(|file| fs::remove_file(file).unwrap())));
}

#[test]
fn a_state_ahead_of_its_journal_means_a_new_id() {
    let mut cluster = purged_cluster();
    let (id, journal) =
        (cluster.nodes[0].raft_id(), cluster.nodes[0].config.data_dir.join("journal"));
    cluster.nodes[0].stop();
    let old = cluster.nodes[0]
        .files("journal", "")
        .into_iter()
        .map(|file| (fs::read(&file).unwrap(), file));
    let old: Vec<_> = old.collect();
    cluster.start_all();
    cluster.send_through(0, 200..300);
    cluster.nodes[0].stop();
    fs::remove_dir_all(&journal).and_then(|()| fs::create_dir(&journal)).unwrap();
    old.into_iter().for_each(|(content, file)| fs::write(file, content).unwrap());
    cluster.start_all();
    cluster.wait_until_healthy();
    cluster.wait_to_agree();
    assert_ne!(cluster.nodes[0].raft_id(), id);
}

#[test]
fn three_differently_damaged_nodes_all_recover() {
    let mut cluster = with_unapplied_entries();
    for (node, offset) in cluster.nodes.iter().zip(0..) {
        // An old message, three parts of one entry, and three entries.
        [offset, 208 + offset, 240 + offset * 8].into_iter().for_each(|id| node.damage(id));
    }
    fs::write(table(&cluster.nodes[1]), "damaged").unwrap();
    cluster.start_all();
    cluster.wait_until_healthy();
    cluster.wait_to_agree();
}

#[test]
fn a_read_goes_to_a_peer_for_a_damaged_part_and_fails_when_none_answers() {
    let mut cluster = purged_cluster();
    cluster.nodes[0].stop();
    cluster.nodes[0].damage(7);
    cluster.start_all();
    assert_eq!(read(&cluster.nodes[0], 7).unwrap(), Part::Here(body(7)));
    wait_until("the repair", || cluster.nodes[0].replica().node.damage.repairs() == 1);
    cluster.nodes[1..].iter_mut().for_each(TestNode::kill);
    cluster.nodes[0].damage(100);
    assert!(matches!(read(&cluster.nodes[0], 100), Err(ReadError::Unavailable { .. })));
    assert_eq!(cluster.nodes[0].replica().lost(), []);
    cluster.start_all();
    wait_until("the repair", || cluster.nodes[0].find(100).is_some());
}

#[test]
fn the_scrub_mends_a_running_node_with_nobody_reading() {
    let cluster = purged_cluster();
    let node = &cluster.nodes[0];
    fs::remove_file(node.find(0).unwrap().0).unwrap();
    wait_until("the deleted segment", || node.find(0).is_some());
    let vote = node.config.data_dir.join("vote.a");
    fs::remove_file(&vote).unwrap();
    node.damage(100);
    wait_until("the flipped byte and the vote", || node.find(100).is_some() && vote.exists());
    cluster.wait_to_agree();
}

#[test]
fn a_state_found_damaged_while_running_is_replaced_after_a_restart() {
    let mut cluster = purged_cluster();
    fs::write(table(&cluster.nodes[0]), "damaged").unwrap();
    cluster.nodes[0].replica().node.damage.want_scrub(false);
    assert!(matches!(cluster.nodes[0].stopped(), Stop::Restart(_)));
    cluster.nodes[0].stop();
    cluster.start_all();
    cluster.wait_until_healthy();
    cluster.wait_to_agree();
    assert_eq!(cluster.nodes[0].replica().node.damage.repairs(), 1);
}

/// Expects the message to be named, and drops it as the broker would.
fn give_up_message(cluster: &mut Cluster, id: u64) {
    let node = &cluster.nodes[0];
    wait_until("the entry to be applied", || node.machine().table().messages.contains_key(&id));
    let place = node.place(id);
    wait_until("the loss to be known", || node.replica().lost() == [(place.index, place.position)]);
    assert_eq!(read(node, id).unwrap(), Part::Lost);
    let name = format!("{}-{}", place.index, place.position);
    assert!(
        node.replica()
            .view()
            .alerts
            .iter()
            .any(|it| it.kind == "lost" && it.message.contains(&name))
    );
    cluster.drop_where(|other| other == id);
    cluster.wait_until_healthy();
    cluster.wait_to_agree();
}

#[test]
fn a_message_damaged_everywhere_is_named_until_it_is_given_up() {
    let mut cluster = purged_cluster();
    cluster.nodes.iter_mut().for_each(TestNode::kill);
    cluster.nodes.iter().for_each(|node| node.damage(7));
    cluster.start_all();
    give_up_message(&mut cluster, 7);
}

#[test]
fn an_unapplied_entry_damaged_everywhere_stops_the_start_until_it_is_given_up() {
    let mut cluster = with_unapplied_entries();
    cluster.nodes.iter().for_each(|node| node.damage(250));
    cluster.start_all();
    let node = &cluster.nodes[0];
    wait_until("the loss to be known", || node.replica().lost_entries().len() == 1);
    assert!(node.replica().view().problems.iter().any(|problem| problem.kind == "lost"));
    assert!(cluster.running().all(|node| node.replica().node.raft.get().is_none()));
    node.run(node.replica().give_up_entries()).unwrap();
    give_up_message(&mut cluster, 250);
}

#[test]
fn a_lone_node_with_a_damaged_state_says_that_it_has_no_peer() {
    let mut cluster = Cluster::start(1);
    cluster.send(0..8);
    cluster.nodes[0].wait_until_purged();
    cluster.nodes[0].stop();
    fs::write(table(&cluster.nodes[0]), "damaged").unwrap();
    let refusal = offline::recover(&cluster.nodes[0].config, Arc::new(Machine::default()));
    assert!(matches!(refusal, Err(offline::OfflineError::NoState(_))));
    cluster.start_all();
    assert!(
        matches!(cluster.nodes[0].stopped(), Stop::Failed(cause) if cause.contains("no peers"))
    );
}

#[test]
fn a_node_without_its_vote_still_supplies_the_entry_that_the_others_need() {
    let mut cluster = with_unapplied_entries();
    for name in ["vote.a", "vote.b"] {
        fs::remove_file(cluster.nodes[0].config.data_dir.join(name)).unwrap();
    }
    cluster.nodes[1..].iter().for_each(|node| node.damage(250));
    cluster.start_all();
    cluster.wait_until_healthy();
    cluster.wait_to_agree();
}
