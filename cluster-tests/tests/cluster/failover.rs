//! Messages, journaling and retention survive the death of a node, as the command line sees it.

use std::{collections::HashMap, fs};

use holdfast_cluster_tests::harness::{Cluster, wait_until};
use serde_json::Value;

/// From Debian's wamerican-huge. No line of it repeats.
const WORDS: &str = "/usr/share/dict/american-english-huge";
const LINES: usize = 200_000;

fn words(count: usize) -> Vec<String> {
    let text = fs::read_to_string(WORDS).expect("`deploy/setup.sh test` installs the word list");
    let words: Vec<_> = text.split_inclusive('\n').take(count).map(String::from).collect();
    assert_eq!(words.len(), count);
    words
}

/// Pipes the words into `send`, and causes the fault while it has many of them in flight.
fn journaled_lines_survive(kind: &str, fault: impl FnOnce(&Cluster)) {
    let cluster = Cluster::start();
    cluster.cli(&format!("{kind} create words --journaling on")).ok();
    let words = words(LINES);

    let mut send = cluster.cli("send words --json --timeout 80s").spawn();
    let (early, late) = words.split_at(LINES / 2);
    send.write(early[..LINES / 4].concat());
    wait_until("the first lines to be stored", || cluster.held(kind, "words") > 0);
    // A pipe holds little, so `send` is busy with these when the write returns.
    send.write(early[LINES / 4..].concat());
    fault(&cluster);
    send.write(late.concat());
    assert_eq!(send.finish().json()["confirmed"], LINES);

    for name in ["words", "JOURNAL_words"] {
        assert_eq!(cluster.held(kind, name), LINES as u64, "{name}");
        let from = if kind == "topic" { "--from earliest" } else { "" };
        let received = cluster.cli(&format!("receive {name} --count {LINES} {from}")).ok();
        let received: Vec<_> = received.split_inclusive('\n').collect();
        assert_eq!(received.len(), LINES, "{name}");
        for (number, (received, sent)) in received.iter().zip(&words).enumerate() {
            assert_eq!(received, sent, "line {number} of {name}");
        }
    }
    cluster.start_all();
    cluster.verify();
}

fn restart_all(cluster: &Cluster) {
    cluster.kill_all();
    cluster.start_all();
}

#[test]
fn a_queue_and_its_journal_keep_every_line_when_the_leader_is_killed() {
    journaled_lines_survive("queue", |cluster| cluster.leader().kill());
}

#[test]
fn a_topic_and_its_journal_keep_every_line_when_the_leader_is_killed() {
    journaled_lines_survive("topic", |cluster| cluster.leader().kill());
}

#[test]
fn a_queue_and_its_journal_keep_every_line_when_all_nodes_are_killed() {
    journaled_lines_survive("queue", restart_all);
}

#[test]
fn a_topic_and_its_journal_keep_every_line_when_all_nodes_are_killed() {
    journaled_lines_survive("topic", restart_all);
}

#[test]
fn a_consumer_loses_nothing_in_a_failover_and_repeats_are_marked() {
    let cluster = Cluster::start();
    let words = words(20_000);
    let (early, late) = words.split_at(words.len() / 2);
    cluster.cli("send words").stdin(early.concat()).ok();
    let leader = cluster.leader();

    let mut receive = cluster.cli("receive words --json --prefetch 100").spawn();
    wait_until("the consumer to be under way", || receive.stdout().lines().count() > 1000);
    leader.kill();
    cluster.cli("send words").stdin(late.concat()).ok();
    wait_until("the queue to drain", || cluster.held("queue", "words") == 0);
    assert!(receive.is_running(), "{}", receive.stderr());

    let mut seen = HashMap::new();
    for line in receive.stdout().lines() {
        let message: Value = serde_json::from_str(line).unwrap();
        let count = message["delivery_count"].as_u64().unwrap();
        if let Some(earlier) =
            seen.insert(format!("{}\n", message["body"].as_str().unwrap()), count)
        {
            assert!(message["redelivered"] == true && count > earlier, "not marked: {message}");
        }
    }
    assert_eq!(words.iter().find(|word| !seen.contains_key(*word)), None, "a word was lost");
    assert_eq!(seen.len(), words.len());
}

#[test]
fn retention_that_ran_while_a_node_was_down_is_the_same_on_every_node() {
    let cluster = Cluster::start();
    let lines = format!("{}\n", "x".repeat(1000)).repeat(1000);
    for topic in ["aged", "sized"] {
        cluster.cli("topic create").arg(topic).ok();
        cluster.cli("send").arg(topic).stdin(&lines).ok();
    }
    let absent = cluster.leader();
    absent.kill();

    cluster.cli("topic edit aged --retention 1s").ok();
    cluster.cli("topic edit sized --retention-bytes 500000").ok();
    wait_until("retention by age", || cluster.held("topic", "aged") == 0);
    cluster.cli("topic edit aged --retention 1h").ok();
    for topic in ["aged", "sized"] {
        cluster.cli("send").arg(topic).stdin(&lines).ok();
    }
    wait_until("retention by bytes", || cluster.held("topic", "sized") <= 500);

    absent.start();
    cluster.verify();
    for node in cluster.nodes() {
        cluster.lead_from(node);
        let first_offset = |topic: &str| {
            let first = node.cli("receive --from earliest --count 1").arg(topic).json();
            first["offset"].as_u64().unwrap()
        };
        assert_eq!((first_offset("aged"), first_offset("sized")), (1000, 1500), "on {node:?}");
    }
}
