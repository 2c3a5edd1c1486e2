//! Erasing messages, and the proof that a journal has no other gaps.

use holdfast_cluster_tests::harness::{Cluster, damage};
use serde_json::json;

use super::*;
use crate::lines::purge_logs;

#[test]
fn what_is_erased_is_gone_from_everywhere_and_the_journal_still_adds_up() {
    let cluster = Cluster::start();
    cluster.cli("queue create orders --trace-headers customer").ok();
    cluster.cli("send orders early").ok();
    cluster.cli("queue edit orders --journaling on").ok();
    for (body, customer) in ["a", "b", "c", "d", "e", "f"].iter().zip([1, 7, 2, 7, 3, 4]) {
        cluster.cli(&format!("send orders {body} --key {body} --header customer:={customer}")).ok();
    }
    consume(&cluster, "orders", 3);
    consume(&cluster, "JOURNAL_orders", 1);
    cluster.cli("queue create again").ok();
    cluster.cli("history replay --to again --yes --wait").ok();
    let originals = search(&cluster, "--destination orders");
    let ids = each(&originals, "id");

    cluster.cli("erase --destination orders --yes").fails(2);
    let erase = "erase --destination orders --where customer=7";
    let planned = cluster.cli(erase).arg("--dry-run").json();
    assert_eq!(planned["destinations"], json!({ "JOURNAL_orders": 2, "again": 2, "orders": 2 }));
    assert!(cluster.cli(erase).fails(2).contains("4 messages"));
    assert_eq!(in_history(&cluster, "orders"), 7);
    let absent = cluster.leader();
    absent.kill();
    let erased = cluster.cli(erase).arg("--yes").json();
    assert_eq!(erased["destinations"], planned["destinations"]);
    assert!(list(&erased["pending_nodes"]).contains(&json!(absent.name)), "{erased}");
    absent.start();
    assert!(cluster.cli("erase --key e --yes").ok().contains("backups and exports"));
    assert_eq!(cluster.cli(&format!("erase --id {} --yes", ids[3])).json()["messages"], 2);
    cluster.verify();

    cluster.lead_from(absent);
    let peek = |queue: &str| cluster.cli("queue peek").arg(queue).ok();
    assert_eq!(["orders", "JOURNAL_orders", "again"].map(peek), ["f\n", "f\n", "early\na\nf\n"]);
    assert_eq!(each(&search(&cluster, "--destination orders"), "body"), ["early", "a", "f"]);
    assert!(warnings(&cluster, "--destination orders").contains("4 erased messages"));
    assert_eq!(cluster.cli("history trace --where customer=7").ok(), "");
    let traces = cluster.cli("history trace").arg(ids[2]).json_lines();
    assert_eq!((each(&traces, "fate"), &traces[0]["headers"]), (vec!["erased"; 2], &json!({})));

    let account = |name: &str| {
        let proof = cluster.cli("journal verify").arg(name).json();
        ["accepted", "held", "consumed", "removed", "erased", "sent_while_off"]
            .map(|key| proof[key].as_u64().unwrap())
    };
    assert_eq!(account("orders"), [7, 1, 1, 0, 4, 1]);
    cluster.cli("queue purge JOURNAL_orders --yes").ok();
    assert_eq!(account("JOURNAL_orders"), [7, 0, 1, 1, 4, 1]);
    assert!(cluster.cli("journal verify again").fails(1).contains("never been on"));
    cluster.verify();
}

#[test]
fn journal_verify_fails_for_a_message_that_no_replica_has() {
    let cluster = Cluster::start();
    cluster.cli("settings edit --history off").ok();
    cluster.cli("queue create orders --journaling on").ok();
    pass(&cluster, "orders", 0..100);
    purge_logs(&cluster, &Vec::from_iter(cluster.nodes()));
    cluster.cli("journal verify orders").ok();

    cluster.kill_all();
    for node in cluster.nodes() {
        damage::flip_bit_in(&node.data_dir(), &marker("orders", 50));
    }
    cluster.nodes().iter().for_each(Node::start);
    let found = cluster.cli("journal verify orders").run().exited(4).stdout;
    assert_eq!(found.matches("problem: ").count(), 1, "{found}");
}
