//! The Rust client against real nodes: its examples, its failover, and its errors.

use std::{process::Command, time::Duration};

use futures::FutureExt;
use holdfast_client::{
    Client, Consumer, Delivery, Error, Kind, Message, Start, proto::PeekRequest,
};
use holdfast_cluster_tests::harness::{Cluster, PATIENCE, build_folder, run, wait_until};

use crate::command_line::{one_node, says};

pub async fn connect(cluster: &Cluster) -> Client {
    Client::builder(cluster.servers()).timeout(PATIENCE).connect().await.unwrap()
}

/// Sends each number as a message, and waits for all to be confirmed.
pub async fn send(client: &Client, destination: &str, numbers: std::ops::Range<u64>) {
    let producer = client.producer(destination).open().await.unwrap();
    for number in numbers {
        producer.send(number.to_string()).await.unwrap();
    }
    producer.close().await.unwrap();
}

pub async fn next(consumer: &mut Consumer) -> Delivery {
    let received = tokio::time::timeout(PATIENCE, consumer.receive()).await;
    let received =
        received.unwrap_or_else(|_| panic!("nothing came from {}", consumer.destination()));
    received.unwrap().expect("the limit was reached")
}

/// Kills the leader, and brings it back once these consumers have resumed elsewhere. Its return
/// would take back what they have in flight.
pub async fn fail_over_under(cluster: &Cluster, consumers: &[&Consumer]) {
    let old = cluster.leader();
    old.kill();
    for consumer in consumers {
        consumer.flush().await.unwrap();
    }
    old.start();
}

pub fn number(body: &[u8]) -> u64 {
    str::from_utf8(body).unwrap().parse().unwrap()
}

/// Acks that many messages, and gives their numbers.
pub async fn ack(consumer: &mut Consumer, count: usize) -> Vec<u64> {
    let mut numbers = Vec::new();
    while numbers.len() < count {
        let delivery = next(consumer).await;
        numbers.push(number(delivery.body()));
        delivery.ack();
    }
    consumer.flush().await.unwrap();
    numbers
}

async fn held(client: &Client, name: &str) -> Vec<u64> {
    let request = PeekRequest { name: name.into(), count: u64::MAX, ..Default::default() };
    let (mut peek, mut numbers) = (client.admin().peek(request).await.unwrap(), Vec::new());
    while let Some(envelope) = peek.next().await.unwrap() {
        numbers.push(number(envelope.body()));
    }
    numbers
}

#[test]
fn the_examples_run() {
    let cluster = one_node();
    let examples = [
        ("work_queue", "job 10"),
        ("journaled_topic", "audited"),
        ("transaction", "a pear: invoice"),
        ("request_reply", "APPLE\nPEAR"),
    ];
    for (example, wanted) in examples {
        let program = build_folder().join("examples").join(example);
        assert!(program.exists(), "`cargo build --examples` makes {}", program.display());
        let servers = cluster.servers().join(",");
        says(run(Command::new(program).env("HOLDFAST_SERVERS", servers)), wanted);
    }
    assert_eq!(cluster.held("queue", "jobs"), 0);
    assert_eq!(
        ["orders", "invoices", "shipments"].map(|name| cluster.held("queue", name)),
        [0, 2, 2]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_follower_serves_every_kind_of_call() {
    let cluster = Cluster::start();
    let follower = cluster.follower();
    let client =
        Client::builder([follower.api.to_string()]).discovery(false).connect().await.unwrap();
    assert_eq!(client.cluster().status().await.unwrap().seen_from, follower.name);
    send(&client, "q", 0..100).await;
    let mut consumer = client.consumer("q").attach().await.unwrap();
    assert_eq!(ack(&mut consumer, 60).await, Vec::from_iter(0..60));
    consumer.close().await.unwrap();
    assert_eq!(held(&client, "q").await, Vec::from_iter(60..100));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_that_knew_only_the_dead_leader_carries_on_with_nothing_redelivered() {
    let cluster = Cluster::start();
    let leader = cluster.leader();
    let client =
        Client::builder([leader.api.to_string()]).timeout(PATIENCE).connect().await.unwrap();
    send(&client, "q", 0..5).await;
    let mut consumer = client.consumer("q").limit(8).attach().await.unwrap();
    let mut deliveries = Vec::new();
    for _ in 0..5 {
        deliveries.push(next(&mut consumer).await);
    }
    leader.kill();
    send(&client, "q", 5..10).await;
    for delivery in deliveries {
        delivery.ack().await.unwrap();
    }
    assert_eq!(ack(&mut consumer, 3).await, [5, 6, 7]);
    assert!(consumer.receive().await.unwrap().is_none());
    let queue = client.admin().show(Kind::Queue, "q").await.unwrap();
    assert_eq!((queue.messages, queue.in_flight), (2, 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_idle_consumer_leaves_a_frozen_node() {
    let cluster = Cluster::start();
    let leader = cluster.leader();
    let mut consumer = connect(&cluster).await.consumer("q").attach().await.unwrap();
    leader.pause();
    send(&connect(&cluster).await, "q", 0..1).await;
    assert_eq!(ack(&mut consumer, 1).await, [0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_send_that_timed_out_in_a_frozen_node_never_lands_after_later_ones() {
    let cluster = Cluster::start();
    // Shorter than an election, so that the producer gives up rather than fails over.
    let hasty = Client::builder(cluster.servers()).timeout(Duration::from_millis(150));
    let hasty = hasty.connect_lazily().unwrap();
    let producer = loop {
        if let Ok(producer) = hasty.producer("q").open().await {
            break producer;
        }
    };
    let mut outcomes = Vec::new();
    let mut send_until_confirmed = async || {
        for _ in 0..PATIENCE.as_millis() / 150 {
            outcomes.push(producer.send(outcomes.len().to_string()).await.unwrap().await);
            if outcomes.last().unwrap().is_ok() {
                return;
            }
        }
        panic!("nothing was confirmed: {:?}", outcomes.last());
    };
    send_until_confirmed().await;
    let leader = cluster.leader();
    leader.pause();
    send_until_confirmed().await;
    leader.resume();
    cluster.wait_until_healthy();
    send_until_confirmed().await;

    let stored = held(&connect(&cluster).await, "q").await;
    assert!(stored.is_sorted_by(|earlier, later| earlier < later), "{stored:?}");
    assert!(outcomes.iter().any(|outcome| matches!(outcome, Err(Error::OutcomeUnknown(_)))));
    for (number, outcome) in (0..).zip(&outcomes) {
        if !matches!(outcome, Err(Error::OutcomeUnknown(_))) {
            assert_eq!(stored.contains(&number), outcome.is_ok(), "{number}: {outcome:?}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn consumers_that_the_cluster_gave_up_start_again_with_what_was_not_acked() {
    let cluster = Cluster::start();
    let (client, node) = (connect(&cluster).await, cluster.follower());
    let tied = Client::builder([node.api.to_string()]).discovery(false).timeout(PATIENCE);
    let tied = tied.connect().await.unwrap();
    let mut worker = tied.consumer("q").limit(4).attach().await.unwrap();
    let mut subscriber = tied.consumer("t").start(Start::Latest).attach().await.unwrap();
    send(&client, "q", 0..3).await;
    send(&client, "t", 0..3).await;
    let (job, _event) = (next(&mut worker).await, next(&mut subscriber).await);
    assert_eq!(ack(&mut subscriber, 1).await, [1]);

    node.kill();
    for words in ["queue show q", "topic show t"] {
        wait_until("the consumer to be given up", || cluster.cli(words).json()["consumers"] == 0);
    }
    send(&client, "t", 3..4).await;
    node.start();

    assert!(job.ack().await.is_err());
    assert!(worker.flush().await.is_err());
    assert_eq!(ack(&mut worker, 3).await, [0, 1, 2]);
    subscriber.flush().await.unwrap();
    let again = next(&mut subscriber).await;
    assert_eq!((again.offset(), again.is_redelivered()), (0, true));
    assert_eq!(ack(&mut subscriber, 2).await, [2, 3]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_producer_waits_for_room_and_a_consumer_holds_no_more_than_its_prefetch() {
    let cluster = one_node();
    let client = connect(&cluster).await;
    let producer = client.producer("q").in_flight(10).in_flight_bytes(1000).open().await.unwrap();
    for (body, room) in [(vec![0; 1], 10), (vec![0; 400], 3)] {
        cluster.nodes()[0].pause();
        let queued = (0..100).filter_map(|_| producer.send(body.clone()).now_or_never()).count();
        assert_eq!(queued, room);
        cluster.nodes()[0].resume();
        producer.flush().await.unwrap();
    }

    let consumer = client.consumer("q").prefetch(4).attach().await.unwrap();
    consumer.flush().await.unwrap();
    assert_eq!(client.admin().show(Kind::Queue, "q").await.unwrap().in_flight, 4);
    consumer.close().await.unwrap();
    let mut successor = client.consumer("q").attach().await.unwrap();
    assert_eq!(next(&mut successor).await.delivery_count(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refusal_or_a_duplicate_affects_only_its_own_message() {
    let cluster = one_node();
    cluster.cli("topic create t --max-message-size 10").ok();
    let producer = connect(&cluster).await.producer("t").open().await.unwrap();
    let once = Message::new("once").with_duplicate_id("id");
    let mut confirmations = Vec::new();
    for message in [once.clone(), "far too large".into(), once, "last".into()] {
        confirmations.push(producer.send(message).await.unwrap());
    }
    let outcomes = futures::future::join_all(confirmations).await;
    let [Ok(first), Err(refusal @ Error::Refused(_)), Ok(repeat), Ok(last)] = &outcomes[..] else {
        panic!("{outcomes:?}");
    };
    assert_eq!((repeat.duplicate, repeat.id), (true, first.id));
    assert_eq!((first.offset, last.offset), (Some(0), Some(1)));
    assert_eq!(producer.close().await.as_ref(), Err(refusal));
}
