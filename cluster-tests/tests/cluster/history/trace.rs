//! The trace, which outlives the body.

use holdfast_cluster_tests::harness::{Cluster, wait_until};

use super::*;

#[test]
fn a_trace_outlives_its_body_on_every_node_even_one_that_caught_up_by_checkpoint() {
    let cluster = Cluster::start();
    let absent = cluster.follower();
    absent.kill();
    cluster.cli("queue create orders --trace-headers order").ok();
    cluster.cli("queue create untraced --history off --trace-without-history 1s").ok();
    cluster.cli("send untraced x").ok();
    consume(&cluster, "untraced", 1);
    let headers = "--header order:=4711 --header card=secret";
    cluster.cli(&format!("send orders {headers}")).stdin(lines("orders", [0])).ok();
    cluster.cli("receive orders --count 1 --settle nack").ok();
    consume(&cluster, "orders", 1);
    let id = text(&search(&cluster, "--destination orders")[0]["id"]).to_owned();

    // More than is held back for a member that is down.
    send(&cluster, "orders", 1..8000);
    cluster.cli("queue purge orders --yes").ok();
    cluster.cli("queue edit orders --history 1s --apply-to-existing --yes").ok();
    for node in cluster.others(absent) {
        wait_until_off_disk(node, "orders", 0);
        wait_until_off_disk(node, "orders", 5000);
    }
    absent.start();
    cluster.wait_until_healthy();
    assert!(absent.log().contains("checkpoint"), "it caught up from the log");
    cluster.fail_over();
    cluster.verify();

    for node in cluster.nodes() {
        cluster.lead_from(node);
        let trace = cluster.cli(&format!("history trace {id}")).json();
        let events = list(&trace["events"]);
        assert_eq!(
            each(events, "step"),
            ["accepted", "delivered", "nacked", "redelivered", "acked"]
        );
        assert!(each(events, "party").iter().all(|party| party.contains('@')), "{trace}");
        assert_eq!(trace["headers"], serde_json::json!({ "order": 4711 }));
        assert_eq!((&trace["fate"], &trace["in_history"]), (&"acked".into(), &false.into()));
        assert_eq!(cluster.cli("history trace --where order=4711").json(), trace);
    }
    let timeline = cluster.cli(&format!("history trace {id}")).ok();
    assert!(timeline.contains("no longer kept") && timeline.contains("delivery 2"), "{timeline}");
    let two = cluster.cli("history trace --destination orders --limit 2").json_lines();
    assert_eq!(each(&two, "fate"), ["acked", "purged"]);
    wait_until("the shorter period of a trace without history to end", || {
        cluster.cli("history trace --destination untraced").json_lines().is_empty()
    });
    assert!(cluster.cli("history trace 1-1").fails(1).contains("no trace of message 1-1"));
}
