//! Members come and go, lose their disks and are replaced, and nothing confirmed is lost.

use holdfast_cluster_tests::{
    harness::{Cli, Cluster, Node, Options, prerequisites, wait_until},
    workload::Workload,
};

use crate::lines::{assert_holds, purge_logs, send};

fn members(cluster: &Cluster) -> Vec<String> {
    let status = cluster.leader().status().unwrap();
    status.nodes.into_iter().map(|node| node.name).collect()
}

fn add(cluster: &Cluster, node: &Node) {
    cluster.cli(&format!("cluster member add {} {}", node.name, node.peer)).ok();
    node.start();
}

fn remove(cluster: &Cluster, node: &Node) {
    cluster.cli("cluster member remove --yes").arg(&node.name).ok();
}

#[test]
fn a_cluster_grows_from_one_node_to_five_and_shrinks_back_to_another() {
    let cluster = Options { nodes: 1, spares: 4, ..Options::default() }.start();
    let mut sent = 0;
    let mut settle = |count: usize| {
        cluster.verify();
        assert_eq!(members(&cluster).len(), count);
        send(&cluster, "kept", sent..sent + 100);
        sent += 100;
    };
    settle(1);
    for (node, count) in cluster.spares().iter().zip(2..) {
        add(&cluster, node);
        settle(count);
    }
    for (node, count) in cluster.nodes().iter().chain(cluster.spares()).zip([4, 3, 2, 1]) {
        remove(&cluster, node);
        assert_eq!(node.wait_for_exit(), Some(0));
        settle(count);
    }
    assert_eq!(members(&cluster), ["n5"]);
    assert_holds(&cluster, "kept", 0..900);
}

#[test]
fn members_are_added_and_removed_amid_kills_and_partitions() {
    if !prerequisites::root() {
        return;
    }
    let cluster = Options { spares: 2, network: true, ..Options::default() }.start();
    let workload = Workload::start(&cluster.servers());
    let [first, second] = cluster.spares() else { unreachable!() };

    add(&cluster, first);
    cluster.leader().restart();
    add(&cluster, second);
    cluster.isolate(cluster.leader());
    workload.wait_for_progress();
    cluster.heal();
    cluster.wait_until_healthy();
    assert_eq!(members(&cluster).len(), 5);

    let [cut_off, leaving, killed] = cluster.nodes() else { unreachable!() };
    cluster.lead_from(cut_off);
    cluster.isolate(cut_off);
    remove(&cluster, cut_off);
    cluster.lead_from(killed);
    let removal = cluster.cli("cluster member remove --yes").arg(&leaving.name).spawn();
    killed.restart();
    removal.finish().ok();
    cluster.heal();
    workload.finish();
    assert_eq!(members(&cluster), ["n3", "n4", "n5"]);
}

#[test]
fn each_node_in_turn_is_wiped_and_rejoins_with_its_old_config() {
    let cluster = Cluster::start();
    let workload = Workload::start(&cluster.servers());
    for node in cluster.nodes() {
        node.wipe();
        node.start();
        cluster.wait_until_healthy();
        workload.wait_for_progress();
    }
    workload.finish();
    assert_eq!(members(&cluster), ["n1", "n2", "n3"]);
}

#[test]
fn a_wiped_node_does_not_help_an_ignorant_one_to_lead() {
    let cluster = Cluster::start();
    let [wiped, ignorant, keeper] = cluster.nodes() else { unreachable!() };
    ignorant.kill();
    send(&cluster, "kept", 0..100);
    keeper.kill();
    wiped.wipe();
    wiped.start();
    ignorant.start();
    cluster.cli("send kept forbidden --timeout 6s").fails(3);

    cluster.start_all();
    assert_holds(&cluster, "kept", 0..100);
    cluster.verify();
}

#[test]
fn a_dead_machine_is_replaced_at_a_new_address() {
    let cluster = Options { spares: 1, ..Options::default() }.start();
    send(&cluster, "kept", 0..1500);
    let (dead, newcomer) = (cluster.leader(), &cluster.spares()[0]);
    dead.wipe();
    purge_logs(&cluster, &cluster.others(dead));

    cluster.cli(&format!("cluster member replace --yes {} {}", dead.name, newcomer.peer)).ok();
    cluster.configure(newcomer, &dead.name);
    newcomer.start();
    cluster.verify();
    cluster.cli("cluster transfer-leader").arg(&dead.name).ok();
    cluster.others(dead)[0].kill();
    assert_holds(&cluster, "kept", 0..1500);
}

#[test]
fn can_stop_refuses_while_stopping_would_cost_the_majority() {
    let cluster = Cluster::start();
    cluster.cli("cluster can-stop n1").ok();
    cluster.nodes()[1].kill();
    let answer = cluster.cli("cluster can-stop n1").run().exited(4);
    assert!((answer.stdout + &answer.stderr).contains("n2"));
    cluster.start_all();
    cluster.cli("cluster can-stop n1").ok();
}

#[test]
fn a_cluster_is_recovered_from_one_survivor_and_grows_again() {
    let cluster = Options { spares: 1, ..Options::default() }.start();
    cluster.cli("queue create kept --journaling on").ok();
    send(&cluster, "kept", 0..1500);
    cluster.verify();
    let [old, survivor, gone] = cluster.nodes() else { unreachable!() };
    let old_id = survivor.status().unwrap().cluster_id;
    cluster.kill_all();
    gone.wipe();

    let recover = || Cli::new("cluster recover --config").arg(survivor.config());
    let unconfirmed = recover().run();
    assert_ne!(unconfirmed.code, Some(0));
    assert!((unconfirmed.stdout + &unconfirmed.stderr).contains("lost"), "it does not warn");
    recover().arg("--yes").ok();
    survivor.start();
    cluster.wait_until_healthy();
    assert_ne!(survivor.status().unwrap().cluster_id, old_id);
    send(&cluster, "kept", 1500..1600);

    add(&cluster, &cluster.spares()[0]);
    old.wipe();
    add(&cluster, old);
    wait_until("three members", || members(&cluster) == ["n1", "n2", "n4"]);
    cluster.verify();
    survivor.kill();
    assert_holds(&cluster, "kept", 0..1600);
    assert_eq!(cluster.held("queue", "JOURNAL_kept"), 1600);
}
