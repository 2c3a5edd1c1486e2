//! Disks that lose power, fail, stall and fill up. Each node has a real one, on a loop device.

use std::{process::Command, thread, time::Duration};

use holdfast_cluster_tests::{
    harness::{Cluster, Node, Options, Process, prerequisites, wait_until},
    workload::Workload,
};

use crate::lines::{assert_holds, lines, send};

const MIB: u64 = 1 << 20;

/// A node is low below 64 MiB free, and full below 16.
fn on_disks(config: &'static str) -> Option<Cluster> {
    let disk_bytes = Some(256 * MIB);
    let options = Options { disk_bytes, min_free_disk: "64MiB", config, ..Options::default() };
    prerequisites::root().then(|| options.start())
}

#[test]
fn every_confirmed_send_survives_power_loss_on_all_nodes() {
    let Some(cluster) = on_disks("") else { return };
    let workload = Workload::start(&cluster.servers());
    for round in 0..3 {
        send(&cluster, "last", round * 100..(round + 1) * 100);
        cluster.cut_power(cluster.nodes());
        cluster.start_all();
        assert_holds(&cluster, "last", 0..(round + 1) * 100);
        workload.wait_for_progress();
    }
    workload.finish();
}

#[test]
fn a_node_that_lost_power_can_decide_an_election() {
    let Some(cluster) = on_disks("") else { return };
    let workload = Workload::start(&cluster.servers());
    let leader = cluster.leader();
    let [witness, ignorant] = cluster.others(leader)[..] else { unreachable!() };
    ignorant.kill();
    send(&cluster, "last", 0..100);

    leader.pause();
    cluster.cut_power([witness]);
    ignorant.start();
    witness.start();
    cluster.leader_among(&[witness, ignorant]);
    assert_holds(&cluster, "last", 0..100);
    workload.wait_for_progress();
    leader.resume();
    workload.finish();
}

#[test]
fn a_failed_sync_stops_the_node_and_the_cluster_goes_on() {
    if !prerequisites::root() {
        return;
    }
    let cluster = Cluster::start();
    let workload = Workload::start(&cluster.servers());
    let leader = cluster.leader();
    let _tracer = Process::spawn(
        Command::new("strace")
            .args("-qq -f -o /dev/null -e trace=fdatasync -e inject=fdatasync:error=EIO".split(' '))
            .args(["-p", &leader.pid().to_string()]),
    );
    assert_eq!(leader.wait_for_exit(), Some(1));
    assert!(leader.log().contains("Input/output error"), "the log does not give the cause");
    workload.wait_for_progress();
    leader.start();
    workload.finish();
}

#[test]
fn a_leader_whose_disk_stalls_for_a_minute_gives_way_and_returns() {
    let Some(cluster) = on_disks("") else { return };
    let leader = cluster.leader();
    let stall = leader.disk().stall();
    send(&cluster, "during", 0..100);
    cluster.leader_among(&cluster.others(leader));
    for round in 1..=6 {
        thread::sleep(Duration::from_secs(10));
        send(&cluster, "during", round * 100..(round + 1) * 100);
    }
    drop(stall);
    cluster.verify();
    cluster.lead_from(leader);
    assert_holds(&cluster, "during", 0..700);
}

#[test]
fn service_survives_one_stalled_disk_and_resumes_after_all_have_stalled() {
    let Some(cluster) = on_disks("") else { return };
    let workload = Workload::start(&cluster.servers());
    let follower = cluster.follower();
    let mut stalls = vec![follower.disk().stall()];
    workload.wait_for_progress();

    stalls.extend(cluster.others(follower).iter().map(|node| node.disk().stall()));
    let unsynced = cluster.cli("send stalled one --timeout 8s").run();
    assert!(matches!(unsynced.code, Some(3 | 5)), "with no disk to sync to: {unsynced:?}");
    drop(stalls);
    workload.finish();
}

fn has_alert(node: &Node) -> bool {
    node.status().is_some_and(|status| status.alerts.iter().any(|alert| alert.kind == "low-disk"))
}

#[test]
fn full_disks_refuse_sends_until_acks_and_purges_free_them() {
    let Some(cluster) = on_disks("") else { return };
    cluster.cli("settings edit --history off").ok();
    send(&cluster, "purged", 0..8000);
    cluster.nodes().iter().for_each(|node| node.disk().fill(20 * MIB));
    wait_until("the alert", || has_alert(cluster.leader()));

    // One message a call, so that it is either refused or stored.
    let (body, mut confirmed) = (format!("{}\n", "x".repeat(256 << 10)), 0);
    let refusal = loop {
        let sent = cluster.cli("send acked").stdin(&body).run();
        if sent.code != Some(0) {
            break sent.exited(1).stderr;
        }
        confirmed += 1;
    };
    assert!(refusal.contains("disk"), "{refusal}");
    cluster.cli("cluster health").fails(4);
    assert_eq!(cluster.held("queue", "acked"), confirmed);

    let received = cluster.cli(&format!("receive acked --count {confirmed}")).ok();
    assert!(received == body.repeat(confirmed as usize));
    assert_holds(&cluster, "purged", 0..8000);
    cluster.cli("queue purge purged --yes").ok();
    wait_until("sends to be accepted again", || {
        cluster.cli("send after").stdin(lines("after", [0])).run().code == Some(0)
    });
    assert_holds(&cluster, "after", [0]);
    cluster.verify();
}

#[test]
fn a_leader_whose_disk_fills_to_the_last_byte_steps_aside_and_returns() {
    let Some(cluster) = on_disks("") else { return };
    let workload = Workload::start(&cluster.servers());
    let full = cluster.leader();
    full.disk().fill(0);
    send(&cluster, "during", 0..5000);
    cluster.leader_among(&cluster.others(full));
    cluster.cli("cluster health").fails(4);
    workload.wait_for_progress();

    full.disk().unfill();
    cluster.wait_until_healthy();
    cluster.lead_from(full);
    assert_holds(&cluster, "during", 0..5000);
    workload.finish();
}

#[test]
fn a_node_can_be_set_to_stop_on_low_disk() {
    let Some(cluster) = on_disks("shutdown-on-low-disk = true") else { return };
    let full = cluster.leader();
    full.disk().fill(8 * MIB);
    assert_eq!(full.wait_for_exit(), Some(0));
    assert!(full.log().contains("min-free-disk"), "the log does not give the cause");
    send(&cluster, "during", 0..100);
    full.disk().unfill();
    full.start();
    cluster.verify();
}
