//! What becomes of messages that were in flight when their consumer or its node died.

use std::time::{Duration, Instant};

use holdfast_cluster_tests::harness::{Cluster, Running, wait_until};
use serde_json::json;

use crate::{
    command_line::{each, says},
    lines::peek,
};

/// A consumer that has this many messages in flight. Dropping it sends it SIGKILL.
fn hold(cluster: &Cluster, queue: &str, count: usize) -> Running {
    let consumer = cluster.cli("receive --settle none").arg(queue).spawn();
    wait_until("the deliveries", || consumer.stdout().lines().count() == count);
    consumer
}

#[test]
fn a_killed_consumers_messages_go_as_the_crash_settings_say() {
    let cluster = Cluster::start();
    let settings = [
        ("plain", ""),
        ("strict", "--max-deliveries 1"),
        ("fatal", "--on-crash dead-letter"),
        ("aged", "--crash-max-age 1ms"),
        ("fresh", "--crash-max-age 1h"),
        ("delayed", "--crash-delay 700ms"),
        ("reprieved", "--on-crash dead-letter --crash-delay 1h"),
    ];
    let consumers = settings.map(|(queue, flags)| {
        cluster.cli(&format!("queue create {queue} --dead-letter {queue}.dead {flags}")).ok();
        cluster.cli(&format!("queue create {queue}.dead")).ok();
        cluster.cli("send").arg(queue).stdin("a\nb\n").ok();
        hold(&cluster, queue, 2)
    });
    let killed = Instant::now();
    drop(consumers);

    for queue in ["delayed", "plain", "fresh"] {
        let again = cluster.cli("receive --count 2").arg(queue).json_lines();
        assert!(killed.elapsed() > Duration::from_millis(650));
        assert_eq!(each(&again, "delivery_count"), json!([2, 2]), "{queue}");
        says(cluster.cli("history trace").arg(again[0]["id"].as_str().unwrap()).ok(), "crashed");
    }
    for queue in ["fatal", "aged"] {
        wait_until("the dead letters", || cluster.held("queue", queue) == 0);
        let dead = cluster.cli(&format!("queue peek {queue}.dead")).json_lines();
        assert_eq!(
            each(each(&dead, "origin").as_array().unwrap(), "reason"),
            json!(["crash", "crash"])
        );
    }
    wait_until("the oldest alone to fail", || peek(&cluster, "strict.dead") == "a\n");
    assert_eq!(peek(&cluster, "strict"), "b\n");
    assert_eq!(
        (cluster.count("reprieved", "delayed"), peek(&cluster, "reprieved.dead")),
        (2, "".into())
    );
    cluster.verify();
}

#[test]
fn failovers_and_restarts_dead_letter_nothing_even_when_one_failure_would() {
    let cluster = Cluster::start();
    cluster.cli("queue create jobs --max-deliveries 1").ok();
    cluster.cli("send jobs").stdin("a\nb\nc\n").ok();
    let mut consumer = hold(&cluster, "jobs", 3);
    let carries_on = |consumer: &Running, word: &str| {
        cluster.cli("send jobs").arg(word).ok();
        wait_until("the consumer to carry on", || consumer.stdout().contains(word));
        cluster.wait_until_healthy();
    };
    for word in ["first", "second"] {
        cluster.fail_over();
        carries_on(&consumer, word);
    }
    cluster.leader().stop();
    cluster.start_all();
    carries_on(&consumer, "third");
    cluster.lead_from(cluster.follower());
    carries_on(&consumer, "fourth");
    cluster.kill_all();
    cluster.start_all();
    carries_on(&consumer, "fifth");

    assert!(consumer.is_running(), "{}", consumer.stderr());
    assert_eq!(["messages", "in_flight"].map(|what| cluster.count("jobs", what)), [8, 8]);
    cluster.cli("queue show DLQ").fails(1);
    cluster.verify();
}
