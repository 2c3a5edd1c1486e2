//! Statistics, events, connections, the storage report and a node's own log files.

use std::fs;

use holdfast_client::{Client, Kind, SettingsChange};
use holdfast_cluster_tests::harness::{Cluster, Options, wait_until};
use serde_json::json;

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn the_logs_and_the_storage_report_say_what_happened_and_who_did_it() {
    let cluster = Cluster::start();
    let client = Client::builder(cluster.servers()).name("Zoë's job").connect().await.unwrap();
    let journaling = SettingsChange::new().set("journaling", "on");
    client.admin().create(Kind::Queue, "orders", journaling).await.unwrap();
    drop(client);
    let connections = || cluster.cli("history connections").json_lines();
    wait_until("the client to be seen coming and going", || {
        let all = connections();
        let own = all.iter().filter(|entry| text(&entry["by"]).starts_with("Zo\\u{eb}"));
        each(own, "kind") == ["connected", "disconnected"]
    });
    cluster.cli("queue edit orders --history-bytes 1MB").ok();
    cluster.cli("queue create uncounted --statistics off").ok();
    cluster.cli("topic create prices --history off").ok();
    cluster.cli("topic create stuck --history off --retention-bytes 4kB").ok();
    cluster.cli("receive stuck --subscription slow --idle 10ms").ok();
    for name in ["orders", "uncounted", "prices", "stuck"] {
        send(&cluster, name, 0..10);
    }
    cluster.cli("receive orders --count 1 --settle nack").ok();
    consume(&cluster, "orders", 4);
    let before = cluster.cli("history events").json_lines();
    cluster.fail_over();

    let samples = cluster.cli("history statistics --destination orders").json_lines();
    let sum = |key: &str| samples.iter().filter_map(|sample| sample[key].as_u64()).sum::<u64>();
    let sums = ["accepted", "accepted_bytes", "delivered", "redelivered", "acked"].map(sum);
    assert_eq!(sums, [10, 10_000, 5, 1, 4]);
    assert_eq!(samples.last().unwrap()["messages"], 6);
    assert_eq!(cluster.cli("history statistics --destination uncounted --json").ok(), "");
    assert_eq!(cluster.cli("history statistics --until 1h --json").ok(), "");

    let change = before.iter().find(|event| event["kind"] == "settings-changed").unwrap();
    assert!(text(&change["message"]).contains("history-bytes"), "{change}");
    assert!(text(&change["by"]).contains('@'), "{change}");
    let since = text(&change["time"]);
    wait_until("the election to be logged", || {
        let events = cluster.cli(&format!("history events --since {since}")).json_lines();
        assert_eq!(events[0], *change);
        each(&events, "kind").contains(&"elected")
    });

    cluster.verify();
    let storage = cluster.cli("storage").json();
    let of =
        |name: &str| list(&storage["destinations"]).iter().find(|it| it["name"] == name).unwrap();
    assert_eq!(of("orders")["reasons"], json!({ "backlog": 6000, "history": 4000 }));
    assert_eq!(of("JOURNAL_orders")["reasons"], json!({ "unread-journal": 10_000 }));
    assert_eq!(of("prices")["reasons"], json!({ "retention": 10_000 }));
    assert_eq!(of("stuck")["reasons"], json!({ "lagging-subscription": 6000, "retention": 4000 }));
    assert_eq!(of("orders")["history"]["binds_first"], "bytes");
    assert_eq!(of("prices")["retention"]["binds_first"], "time");
    assert_eq!(each(list(&storage["nodes"]), "name"), ["n1", "n2", "n3"]);
    assert!(storage["nodes"][0]["full_in_ms"].is_u64(), "an unread journal grows without end");
    assert!(cluster.cli("storage").ok().contains("by bytes"));

    cluster.cli("settings edit --event-log-limit 400 --connection-log-limit 400").ok();
    wait_until("the logs to be cut to their limits", || {
        connections().len() < 4 && cluster.cli("history events").json_lines().len() < 4
    });
    cluster.verify();
}

#[test]
fn a_node_keeps_a_log_file_for_each_day_and_removes_old_ones() {
    let config = "log = { dir = \"logs\", max-days = 2 }";
    let cluster = Options { nodes: 1, config, ..Options::default() }.prepare();
    let node = &cluster.nodes()[0];
    let folder = node.config().with_file_name("logs");
    let old = folder.join("n1.2020-01-01.log");
    fs::write(&folder, "in the way").unwrap();
    node.spawn(&[]);
    assert_eq!(node.wait_for_exit(), Some(1));
    assert!(node.log().contains("log.dir"), "{}", node.log());

    fs::remove_file(&folder).and_then(|()| fs::create_dir(&folder)).unwrap();
    fs::write(&old, "old").unwrap();
    node.start();
    wait_until("the old file to go", || !old.exists());
    node.stop();
    let files = damage::files(&folder);
    let logged: String = files.iter().map(|file| fs::read_to_string(file).unwrap()).collect();
    assert!(logged.contains("started as n1") && logged.contains("is stopping"), "{logged}");
}
