//! Failed deliveries, dead letters, and moving them back.

use std::time::{Duration, Instant};

use holdfast_client::{Client, Error, proto::MessageSelection};
use holdfast_cluster_tests::harness::{Cluster, wait_until};
use serde_json::json;

use crate::{
    client::{connect, fail_over_under, next},
    command_line::each,
    lines::peek,
};

#[tokio::test(flavor = "multi_thread")]
async fn failures_are_counted_through_a_failover_and_dead_letters_can_be_moved_back() {
    let cluster = Cluster::start();
    cluster.cli("queue create orders --max-deliveries 3 --redelivery-delay 200ms --redelivery-backoff 3").ok();
    cluster.cli("send orders poison --header region=eu").ok();
    let client = connect(&cluster).await;
    let mut consumer = client.consumer("orders").attach().await.unwrap();
    let mut delivery = next(&mut consumer).await;
    let id = delivery.id().to_string();
    for (count, delay_ms) in [(2, 200), (3, 600)] {
        let failed = Instant::now();
        delivery.nack().await.unwrap();
        if count == 3 {
            fail_over_under(&cluster, &[&consumer]).await;
        }
        delivery = next(&mut consumer).await;
        assert_eq!(delivery.delivery_count(), count);
        // Cluster time is in whole milliseconds, and is an estimate from three clocks.
        assert!(failed.elapsed() > Duration::from_millis(delay_ms - 50), "delivery {count}");
    }
    delivery.nack().await.unwrap();
    consumer.close().await.unwrap();
    wait_until("the dead letter", || cluster.held("queue", "orders") == 0);

    cluster.cli("queue create slow --ack-timeout 200ms --max-deliveries 2").ok();
    cluster.cli("send slow unsettled").ok();
    let stuck = cluster.cli("receive slow --settle none").spawn();
    wait_until("two timeouts", || cluster.held("queue", "slow") == 0);
    drop(stuck);
    cluster.cli("topic create events").ok();
    let read = |name: &str, flags: &str| {
        cluster.cli(&format!("receive events --subscription {name} --from earliest {flags}")).ok()
    };
    cluster.cli("send events rejected").ok();
    assert_eq!(
        read("audit", "--count 1 --settle reject") + &read("billing", "--count 1"),
        "rejected\nrejected\n"
    );
    wait_until("the rejection", || cluster.held("queue", "DLQ") == 3);
    cluster.wait_until_healthy();
    cluster.fail_over();

    let dead = cluster.cli("queue peek DLQ").json_lines();
    assert_eq!(dead[0]["id"], id);
    let origins = json!([
        { "destination": "orders", "reason": "max-deliveries", "subscription": null },
        { "destination": "slow", "reason": "max-deliveries", "subscription": null },
        { "destination": "events", "reason": "rejected", "subscription": "audit" },
    ]);
    assert_eq!(each(&dead, "origin"), origins);
    let moved =
        |flags: &str| cluster.cli(&format!("queue move DLQ {flags}")).json()["moved"].clone();
    assert_eq!((moved("--dry-run"), moved("--where region='eu'")), (3.into(), 1.into()));
    let again = cluster.cli("receive orders --count 1").json();
    assert_eq!((&again["id"], &again["delivery_count"]), (&id.into(), &1.into()));
    assert_eq!(moved(&format!("--id {} --to orders", dead[1]["id"].as_str().unwrap())), 1);
    assert_eq!(moved(""), 1);
    cluster.cli("send events live").ok();
    assert_eq!(
        read("audit", "--count 2") + &read("billing", "--count 1"),
        "rejected\nlive\nlive\n"
    );
    assert_eq!(peek(&cluster, "orders") + &peek(&cluster, "DLQ"), "unsettled\n");
    a_move_with_a_limit_is_not_repeated(&cluster).await;
    cluster.verify();
}

/// The client cannot know how many had been moved when their node died.
async fn a_move_with_a_limit_is_not_repeated(cluster: &Cluster) {
    cluster.wait_until_healthy();
    let node = cluster.follower();
    let client = Client::builder([node.api.to_string()]).discovery(false).connect().await.unwrap();
    let admin = client.admin();
    let one = MessageSelection { name: "orders".into(), limit: Some(1), ..Default::default() };
    node.pause();
    let mut moving = Box::pin(admin.move_messages(one, Some("DLQ")));
    assert!(tokio::time::timeout(Duration::from_millis(100), &mut moving).await.is_err());
    node.restart();
    let outcome = moving.await;
    assert!(matches!(outcome, Err(Error::OutcomeUnknown(_))), "{outcome:?}");
}
