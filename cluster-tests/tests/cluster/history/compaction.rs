//! Topics that keep the latest message of each key.

use holdfast_cluster_tests::harness::{Cluster, wait_until};

use super::*;
use crate::lines::purge_logs;

/// Each held message as `offset:key=body`.
fn held(cluster: &Cluster, topic: &str) -> String {
    let messages = cluster.cli("topic peek --count 100").arg(topic).json_lines();
    let shown = |it: &Value| {
        format!("{}:{}={}", it["offset"], text(&it["key"]), it["body"].as_str().unwrap_or("-"))
    };
    messages.iter().map(shown).collect::<Vec<_>>().join(" ")
}

fn put(cluster: &Cluster, topic: &str, pairs: impl IntoIterator<Item = (char, u32)>) {
    let line = |(key, value)| format!("{{\"key\": \"{key}\", \"body\": \"{value}\"}}\n");
    cluster
        .cli("send --jsonl")
        .arg(topic)
        .stdin(pairs.into_iter().map(line).collect::<String>())
        .ok();
}

#[test]
fn compaction_keeps_the_latest_of_each_key_and_a_deleted_key_does_not_return() {
    let cluster = Cluster::start();
    cluster.cli("settings edit --history off").ok();
    cluster.cli("topic create prices --cleanup compact").ok();
    cluster.cli("topic create lagged --cleanup compact --min-compaction-lag 1h").ok();
    cluster.cli("topic create both --cleanup compact,delete --retention 1s").ok();
    assert!(cluster.cli("send prices keyless").fails(1).contains("key"));
    for topic in ["lagged", "both"] {
        put(&cluster, topic, [('a', 0), ('a', 1)]);
    }
    put(&cluster, "prices", "abc".chars().cycle().zip(0..9000));
    cluster.fail_over();
    cluster.cli("send prices --key c --tombstone").ok();
    wait_until("compaction", || held(&cluster, "prices") == "8997:a=8997 8998:b=8998 9000:c=-");
    wait_until("retention", || held(&cluster, "both").is_empty());
    assert_eq!(held(&cluster, "lagged"), "0:a=0 1:a=1");
    cluster.cli("topic edit lagged --min-compaction-lag 1s").ok();
    wait_until("the lag to pass", || held(&cluster, "lagged") == "1:a=1");
    cluster.verify();

    // It has the value, and will never see the tombstone, not even in the log.
    let absent = cluster.leader();
    absent.kill();
    cluster.cli("topic edit prices --tombstone-retention 1s").ok();
    cluster.cli("send prices --key b --tombstone").ok();
    wait_until("the tombstone to expire", || held(&cluster, "prices") == "8997:a=8997 9000:c=-");
    purge_logs(&cluster, &cluster.others(absent));
    absent.start();
    cluster.verify();
    assert!(absent.log().contains("checkpoint"), "it caught up from the log");
    cluster.lead_from(absent);
    assert_eq!(held(&cluster, "prices"), "8997:a=8997 9000:c=-");
    let read = cluster.cli("receive prices --from earliest --count 2").json_lines();
    assert_eq!(each(&read, "key"), ["a", "c"]);
}
