//! What scripts rely on: spellings, JSON keys, exit codes, and what `send` and `receive` do with
//! awkward input and output.

use std::{
    fs,
    process::{Command, Stdio},
};

use holdfast_cluster_tests::harness::{Cli, Cluster, Options, binary, wait_until};
use rustix::process::Signal;
use serde_json::{Value, json};

pub fn one_node() -> Cluster {
    Options { nodes: 1, ..Options::default() }.start()
}

/// The value under one key of each message or other object.
pub fn each(objects: &[Value], key: &str) -> Value {
    objects.iter().map(|object| object[key].clone()).collect()
}

#[track_caller]
pub fn says(text: String, wanted: &str) {
    assert!(text.contains(wanted), "{wanted:?} is not in {text:?}");
}

#[test]
fn each_line_of_stdin_is_a_message_exactly_as_it_is() {
    let cluster = one_node();
    let sent = cluster
        .cli("send lines")
        .stdin(b"\xef\xbb\xbffirst\r\n\n a\tb \x1b\n\xff\xfe\nlast")
        .json();
    assert_eq!(sent, json!({ "confirmed": 5, "duplicates": 0 }));
    let peeked = cluster.cli("queue peek lines").json_lines();
    assert_eq!(each(&peeked, "body"), json!(["first", "", " a\tb \x1b", null, "last"]));
    assert_eq!(peeked[3]["body_base64"], "//4=");
    assert_eq!(cluster.cli("receive lines --count 3").ok(), "first\n\n a\tb \x1b\n");
}

#[test]
fn a_line_is_sent_without_waiting_for_the_next() {
    let cluster = one_node();
    let mut send = cluster.cli("send slow --json").spawn();
    send.write("one\ntw");
    assert_eq!(cluster.cli("receive slow --count 1").ok(), "one\n");
    send.write("o\n");
    assert_eq!(send.finish().json()["confirmed"], 2);
}

#[test]
fn what_receive_prints_send_reads_back() {
    let cluster = one_node();
    let headers = json!({ "text": "7", "integer": 7, "real": 7.5, "flag": true, "none": null, "raw": { "base64": "/w==" } });
    let lines = [
        json!({ "body": "two\nlines", "key": "k", "headers": headers }),
        json!({ "body": null, "key": "gone" }),
        json!({ "body_base64": "/w==", "key_base64": "/g==" }),
    ];
    let input = format!("\u{feff}{}\r\n\r\n{}\r\n{}", lines[0], lines[1], lines[2]);
    cluster.cli("send first --topic --jsonl").stdin(input).ok();
    let printed = cluster.cli("receive first --from earliest --count 3 --json").ok();
    cluster.cli("send second --topic --jsonl").stdin(printed).ok();

    let copies = cluster.cli("topic peek second").json_lines();
    assert_eq!(each(&copies, "offset"), json!([0, 1, 2]));
    for (line, copy) in lines.iter().zip(&copies) {
        for (key, value) in line.as_object().unwrap() {
            assert_eq!(copy.get(key), Some(value), "{key} of {copy}");
        }
        for key in [
            "id",
            "destination",
            "timestamp",
            "key",
            "headers",
            "delivery_count",
            "redelivered",
            "partition",
        ] {
            assert!(copy.get(key).is_some(), "no {key} in {copy}");
        }
    }
}

#[test]
fn a_failed_send_names_the_line_and_counts_what_was_confirmed() {
    let cluster = one_node();
    let bad =
        cluster.cli("send q --jsonl --json").stdin("{\"body\":\"a\"}\n\n{oops\n{\"body\":\"b\"}\n");
    let bad = bad.run().exited(1);
    says(bad.stdout, "\"confirmed\":1");
    says(bad.stderr, "line 3: it is not valid JSON");

    let oversized = [b"fits\n".as_slice(), &vec![b'x'; (8 << 20) + 1]].concat();
    says(cluster.cli("send q").stdin(&oversized).fails(1), "line 2: the line is too large");
    let file = cluster.folder().join("large");
    fs::write(&file, &oversized).unwrap();
    cluster.cli("queue edit q --max-message-size 8MiB").ok();
    says(cluster.cli("send q --file").arg(&file).fails(1), "max-message-size is 8MiB");

    cluster.cli("queue edit q --max-messages 4").ok();
    let full = cluster.cli("send q").stdin("c\nd\ne\nf\n").fails(1);
    for wanted in ["line 3", "max-messages", "2 messages confirmed"] {
        says(full.clone(), wanted);
    }
    assert_eq!(cluster.cli("receive q --idle 200ms").ok(), "a\nfits\nc\nd\n");

    fs::write(&file, &oversized[..8 << 20]).unwrap();
    cluster.cli("send q --file").arg(&file).ok();
    assert_eq!(cluster.cli("receive q --count 1").ok().len(), (8 << 20) + 1);
}

#[test]
fn a_duplicate_id_makes_a_whole_input_safe_to_send_again() {
    let cluster = one_node();
    cluster.cli("send q a --duplicate-id batch-7").ok();
    for duplicates in [1, 3] {
        let sent = cluster.cli("send q --duplicate-id batch-7").stdin("a\nb\nc\n").json();
        assert_eq!(sent, json!({ "confirmed": 3, "duplicates": duplicates }));
    }
    assert_eq!(cluster.cli("queue peek q").ok(), "a\nb\nc\n");
}

#[test]
fn receive_takes_only_its_count_and_settles_as_told() {
    let cluster = one_node();
    cluster.cli("send q").stdin("a\nb\nc\n").ok();
    for (settle, count) in [("none", 1), ("nack", 2), ("ack", 3)] {
        let received = cluster.cli("receive q --count 1 --settle").arg(settle).json_lines();
        assert_eq!(each(&received, "body"), json!(["a"]));
        assert_eq!(received[0]["delivery_count"], count);
        assert_eq!(received[0]["redelivered"], count > 1);
    }
    let rest = cluster.cli("receive q --idle 200ms").json_lines();
    assert_eq!(each(&rest, "delivery_count"), json!([1, 1]));
}

#[test]
fn receive_acks_nothing_that_stdout_did_not_take() {
    let cluster = one_node();
    cluster.cli("send q").stdin("a\nb\n").ok();
    let closed = std::io::pipe().unwrap().1;
    let mut receive = Command::new(binary());
    receive.args(["receive", "q", "--count", "2", "--servers", &cluster.servers().join(",")]);
    assert_eq!(receive.stdin(Stdio::null()).stdout(closed).status().unwrap().code(), Some(1));
    assert_eq!(cluster.cli("receive q --count 2").ok(), "a\nb\n");
}

#[test]
fn an_interrupted_receive_leaves_with_its_acks_confirmed() {
    let cluster = one_node();
    cluster.cli("send q a").ok();
    let mut receive = cluster.cli("receive q").spawn();
    wait_until("the message to be printed", || receive.stdout() == "a\n");
    receive.signal(Signal::INT);
    receive.finish().ok();
    let queue = cluster.cli("queue show q").json();
    assert_eq!([&queue["messages"], &queue["consumers"]], [0, 0]);
}

#[test]
fn bad_usage_exits_2_and_names_the_cause() {
    let servers = Options::default().prepare();
    for (words, cause) in [
        ("topic create t --retention soon", "not a duration"),
        ("queue create q --partitions 2", "--partitions"),
        ("queue edit q", "no setting"),
        ("queue edit q --journaling on --unset journaling", "contradict"),
        ("send q body --jsonl", "cannot be used with"),
        ("send q body --header colour", "\"=\""),
        ("receive t --from first", "earliest"),
        ("queue list --servers nowhere", "HOST:PORT"),
    ] {
        says(servers.cli(words).fails(2), cause);
    }
    says(Cli::new("").fails(2), "Usage");
}

#[test]
fn a_refusal_exits_1_and_destruction_needs_a_yes() {
    let cluster = one_node();
    cluster.cli("send q a").ok();
    for (words, cause) in [
        ("queue create q", "exists"),
        ("queue show absent", "absent"),
        ("topic show q", "queue"),
        ("send a*b body", "wildcards"),
        ("policy set orders* --journaling on", "whole words"),
        ("cluster transfer-leader n9", "n9"),
    ] {
        says(cluster.cli(words).fails(1), cause);
    }
    says(cluster.cli("queue purge q").fails(2), "--yes");
    assert_eq!(cluster.cli("queue purge q --yes").json()["removed"], 1);
    says(cluster.cli("queue delete q").fails(2), "--yes");
    cluster.cli("queue delete q --yes").ok();
    assert_eq!(cluster.cli("queue list").json(), json!({ "queues": [] }));
}

#[test]
fn exit_codes_tell_unhealthy_from_unreachable() {
    let cluster = Cluster::start();
    let status = cluster.cli("cluster status").json();
    let nodes = status["nodes"].as_array().unwrap();
    assert_eq!(each(nodes, "name"), json!(["n1", "n2", "n3"]));
    assert!(nodes.iter().any(|node| node["role"] == "leader" && node["name"] == status["leader"]));
    assert!(nodes.iter().all(|node| node["applied"].is_u64()));

    let [first, second, survivor] = cluster.nodes() else { unreachable!() };
    first.kill();
    says(cluster.cli("cluster health").run().exited(4).stdout, "n1");
    second.kill();
    wait_until("the survivor to notice", || survivor.locate().is_some_and(|it| !it.serving));
    assert_eq!(cluster.cli("cluster status").json()["leader"], Value::Null);
    says(cluster.cli("send q a --timeout 2s").fails(3), "majority");
    survivor.kill();
    says(cluster.cli("cluster health --timeout 1s").fails(3), "refused");
}

#[test]
fn a_setting_comes_from_the_destination_then_the_closest_policy_then_the_cluster() {
    let cluster = one_node();
    cluster.cli("topic create orders.eu").ok();
    for (words, retention) in [
        ("settings edit --retention 1d", "1d"),
        ("policy set orders.* --retention 2d", "2d"),
        ("policy set # --retention 3d", "2d"),
        ("topic edit orders.eu --retention 96h", "4d"),
        ("topic edit orders.eu --unset retention", "2d"),
        ("policy delete orders.*", "3d"),
    ] {
        cluster.cli(words).ok();
        let topic = cluster.cli("topic show orders.eu").json();
        assert_eq!(topic["settings"]["retention"], retention, "after {words}");
    }
    let policies = json!({ "policies": [{ "pattern": "#", "settings": { "retention": "3d" } }] });
    assert_eq!(cluster.cli("policy list").json(), policies);

    cluster.cli("settings edit --auto-create off").ok();
    says(cluster.cli("send absent a").fails(1), "auto-create");
}

#[test]
fn a_journal_numbers_its_messages_and_inherits_nothing_lossy() {
    let cluster = one_node();
    cluster.cli("policy set # --journaling on --retention 1h").ok();
    cluster.cli("send t --topic").stdin("a\nb\n").ok();
    let copies = cluster.cli("topic peek JOURNAL_t").json_lines();
    assert_eq!(each(&copies, "acceptance_number"), json!([1, 2]));
    assert_eq!(each(&copies, "id"), each(&cluster.cli("topic peek t").json_lines(), "id"));
    says(cluster.cli("send JOURNAL_t forged").fails(1), "journal");

    let retention = || cluster.cli("topic show JOURNAL_t").json()["settings"]["retention"].clone();
    assert_eq!(retention(), "forever");
    cluster.cli("settings edit --journals --retention 30d").ok();
    assert_eq!(retention(), "30d");
}

#[test]
fn each_benchmark_accounts_for_its_messages_and_clears_up() {
    let cluster = one_node();
    for workload in ["publish", "end-to-end", "latency"] {
        let result = cluster.cli("bench --count 200 --size 100").arg(workload).json();
        assert_eq!(result["messages"], 200);
        for key in ["messages_per_second", "p50_ms", "p99_ms"] {
            assert!(result[key].as_f64().unwrap() > 0.0, "{key} of {result}");
        }
    }
    assert_eq!(cluster.cli("queue list").json(), json!({ "queues": [] }));
    cluster.cli("send orders precious").ok();
    says(cluster.cli("bench end-to-end --queue orders").fails(2), "--yes");
}
