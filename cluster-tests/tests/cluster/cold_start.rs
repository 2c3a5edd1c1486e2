//! The wait before anything is delivered after every node has restarted.

use std::time::{Duration, Instant};

use holdfast_cluster_tests::harness::Cluster;

#[test]
fn delivery_waits_after_a_full_restart_but_not_after_one_nodes() {
    let cluster = Cluster::start();
    cluster.cli("settings edit --cold-start-delay 1h").ok();
    cluster.cli("send jobs").stdin("a\nb\nc\n").ok();
    let receive = || cluster.cli("receive jobs --count 1").ok();
    cluster.leader().restart();
    assert_eq!(receive(), "a\n");
    cluster.wait_until_healthy();
    cluster.follower().restart();
    cluster.wait_until_healthy();
    assert_eq!(receive(), "b\n");

    cluster.kill_all();
    cluster.start_all();
    cluster.cli("send jobs accepted").ok();
    cluster.fail_over();
    assert_eq!(cluster.cli("receive jobs --idle 300ms").ok(), "");
    cluster.cli("settings edit --cold-start-delay 0s").ok();
    assert_eq!(receive(), "c\n");

    cluster.cli("settings edit --cold-start-delay 2s").ok();
    cluster.kill_all();
    let restarted = Instant::now();
    cluster.start_all();
    assert_eq!(receive(), "accepted\n");
    assert!(restarted.elapsed() >= Duration::from_secs(2));
    cluster.verify();
}
