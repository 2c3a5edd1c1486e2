//! Finding past messages, and taking them out and back in.

use std::time::Duration;

use holdfast_client::{Client, proto::Filter};
use holdfast_cluster_tests::harness::Cluster;
use serde_json::json;

use super::*;

/// What a sender decides of each message, as text, so that the order of headers counts.
fn contents(messages: &[Value]) -> Vec<String> {
    let keys = ["key", "key_base64", "headers", "header_list", "body", "body_base64"];
    let content = |message: &Value| json!(keys.map(|key| &message[key])).to_string();
    messages.iter().map(content).collect()
}

#[test]
fn a_search_is_exact_and_an_export_reads_back_as_it_was_sent() {
    let cluster = Cluster::start();
    for (number, queue) in ["orders.eu", "orders.us", "refunds", "orders.eu"].iter().enumerate() {
        let flags =
            format!("--key k{} --header total:={number} --header code={number}", number % 2);
        cluster.cli(&format!("send {queue} m{number} {flags}")).ok();
    }
    consume(&cluster, "orders.eu", 1);
    let odd = [
        json!({ "key_base64": "/w==", "headers": {}, "body_base64": "AP/+Cg==" }),
        json!({ "key": "gone", "headers": {}, "body": null }),
        json!({ "body": "é\r\n\u{1b}\u{feff}", "headers": {
            "text": "7", "integer": i64::MIN, "whole": 7.0, "real": 1.071_566_039_146_582_6e-75,
            "nan": { "real": "NaN" }, "flag": false, "null": null, "bytes": { "base64": "/w==" },
        }}),
        json!({ "body": "", "headers": { "a": 2 }, "header_list": [["a", 1], ["a", 2]] }),
        json!({ "body": "x".repeat(2 << 20), "headers": {} }),
    ];
    let input = odd.each_ref().map(|message| format!("{message}\n")).concat();
    cluster.cli("send odd --jsonl").stdin(input).ok();
    cluster.cli("queue delete odd --yes").ok();
    cluster.fail_over();

    let all = search(&cluster, "--limit 4");
    assert_eq!(each(&all, "fate"), ["acked", "held", "held", "held"]);
    let (ids, times) = (each(&all, "id"), each(&all, "timestamp"));
    let just_after = |time: &str| time.replace('Z', "001Z");
    for (flags, bodies) in [
        ("--destination orders.*".into(), "m0 m1 m3"),
        ("--destination orders.eu --key k1".into(), "m3"),
        (format!("--id {},{}", ids[2], ids[0]), "m0 m2"),
        ("--where total>1".into(), "m2 m3"),
        ("--where code>1".into(), ""),
        (format!("--since {} --until {}", times[1], times[3]), "m1 m2"),
        (format!("--since {} --until {}", just_after(times[1]), just_after(times[3])), "m2 m3"),
        (format!("--since {0} --until {0}", times[1]), ""),
    ] {
        assert_eq!(each(&search(&cluster, &flags), "body").join(" "), bodies, "{flags}");
    }
    assert_eq!(cluster.cli("queue peek orders.eu --where total=3").ok(), "m3\n");
    assert_eq!(cluster.cli("queue peek orders.eu --where total=0").ok(), "");
    assert!(cluster.cli("history search --where total>>1").fails(1).contains("column 7"));
    assert!(cluster.cli("history search --destination ordres").fails(1).contains("ordres"));
    let listing = cluster.cli("history search --destination odd").ok();
    assert!(listing.lines().count() == 5 && listing.len() < 1000 && !listing.contains('\u{1b}'));

    let exported = cluster.cli("history export --destination odd").ok();
    cluster.cli("send copy --jsonl").stdin(exported).ok();
    let copies = cluster.cli("queue peek copy").json_lines();
    assert!(contents(&copies) == contents(&odd), "{:.300?}", contents(&copies[..4]));
    cluster.verify();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_search_carries_on_without_repeats_when_its_node_dies() {
    // Far more than a connection can have under way.
    const SENT: u8 = 96;
    let cluster = Cluster::start();
    let builder = Client::builder(cluster.servers()).timeout(Duration::from_secs(90));
    let client = builder.connect().await.unwrap();
    let producer = client.producer("large").open().await.unwrap();
    for number in 0..SENT {
        producer.send(vec![number; 256 << 10]).await.unwrap();
    }
    producer.close().await.unwrap();

    let mut search = client.history().search(Filter::default(), Some(u64::from(SENT) - 1));
    let mut numbers = Vec::new();
    while let Some(found) = search.next().await.unwrap() {
        numbers.push(found.envelope.body()[0]);
        if numbers.len() == 1 {
            cluster.fail_over();
        }
    }
    assert_eq!(numbers, Vec::from_iter(0..SENT - 1));
    assert_eq!(search.coverage().unwrap().gaps, []);
    cluster.verify();
}
