//! History and the disk: what has expired leaves it, and what has not gives way when it is low.

use holdfast_cluster_tests::harness::{Cluster, Options, prerequisites, wait_until};

use super::*;

const MIB: u64 = 1 << 20;

#[test]
fn expired_history_leaves_every_nodes_disk_from_between_what_stays() {
    let cluster = Cluster::start();
    cluster.cli("queue create brief --history 1s").ok();
    for round in 0..4 {
        send(&cluster, "brief", round * 2000..(round + 1) * 2000);
        pass(&cluster, "lasting", round * 10..(round + 1) * 10);
    }
    cluster.fail_over();
    consume(&cluster, "brief", 8000);
    for node in cluster.nodes() {
        for number in (0..8000).step_by(1000) {
            wait_until_off_disk(node, "brief", number);
        }
    }
    assert_history(&cluster, "lasting", 0..40);
    cluster.verify();
}

#[test]
fn a_low_disk_takes_history_before_it_refuses_sends_but_never_forever() {
    if !prerequisites::root() {
        return;
    }
    // A node is low below 32 MiB free, and full below 8.
    let disk_bytes = Some(160 * MIB);
    let cluster = Options { disk_bytes, min_free_disk: "32MiB", ..Options::default() }.start();
    let fill = |leave| cluster.nodes().iter().for_each(|node| node.disk().fill(leave));
    let body = "x".repeat(MIB as usize) + "\n";
    let pass_mebibytes = |queue: &str, count: u64| {
        cluster.cli("send").arg(queue).stdin(body.repeat(count as usize)).ok();
        consume(&cluster, queue, count);
    };
    cluster.cli("queue create forever --history forever").ok();
    pass_mebibytes("forever", 16);
    pass_mebibytes("ordinary", 24);
    cluster.fail_over();
    cluster.wait_until_healthy();

    let kept = |queue: &str| cluster.cli("queue show").arg(queue).json()["history_bytes"].as_u64();
    fill(28 * MIB);
    wait_until("history to be trimmed", || kept("ordinary") < Some(24 * MIB));
    cluster.cli("send probe low").ok();

    wait_until("sends to be refused", || {
        fill(6 * MIB);
        let sent = cluster.cli("send probe full").run();
        sent.code == Some(1) && sent.stderr.contains("disk") && kept("ordinary") == Some(0)
    });
    assert_eq!(kept("forever"), Some(16 * MIB));
    assert_eq!(cluster.cli("history purge --destination forever --yes").json()["messages"], 16);
    wait_until("sends to be accepted", || cluster.cli("send probe again").run().code == Some(0));
    cluster.verify();
}
