//! Topics as their subscribers see them, and queues with several consumers.

use std::collections::BTreeMap;

use holdfast_client::{Code, Error, Kind, Message, Start, Subscription};
use holdfast_cluster_tests::harness::wait_until;
use serde_json::json;

use crate::{
    client::{ack, connect, next, number, send},
    command_line::one_node,
};

#[tokio::test(flavor = "multi_thread")]
async fn a_new_subscription_starts_where_it_is_told() {
    let cluster = one_node();
    cluster.cli("topic create t").ok();
    let client = connect(&cluster).await;
    let producer = client.producer("t").open().await.unwrap();
    let mut times = Vec::new();
    while times.len() < 3 || times[times.len() - 2] == times[times.len() - 1] {
        times.push(producer.send(times.len().to_string()).await.unwrap().await.unwrap().timestamp);
    }
    let end = times.len() as u64;
    let mut consumers = Vec::new();
    for (start, first) in [
        (Start::Earliest, 0),
        (Start::Offset(1), 1),
        (Start::Time(times[times.len() - 1]), end - 1),
        (Start::Latest, end),
    ] {
        consumers.push((client.consumer("t").start(start).attach().await.unwrap(), first));
    }
    send(&client, "t", end..end + 1).await;
    for (mut consumer, first) in consumers {
        assert_eq!(ack(&mut consumer, 1).await, [first]);
        consumer.close().await.unwrap();
    }
    assert_eq!(client.admin().show(Kind::Topic, "t").await.unwrap().subscriptions, []);
}

#[test]
fn a_durable_subscription_keeps_its_place_and_holds_back_retention_until_it_is_deleted() {
    let cluster = one_node();
    cluster.cli("receive t --subscription audit --count 0").ok();
    cluster.cli("send t").stdin("a\nb\nc\n").ok();
    cluster.cli("topic edit t --retention 1ms").ok();
    let held = || cluster.cli("topic show t").json()["messages"].clone();
    for (line, left) in [("a\n", 2), ("b\n", 1)] {
        assert_eq!(cluster.cli("receive t --subscription audit --count 1").ok(), line);
        wait_until("retention to follow the subscription", || held() == left);
    }
    assert_eq!(cluster.cli("topic subscriptions t").json()["subscriptions"][0]["lag"], json!(1));
    cluster.cli("topic subscriptions t --delete audit --yes").ok();
    wait_until("retention to take the rest", || held() == 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_subscriber_is_told_what_was_evicted_and_carries_on() {
    let cluster = one_node();
    let client = connect(&cluster).await;
    let subscribe = || client.consumer("t").subscription(Subscription::durable("slow")).attach();
    subscribe().await.unwrap().close().await.unwrap();
    send(&client, "t", 0..3).await;
    cluster.cli("topic edit t --retention 1ms --evict-unread on").ok();
    wait_until("eviction", || cluster.cli("topic show t").json()["messages"] == 0);
    cluster.cli("topic edit t --unset retention").ok();
    send(&client, "t", 3..4).await;
    let mut consumer = subscribe().await.unwrap();
    assert_eq!(
        consumer.receive().await.unwrap_err(),
        Error::Missed { partition: 0, offsets: 0..3 }
    );
    assert_eq!(ack(&mut consumer, 1).await, [3]);
}

#[tokio::test(flavor = "multi_thread")]
async fn consumers_compete_for_a_queue_or_a_shared_subscription_but_not_an_exclusive_one() {
    let cluster = one_node();
    let client = connect(&cluster).await;
    let subscriber = |topic, subscription| client.consumer(topic).subscription(subscription);
    for (name, builder) in [
        ("q", client.consumer("q")),
        ("durable", subscriber("durable", Subscription::durable("s").shared())),
        ("temporary", subscriber("temporary", Subscription::temporary("s").shared())),
    ] {
        let mut first = builder.clone().limit(5).attach().await.unwrap();
        let mut second = builder.limit(5).attach().await.unwrap();
        send(&client, name, 0..10).await;
        let mut numbers = [ack(&mut first, 5).await, ack(&mut second, 5).await].concat();
        numbers.sort();
        assert_eq!(numbers, Vec::from_iter(0..10), "{name}");
    }
    let exclusive = subscriber("t", Subscription::durable("mine"));
    let owner = exclusive.clone().attach().await.unwrap();
    assert_eq!(exclusive.clone().attach().await.unwrap_err().code(), Some(Code::Conflict));
    owner.close().await.unwrap();
    exclusive.attach().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_key_keeps_to_one_partition_and_its_messages_to_their_order() {
    let cluster = one_node();
    cluster.cli("topic create t --partitions 4").ok();
    let client = connect(&cluster).await;
    let producer = client.producer("t").open().await.unwrap();
    for number in 0..200u8 {
        producer.send(Message::new(number.to_string()).with_key(vec![number % 20])).await.unwrap();
    }
    producer.close().await.unwrap();
    let mut consumer = client.consumer("t").start(Start::Earliest).attach().await.unwrap();
    let mut latest = BTreeMap::new();
    for _ in 0..200 {
        let delivery = next(&mut consumer).await;
        let (partition, number) = (delivery.partition(), number(delivery.body()));
        if let Some(earlier) = latest.insert(number % 20, (partition, number)) {
            assert_eq!(earlier, (partition, number - 20));
        }
    }
    assert!(latest.values().any(|&(partition, _)| partition != latest[&0].0));
}
