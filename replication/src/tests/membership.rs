//! Members that come, go, move and lose their disks.

use std::{fs, sync::Arc};

use super::{
    cluster::{Cluster, TestNode, wait_until},
    machine::Machine,
};
use crate::{AdminError, StartError, Stop, offline};

fn names(cluster: &Cluster) -> Vec<String> {
    let view = cluster.nodes[cluster.leader()].replica().view();
    view.members.into_iter().map(|member| member.name).collect()
}

fn add(cluster: &mut Cluster, at: usize) {
    let (asker, config) = (cluster.running().last().unwrap(), &cluster.nodes[at].config);
    for _ in 0..2 {
        asker.run(asker.replica().add_member(&config.name, &config.peer_address)).unwrap();
    }
    cluster.nodes[at].start();
    cluster.wait_until_healthy();
}

fn remove(cluster: &mut Cluster, at: usize) {
    let node = &cluster.nodes[at];
    node.run(node.replica().remove_member(&node.config.name, false)).unwrap();
    assert!(matches!(node.stopped(), Stop::Removed(_)));
    cluster.nodes[at].stop();
    cluster.wait_until_healthy();
}

#[test]
fn a_cluster_grows_from_one_node_to_five_and_shrinks_to_another() {
    let mut cluster = Cluster::start(1);
    for number in 2..=5 {
        cluster.send(number * 40..number * 40 + 40);
        let at = cluster.new_node(&format!("n{number}"));
        add(&mut cluster, at);
    }
    assert_eq!(names(&cluster).len(), 5);
    for at in 0..4 {
        remove(&mut cluster, at);
        cluster.send(at as u64 * 8..at as u64 * 8 + 8);
    }
    assert_eq!(names(&cluster), ["n5"]);
    cluster.wait_to_agree();
    let last = &cluster.nodes[4];
    assert!(matches!(
        last.run(last.replica().remove_member("n5", false)),
        Err(AdminError::Refused(_))
    ));
}

#[test]
fn each_node_is_wiped_in_turn_and_rejoins_with_its_old_config() {
    let mut cluster = Cluster::start(3);
    for at in 0..3 {
        cluster.send(at as u64 * 100..at as u64 * 100 + 100);
        cluster.nodes[at].wipe();
        cluster.start_all();
        cluster.wait_until_healthy();
        cluster.wait_to_agree();
    }
    assert_eq!(names(&cluster), ["n1", "n2", "n3"]);
}

#[test]
fn a_wiped_sole_founder_rejoins_the_cluster_that_grew_around_it() {
    let mut cluster = Cluster::start(1);
    for name in ["n2", "n3"] {
        let at = cluster.new_node(name);
        add(&mut cluster, at);
    }
    cluster.send(0..40);
    cluster.nodes[0].wipe();
    cluster.start_all();
    cluster.wait_until_healthy();
    cluster.wait_to_agree();
}

#[test]
fn a_wiped_node_does_not_help_an_ignorant_one_to_lead() {
    let mut cluster = Cluster::start(3);
    cluster.nodes[1].kill();
    cluster.send(0..40);
    cluster.nodes[2].kill();
    cluster.nodes[0].wipe();
    cluster.nodes[..2].iter_mut().for_each(TestNode::start);
    let ignorant = &cluster.nodes[1];
    let refusal = ignorant.run(ignorant.replica().transfer_leader("n2"));
    assert!(
        matches!(refusal, Err(AdminError::Unavailable(reason)) if reason.contains("no leader"))
    );
    cluster.start_all();
    cluster.wait_to_agree();
}

#[test]
fn a_dead_machine_is_replaced_at_a_new_address_and_stops_if_it_returns() {
    let mut cluster = Cluster::start(3);
    cluster.send(0..100);
    cluster.nodes[2].kill();
    let new = cluster.new_node("n3");
    let (asker, address) = (&cluster.nodes[0], &cluster.nodes[new].config.peer_address);
    let refusal = asker.run(asker.replica().add_member("n3", address));
    assert!(matches!(refusal, Err(AdminError::Refused(reason)) if reason.contains("replace")));
    asker.run(asker.replica().replace_member("n3", address)).unwrap();
    cluster.nodes[new].start();
    cluster.wait_until_healthy();
    cluster.nodes[0].kill();
    cluster.send(100..140);
    cluster.wait_to_agree();
    cluster.nodes[2].start();
    assert!(matches!(cluster.nodes[2].stopped(), Stop::Removed(_)));
}

#[test]
fn a_stranger_joins_only_once_it_is_admitted_and_may_return_with_its_data() {
    let mut cluster = Cluster::start(3);
    cluster.send(0..40);
    let at = cluster.new_node("n4");
    cluster.nodes[at].start();
    let told = |node: &TestNode| {
        node.replica().view().problems.iter().any(|it| it.message.contains("member add n4"))
    };
    wait_until("the refusal", || told(&cluster.nodes[at]));
    cluster.nodes[at].kill();
    add(&mut cluster, at);
    remove(&mut cluster, at);
    let (asker, address) = (&cluster.nodes[0], &cluster.nodes[at].config.peer_address);
    asker.run(asker.replica().add_member("n4", address)).unwrap();
    cluster.start_all();
    assert!(matches!(cluster.nodes[at].stopped(), Stop::Restart(_)));
    cluster.nodes[at].stop();
    cluster.start_all();
    cluster.wait_until_healthy();
    cluster.wait_to_agree();
}

#[test]
fn a_node_is_removed_in_the_middle_of_its_catch_up() {
    let mut cluster = Cluster::start(3);
    cluster.nodes[2].kill();
    cluster.send(0..2000);
    cluster.purge_past();
    cluster.start_all();
    let node = cluster.nodes[2].replica().node.clone();
    wait_until("the catch-up", || {
        node.catching_up.try_lock().is_err() || node.store.purged() > Some(250)
    });
    let frozen = cluster.nodes[2].freeze();
    let asker = &cluster.nodes[0];
    asker.run(asker.replica().remove_member("n3", false)).unwrap();
    cluster.send_through(0, 2000..2008);
    drop(frozen);
    assert!(matches!(cluster.nodes[2].stopped(), Stop::Removed(_)));
}

#[test]
fn changes_that_cannot_work_are_refused_with_the_cause() {
    let mut cluster = Cluster::start(3);
    let (node, taken) = (&cluster.nodes[0], &cluster.nodes[1].config.peer_address);
    let replica = node.replica();
    for (result, cause) in [
        (node.run(replica.add_member("n4", "no-port")), "HOST:PORT"),
        (node.run(replica.add_member("n4", taken)), "address of n2"),
        (node.run(replica.replace_member("n4", "localhost:1")), "not a member"),
        (node.run(replica.remove_member("n4", false)), "not a member"),
    ] {
        assert!(
            matches!(&result, Err(AdminError::Refused(reason)) if reason.contains(cause)),
            "{result:?}"
        );
    }
    wait_until("n1 to be dispensable", || node.run(replica.can_stop("n1")).is_ok());
    cluster.nodes[1].kill();
    let node = &cluster.nodes[0];
    assert!(node.run(node.replica().can_stop("n1")).unwrap_err().contains("n2"));
    assert!(
        node.run(node.replica().remove_member("n3", false))
            .unwrap_err()
            .to_string()
            .contains("no majority")
    );
}

#[test]
fn a_cluster_whose_addresses_all_change_finds_itself_by_the_config() {
    let mut cluster = Cluster::start(3);
    cluster.send(0..8);
    cluster.nodes.iter_mut().for_each(TestNode::kill);
    for at in 0..3 {
        let (name, address) = (cluster.nodes[at].config.name.clone(), cluster.free_address());
        cluster
            .nodes
            .iter_mut()
            .for_each(|node| _ = node.config.founders.insert(name.clone(), address.clone()));
        cluster.nodes[at].config.peer_address = address;
    }
    cluster.start_all();
    cluster.wait_to_agree();
    let node = &cluster.nodes[0];
    wait_until("the new addresses to be recorded", || {
        node.replica()
            .view()
            .members
            .iter()
            .map(|it| &it.peer_address)
            .eq(node.config.founders.values())
    });
}

#[test]
fn a_folder_of_another_node_or_cluster_is_refused_untouched() {
    let (mut ours, mut theirs) = (Cluster::start(3), Cluster::start(3));
    theirs.nodes.iter_mut().for_each(TestNode::kill);
    ours.nodes[0].kill();
    let contents = |node: &TestNode| {
        let files = [node.files("", ""), node.files("journal", "")].concat().into_iter();
        Vec::from_iter(files.map(|file| (fs::metadata(&file).unwrap().modified().unwrap(), file)))
    };
    let before = contents(&theirs.nodes[0]);
    ours.nodes[0].config.data_dir = theirs.nodes[0].config.data_dir.clone();
    assert!(matches!(ours.nodes[0].try_start(), Err(StartError::OtherCluster { .. })));
    ours.nodes[0].config.name = "n2".into();
    assert!(matches!(ours.nodes[0].try_start(), Err(StartError::OtherNode { .. })));
    assert_eq!(contents(&theirs.nodes[0]), before);
    ours.nodes[0].config.data_dir = ours.nodes[1].config.data_dir.clone();
    assert!(matches!(ours.nodes[0].try_start(), Err(StartError::Lock(_))));
}

#[test]
fn a_cluster_is_recovered_from_one_survivor_and_keeps_the_old_members_out() {
    let mut cluster = Cluster::start(3);
    cluster.send(0..100);
    cluster.wait_to_agree();
    cluster.nodes.iter_mut().for_each(TestNode::kill);
    let config = cluster.nodes[1].config.clone();
    assert_eq!(offline::plan_recovery(&config, &Machine::default()).unwrap().dropped, ["n1", "n3"]);
    let id = offline::recover(&config, Arc::new(Machine::default())).unwrap();
    cluster.nodes[1].start();
    cluster.send(100..140);
    assert_eq!(cluster.nodes[1].replica().view().cluster_id, id);
    assert!(matches!(cluster.nodes[0].try_start(), Err(StartError::Superseded { .. })));
    cluster.nodes[0].wipe();
    add(&mut cluster, 0);
    cluster.wait_to_agree();
}

#[test]
fn the_node_that_leads_can_be_replaced_even_if_it_is_the_only_one() {
    let mut cluster = Cluster::start(1);
    cluster.send(0..100);
    cluster.nodes[0].wait_until_purged();
    let new = cluster.new_node("n1");
    let (old, address) = (&cluster.nodes[0], cluster.nodes[new].config.peer_address.clone());
    old.run(old.replica().replace_member("n1", &address)).unwrap();
    let known = old.config.peer_address.clone();
    cluster.nodes[new].config.founders = [("old".into(), known)].into();
    cluster.start_all();
    assert!(matches!(cluster.nodes[0].stopped(), Stop::Removed(_)));
    cluster.nodes[0].stop();
    cluster.send(100..108);
    cluster.wait_to_agree();
}

#[test]
fn the_only_good_copy_is_not_removed() {
    let mut cluster = Cluster::start(2);
    cluster.send(0..100);
    cluster.wait_to_agree();
    let node = &cluster.nodes[0];
    // Its scrub is stuck, so it never finds out what is gone.
    let scrubs = node.machine().hold_scrubs();
    node.replica().node.damage.want_scrub(true);
    let refusal = node.run(node.replica().remove_member("n2", false)).unwrap_err();
    assert!(refusal.to_string().contains("only good copy"), "{refusal}");
    drop(scrubs);
    node.run(node.replica().remove_member("n2", false)).unwrap();
}

#[test]
fn a_wiped_sole_founder_that_formed_its_own_cluster_stops_when_the_others_call() {
    let mut cluster = Cluster::start(1);
    for name in ["n2", "n3"] {
        let at = cluster.new_node(name);
        add(&mut cluster, at);
    }
    cluster.nodes.iter_mut().for_each(TestNode::kill);
    cluster.nodes[0].wipe();
    cluster.nodes[0].start();
    cluster.leader();
    cluster.start_all();
    assert!(
        matches!(cluster.nodes[0].stopped(), Stop::Failed(cause) if cause.contains("cluster of its own"))
    );
}
