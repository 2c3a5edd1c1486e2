//! Sends jobs to a queue, then receives and acks them.
//!
//! Start a cluster with `holdfast dev`, then: `cargo run -p holdfast-client --example work_queue`

use holdfast_client::{Client, Error, Message};

#[tokio::main]
async fn main() -> Result<(), Error> {
    let servers = std::env::var("HOLDFAST_SERVERS").unwrap_or("127.0.0.1:7400".into());
    let client = Client::connect([servers]).await?;

    // A send waits only for room, so these travel together. Closing waits for their confirmations.
    let producer = client.producer("jobs").open().await?;
    for number in 1..=10 {
        producer.send(Message::new(format!("job {number}")).with_header("number", number)).await?;
    }
    producer.close().await?;

    let mut consumer = client.consumer("jobs").limit(10).attach().await?;
    while let Some(delivery) = consumer.receive().await? {
        println!("{}: {}", delivery.id(), String::from_utf8_lossy(delivery.body()));
        delivery.ack();
    }
    consumer.close().await
}
