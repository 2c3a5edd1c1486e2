//! Transactions and XA branches take effect whole or not at all, whichever node leads.

use std::time::Duration;

use holdfast_client::{
    Client, Code, Failure, Kind, Xid,
    proto::{
        DecideRequest,
        decide_request::{Decision, Subject},
        transaction::State,
        transactions_client::TransactionsClient,
    },
};
use holdfast_cluster_tests::harness::{Cluster, Node, wait_until};
use serde_json::{Value, json};

use crate::{
    client::{connect, fail_over_under, next},
    command_line::{each, says},
    lines::{assert_holds, lines, peek},
};

/// A commit as it would arrive from a client that is repeating it, or after a delay on the way.
async fn commit_at(node: &Node, id: u64) -> Result<State, Code> {
    let mut node = TransactionsClient::connect(format!("http://{}", node.api)).await.unwrap();
    let subject = Some(Subject::Transaction(id));
    match node
        .decide(DecideRequest { subject, decision: Decision::Commit.into(), heuristic: false })
        .await
    {
        Ok(answer) => Ok(answer.into_inner().state()),
        Err(status) => Err(Failure::from_status(&status).unwrap().code()),
    }
}

fn listed(cluster: &Cluster) -> Vec<Value> {
    cluster.cli("transaction list").json()["transactions"].as_array().unwrap().clone()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_transaction_spans_a_failover_and_a_repeated_or_late_commit_changes_nothing() {
    let cluster = Cluster::start();
    cluster.cli("queue create invoices --journaling on").ok();
    cluster.cli("topic create shipments").ok();
    cluster.cli("send orders").stdin("first\nsecond\n").ok();
    let client = connect(&cluster).await;
    let mut orders = client.consumer("orders").attach().await.unwrap();
    let mut piped = cluster.cli("send piped --transaction").spawn();
    piped.write(lines("piped", 0..1500));
    wait_until("a batch to be added", || listed(&cluster).iter().any(|it| it["sends"] != 0));
    let held = || {
        let queues =
            ["orders", "invoices", "JOURNAL_invoices"].map(|name| cluster.held("queue", name));
        (queues, cluster.held("topic", "shipments"))
    };

    let mut first = client.transaction();
    first.ack(next(&mut orders).await).await.unwrap();
    first.send("invoices", "before").await.unwrap();
    first.flush().await.unwrap();
    fail_over_under(&cluster, &[&orders]).await;
    first.send("invoices", "after").await.unwrap();
    first.send("shipments", "after").await.unwrap();
    first.flush().await.unwrap();
    assert_eq!((held(), cluster.held("queue", "piped")), (([2, 0, 0], 0), 0));
    let committed = first.id().unwrap();
    first.commit().await.unwrap();
    assert_eq!(held(), ([1, 2, 2], 1));
    piped.write(lines("piped", 1500..1510));
    piped.finish().ok();
    assert_holds(&cluster, "piped", 0..1510);

    let mut second = client.transaction();
    second.ack(next(&mut orders).await).await.unwrap();
    second.send("invoices", "rolled back").await.unwrap();
    second.flush().await.unwrap();
    let rolled_back = second.id().unwrap();
    second.rollback().await.unwrap();
    let returned = next(&mut orders).await;
    assert_eq!((returned.body(), returned.delivery_count()), (&b"second"[..], 2));

    let mut third = client.transaction();
    third.ack(returned).await.unwrap();
    third.send("invoices", "undecided").await.unwrap();
    third.flush().await.unwrap();
    fail_over_under(&cluster, &[&orders]).await;
    cluster.wait_until_healthy();
    for node in cluster.nodes() {
        wait_until("the node to serve", || node.locate().is_some_and(|view| view.serving));
        assert_eq!(commit_at(node, committed).await, Ok(State::Committed));
        assert_eq!(commit_at(node, rolled_back).await, Err(Code::RolledBack));
    }
    assert_eq!(held(), ([1, 2, 2], 1));
    cluster.cli(&format!("transaction rollback {} --yes", third.id().unwrap())).ok();
    assert_eq!(third.commit().await.unwrap_err().code(), Some(Code::RolledBack));

    let mut abandoned = client.transaction().with_timeout(Duration::from_secs(2));
    abandoned.ack(next(&mut orders).await).await.unwrap();
    abandoned.send("invoices", "abandoned").await.unwrap();
    abandoned.flush().await.unwrap();
    assert_eq!(next(&mut orders).await.delivery_count(), 4);
    assert_eq!(abandoned.commit().await.unwrap_err().code(), Some(Code::RolledBack));

    cluster.cli("queue create small --max-messages 2").ok();
    says(cluster.cli("send small --transaction").stdin("a\nb\nc\n").fails(1), "full");
    assert_eq!(["messages", "uncommitted"].map(|what| cluster.count("small", what)), [0, 0]);
    for queue in ["invoices", "JOURNAL_invoices"] {
        assert_eq!(peek(&cluster, queue), "before\nafter\n");
    }
    cluster.cli("journal verify invoices").ok();
    cluster.verify();
}

/// Prepares a branch that takes one order and sends its own name.
async fn prepare(client: &Client, name: &'static str) -> Xid {
    let (xa, xid) = (client.xa(), Xid::new(1, name, "b"));
    let mut orders = client.consumer("orders").limit(1).attach().await.unwrap();
    let mut branch = xa.start(&xid).await.unwrap();
    branch.ack(next(&mut orders).await).await.unwrap();
    branch.end().await.unwrap();
    let mut branch = xa.join(&xid).await.unwrap();
    branch.send("invoices", name).await.unwrap();
    branch.end().await.unwrap();
    xa.prepare(&xid).await.unwrap();
    orders.close().await.unwrap();
    xid
}

#[tokio::test(flavor = "multi_thread")]
async fn prepared_branches_outlast_a_failover_and_a_full_restart_and_anyone_can_decide_them() {
    let cluster = Cluster::start();
    cluster.cli("queue create invoices --journaling on").ok();
    cluster.cli("send orders").stdin("1\n2\n3\n4\n").ok();
    let client = connect(&cluster).await;
    let mut xids = Vec::new();
    for name in ["committed", "rolled back", "forced", "refused"] {
        xids.push(prepare(&client, name).await);
    }
    drop(client);
    cluster.fail_over();
    cluster.kill_all();
    cluster.start_all();

    let client = connect(&cluster).await;
    let xa = client.xa();
    assert_eq!(xa.recover().await.unwrap(), xids);
    assert_eq!(cluster.cli("receive orders --idle 100ms").ok() + &peek(&cluster, "invoices"), "");
    let deletion = client.admin().delete(Kind::Queue, "invoices").await;
    assert_eq!(deletion.unwrap_err().code(), Some(Code::Conflict));
    let [committed, rolled_back, forced, refused] = &xids[..] else { unreachable!() };
    for _ in 0..2 {
        xa.commit(committed).await.unwrap();
        xa.rollback(rolled_back).await.unwrap();
    }
    cluster.cli(&format!("transaction commit {forced}")).fails(2);
    cluster.cli(&format!("transaction commit {forced} --yes")).ok();
    cluster.cli(&format!("transaction rollback {refused} --yes")).ok();
    cluster.fail_over();

    let mut branches = listed(&cluster);
    branches.retain(|it| it["heuristic"] == true);
    assert_eq!(each(&branches, "state"), json!(["committed", "rolled-back"]));
    assert_eq!(xa.rollback(forced).await.unwrap_err().code(), Some(Code::Heuristic));
    assert_eq!(xa.commit(refused).await.unwrap_err().code(), Some(Code::Heuristic));
    xa.forget(forced).await.unwrap();
    cluster.cli(&format!("transaction forget {refused} --yes")).ok();
    assert_eq!(xa.recover().await.unwrap(), []);
    says(cluster.cli("history events").ok(), "transaction-resolved");

    let single = Xid::new(1, "one phase", "");
    let mut branch = xa.start(&single).await.unwrap();
    branch.send("invoices", "one phase").await.unwrap();
    branch.end().await.unwrap();
    xa.commit_one_phase(&single).await.unwrap();
    for queue in ["invoices", "JOURNAL_invoices"] {
        assert_eq!(peek(&cluster, queue), "committed\nforced\none phase\n");
    }
    assert_eq!(cluster.cli("receive orders --count 2").ok(), "2\n4\n");
    assert_eq!(cluster.held("queue", "orders"), 0);
    cluster.verify();
}
