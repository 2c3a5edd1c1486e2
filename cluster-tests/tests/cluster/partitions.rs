//! Traffic is dropped silently, between network namespaces.

use std::{thread, time::Duration};

use holdfast_cluster_tests::{
    harness::{Cluster, Node, Options, prerequisites, wait_until},
    workload::Workload,
};

pub fn on_network() -> Option<Cluster> {
    prerequisites::root().then(|| Options { network: true, ..Options::default() }.start())
}

fn term(node: &Node) -> u64 {
    node.status().unwrap().term
}

/// The others must take over, and must not be unseated when the old leader returns.
fn the_leader_is_replaced(cut: impl Fn(&Cluster, &Node)) {
    let Some(cluster) = on_network() else { return };
    let workload = Workload::start(&cluster.servers());
    let old = cluster.leader();
    cut(&cluster, old);
    let new = cluster.leader_among(&cluster.others(old));
    workload.wait_for_progress();

    let elected_in = term(new);
    cluster.heal();
    cluster.wait_until_healthy();
    workload.wait_for_progress();
    assert_eq!((cluster.leader(), term(new)), (new, elected_in));
    workload.finish();
}

#[test]
fn clients_leave_a_leader_that_has_gone_silent() {
    the_leader_is_replaced(|cluster, leader| {
        cluster.isolate(leader);
        cluster.hide_from_clients(leader);
    });
}

#[test]
fn a_leader_that_can_send_but_not_receive_is_replaced() {
    the_leader_is_replaced(|cluster, leader| {
        cluster.others(leader).iter().for_each(|other| leader.firewall().drop_from(other.ip()));
    });
}

#[test]
fn a_leader_that_can_receive_but_not_send_is_replaced() {
    the_leader_is_replaced(|cluster, leader| {
        cluster.others(leader).iter().for_each(|other| other.firewall().drop_from(leader.ip()));
    });
}

/// The follower must notice, and the leader must stay in its term throughout.
fn the_leader_stays(cut: impl Fn(&Cluster, &Node, &Node)) {
    let Some(cluster) = on_network() else { return };
    let workload = Workload::start(&cluster.servers());
    let (leader, follower) = (cluster.leader(), cluster.follower());
    let elected_in = term(leader);
    cut(&cluster, leader, follower);
    wait_until("the follower to notice", || follower.locate().is_some_and(|view| !view.serving));
    follower.cli("cluster status").ok();
    workload.wait_for_progress();

    cluster.heal();
    cluster.wait_until_healthy();
    workload.wait_for_progress();
    assert_eq!((cluster.leader(), term(leader)), (leader, elected_in));
    workload.finish();
}

#[test]
fn a_returning_follower_does_not_unseat_the_leader() {
    the_leader_stays(|cluster, _, follower| cluster.isolate(follower));
}

#[test]
fn one_silent_link_does_not_unseat_the_leader() {
    the_leader_stays(|_, leader, follower| {
        leader.firewall().drop_from(follower.ip());
        follower.firewall().drop_from(leader.ip());
    });
}

#[test]
fn one_reset_link_does_not_unseat_the_leader() {
    the_leader_stays(|_, leader, follower| {
        leader.firewall().reset_from(follower.ip());
        follower.firewall().reset_from(leader.ip());
    });
}

#[test]
fn a_cut_off_leader_serves_no_stale_read_and_confirms_no_send() {
    let Some(cluster) = on_network() else { return };
    cluster.cli("queue create orders").ok();
    let old = cluster.leader();
    cluster.isolate(old);
    cluster.others(old).iter().for_each(|other| cluster.hide_from_clients(other));

    let read = old.cli("queue show orders --timeout 3s").spawn();
    let send = old.cli("send orders one --timeout 3s").run();
    assert!(matches!(send.code, Some(3 | 5)), "{send:?}");
    read.finish().exited(3);
    wait_until("it to admit that it is cut off", || old.locate().is_some_and(|view| !view.serving));
}

#[test]
fn every_message_is_acked_or_redelivered_while_links_flap() {
    let Some(cluster) = on_network() else { return };
    let workload = Workload::start(&cluster.servers());
    // From a blink to longer than a consumer outlives its node; prefetches fill up meanwhile.
    for millis in [100, 400, 1500, 200, 7000, 100] {
        let leader = cluster.leader();
        cluster.hide_from_clients(leader);
        cluster.isolate(leader);
        if millis > 1000 {
            cluster.isolate(cluster.others(leader)[0]);
        }
        thread::sleep(Duration::from_millis(millis));
        cluster.heal();
    }
    workload.finish();
}
