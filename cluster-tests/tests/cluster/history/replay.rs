//! Sending past messages again.

use holdfast_cluster_tests::harness::{Cluster, wait_until};

use super::*;
use crate::lines::assert_holds;

fn last_job(cluster: &Cluster) -> Value {
    list(&cluster.cli("history replays").json()["replays"]).last().cloned().unwrap_or_default()
}

#[track_caller]
fn replay(cluster: &Cluster, flags: &str) -> Value {
    cluster.cli(&format!("history replay --yes --wait {flags}")).json()
}

#[test]
fn a_replay_misses_and_doubles_nothing_when_its_leader_is_killed_and_can_be_cancelled() {
    const SENT: u64 = 1000;
    let cluster = Cluster::start();
    cluster.cli("queue create orders --journaling on").ok();
    pass(&cluster, "orders", 0..SENT);
    // It cannot finish before the limit is lifted, however long the failover takes.
    cluster.cli("queue create again --max-messages 900").ok();
    let waiting = cluster.cli("history replay --to again --rate 500 --yes --wait --json").spawn();
    wait_until("the replay to begin", || last_job(&cluster)["sent"].as_u64() > Some(0));
    cluster.fail_over();
    send(&cluster, "orders", SENT..SENT + 10);
    wait_until("it to wait for room", || waiting.stderr().contains("max-messages"));
    cluster.cli("queue edit again --max-messages none").ok();
    let job = waiting.finish().json();
    assert_eq!((text(&job["state"]), job["sent"].as_u64()), ("done", Some(SENT)));
    assert_holds_lines_of_orders(&cluster, "again", SENT);

    cluster.cli("queue create slow").ok();
    let started =
        cluster.cli("history replay --destination orders --to slow --rate 1 --yes").json();
    wait_until("a copy", || cluster.held("queue", "slow") > 0);
    let cancelled = cluster.cli(&format!("history replays --cancel {}", started["id"])).json();
    cluster.fail_over();
    let waited = cluster.cli(&format!("history replays --wait {}", started["id"])).run().exited(1);
    assert!(waited.stdout.contains("cancelled"), "{waited:?}");
    cluster.verify();
    assert_eq!(last_job(&cluster), cancelled);
    assert_holds_lines_of_orders(&cluster, "slow", cancelled["sent"].as_u64().unwrap());
    assert_holds(&cluster, "orders", SENT..SENT + 10);
}

#[track_caller]
fn assert_holds_lines_of_orders(cluster: &Cluster, queue: &str, count: u64) {
    let held = cluster.cli(&format!("queue peek {queue} --count 100000")).ok();
    assert!(held == lines("orders", 0..count), "{queue} has {} lines", held.lines().count());
}

#[test]
fn a_replay_sends_exactly_what_was_asked_for_to_where_it_was_asked() {
    let cluster = Cluster::start();
    cluster.cli("queue create orders --max-message-size 100").ok();
    for body in ["a", "b", "c", "d"] {
        cluster.cli(&format!("send orders {body} --duplicate-id {body}")).ok();
        cluster.cli("send orders").arg("x".repeat(101)).fails(1);
    }
    consume(&cluster, "orders", 4);
    cluster.cli("topic create feed").ok();
    let read = |name: &str, until: &str| {
        cluster.cli(&format!("receive feed --subscription {name} {until}")).ok()
    };
    assert_eq!(read("audit", "--idle 10ms") + &read("billing", "--idle 10ms"), "");
    cluster.fail_over();

    let originals = search(&cluster, "--destination orders");
    let times = each(&originals, "timestamp");
    let range = format!("--destination orders --since {} --until {}", times[1], times[3]);
    assert_eq!(cluster.cli(&format!("history replay {range} --dry-run")).json()["messages"], 2);
    assert!(cluster.cli(&format!("history replay {range}")).fails(2).contains("2 messages"));
    assert_eq!((last_job(&cluster), cluster.held("queue", "orders")), (Value::Null, 0));
    assert!(cluster.cli("history replay --to nowhere --yes").fails(1).contains("nowhere"));

    replay(&cluster, &range);
    let copies = cluster.cli("queue peek orders").json_lines();
    assert_eq!(each(&copies, "body"), ["b", "c"], "the duplicate ids swallowed the copies");
    assert_eq!(copies[0]["headers"]["HoldfastOriginalId"], originals[1]["id"]);
    assert!(copies[0]["headers"]["HoldfastOriginalTime"].is_u64());
    let trace = cluster.cli("history trace").arg(text(&originals[1]["id"])).json();
    assert_eq!(each(list(&trace["events"]), "step").last(), Some(&"replayed"));

    replay(&cluster, "--destination orders --to feed --subscription audit");
    cluster.cli("send feed live").ok();
    assert_eq!(read("audit", "--count 5"), "a\nb\nc\nd\nlive\n");
    assert_eq!(read("billing", "--count 1"), "live\n");

    cluster.cli(&format!("history purge --destination orders --until {} --yes", times[2])).ok();
    cluster.cli("queue create rest").ok();
    let refused = cluster.cli("history replay --destination orders --to rest --yes").fails(1);
    assert!(refused.contains("purged") && refused.contains("--allow-partial"), "{refused}");
    let job = replay(&cluster, "--destination orders --to rest --allow-partial");
    assert_eq!(each(list(&job["gaps"]), "cause"), ["purged"]);
    replay(&cluster, &format!("--destination orders --to rest --since {}", times[3]));
    assert_eq!(cluster.cli("queue peek rest").ok(), "c\nd\nd\n");
    cluster.verify();
}
