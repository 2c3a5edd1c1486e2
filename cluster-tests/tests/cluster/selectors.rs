//! Live consumers with selectors.

use holdfast_client::{Client, Message};
use holdfast_cluster_tests::harness::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_selective_consumer_gets_its_matches_in_order_through_a_failover() {
    let cluster = Cluster::start();
    cluster.cli("topic create t").ok();
    let client = Client::connect(cluster.servers()).await.unwrap();
    for destination in ["q", "t"] {
        let producer = client.producer(destination).open().await.unwrap();
        for number in 0..300_i64 {
            let message = Message::new(number.to_string()).with_header("rest", number % 3);
            producer.send(message).await.unwrap();
        }
        producer.close().await.unwrap();
    }
    let every_third =
        |from: usize| (from..300).step_by(3).map(|it| format!("{it}\n")).collect::<String>();

    let consumer = client.consumer("q").selector("rest = 1").prefetch(7).limit(100);
    let (mut consumer, mut received) = (consumer.attach().await.unwrap(), String::new());
    let leader = cluster.leader();
    while let Some(delivery) = consumer.receive().await.unwrap() {
        received += &format!("{}\n", str::from_utf8(delivery.body()).unwrap());
        if delivery.body() == b"151" {
            leader.kill();
        }
        delivery.ack();
    }
    consumer.close().await.unwrap();
    assert_eq!(received, every_third(1));

    assert_eq!(cluster.cli("receive q --count 100 --where rest=0").ok(), every_third(0));
    assert_eq!(cluster.cli("receive q --count 100").ok(), every_third(2));
    assert_eq!(
        cluster.cli("receive t --from earliest --count 100 --where rest=2").ok(),
        every_third(2)
    );
    assert!(cluster.cli("receive q --where rest=").fails(1).contains("column 6"));
    leader.start();
    cluster.verify();
}
