//! Messages that go elsewhere than they were sent: diverts, wildcards, parking and snooping.

use holdfast_cluster_tests::harness::{Cluster, wait_until};
use rustix::process::Signal;
use serde_json::json;

use crate::{
    command_line::{each, says},
    lines::peek,
};

#[test]
fn routes_hold_through_a_failover_and_a_stuck_snooper_holds_nobody_up() {
    let cluster = Cluster::start();
    for command in [
        "queue create orders.eu --journaling on",
        "queue create audit",
        "queue create review --max-messages 1",
        "divert set copy --from orders.# --to audit",
        "divert set big --from orders.eu --to review --where total>100 --exclusive",
        "topic create prices.eu --journaling on",
        "receive prices.# --subscription ticker --idle 10ms",
        "send prices.eu before",
        "policy set invoices.# --auto-create park",
        "policy set closed.# --auto-create off",
        "send invoices.eu parked",
        "policy set watched.# --snoop on",
        "send watched.a unseen",
    ] {
        cluster.cli(command).ok();
    }
    says(cluster.cli("divert set back --from audit --to orders.eu").fails(1), "loop");
    let mut snooper = cluster.cli("snoop watched.a").spawn();
    wait_until("the snooper to attach", || snooper.stderr().contains("Watching"));
    cluster.fail_over();

    cluster.cli("send orders.eu small --header total:=5").ok();
    cluster.cli("send orders.eu big --header total:=500").ok();
    says(cluster.cli("send orders.eu refused --header total:=900").fails(1), "review");
    let held = ["orders.eu", "JOURNAL_orders.eu", "review"].map(|queue| peek(&cluster, queue));
    assert_eq!(held, ["small\n", "small\n", "big\n"]);
    let copies = cluster.cli("queue peek audit").json_lines();
    assert_eq!(copies[0]["id"], cluster.cli("queue peek orders.eu").json()["id"]);
    assert_eq!(copies[0]["origin"]["reason"], "diverted");
    assert!(copies.iter().all(|copy| copy["body"] != "refused"));

    cluster.cli("send prices.us.east after --topic").ok();
    let ticks = cluster.cli("receive prices.# --subscription ticker --count 2").json_lines();
    assert_eq!(each(&ticks, "destination"), json!(["prices.eu", "prices.us.east"]));
    assert_eq!(each(&ticks, "body"), json!(["before", "after"]));

    cluster.cli("send closed.eu refused").fails(1);
    cluster.cli("queue show invoices.eu").fails(1);
    assert_eq!(cluster.cli("queue peek UNRESOLVED").json()["origin"]["destination"], "invoices.eu");
    cluster.cli("queue create invoices.eu").ok();
    cluster.cli("queue move UNRESOLVED --where HoldfastOrigin='invoices.eu'").ok();
    assert_eq!(peek(&cluster, "invoices.eu") + &peek(&cluster, "UNRESOLVED"), "parked\n");

    for node in cluster.nodes() {
        wait_until("the node to serve", || node.locate().is_some_and(|view| view.serving));
    }
    wait_until("the snooper to return", || {
        cluster.cli("topic show SNOOP").json()["consumers"] == 1
    });
    cluster.cli("send watched.b elsewhere").ok();
    cluster.cli("send watched.a seen").ok();
    wait_until("the snooper to see it", || snooper.stdout().contains("seen"));
    assert_eq!(snooper.stdout().lines().count(), 1, "{}", snooper.stdout());
    snooper.signal(Signal::STOP);
    cluster.cli("send watched.a").stdin("flood\n".repeat(15_000)).ok();
    assert_eq!(cluster.held("queue", "watched.a"), 15_002);
    wait_until("the oldest to be dropped", || cluster.held("topic", "SNOOP") <= 10_000);
    snooper.signal(Signal::CONT);
    wait_until("the snooper to be told", || snooper.stderr().contains("missed"));
    snooper.signal(Signal::INT);
    snooper.finish().ok();
    wait_until("SNOOP to keep nothing", || cluster.held("topic", "SNOOP") == 0);
    cluster.verify();
}
