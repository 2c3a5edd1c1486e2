//! Publishes to a topic that has journaling on, and reads the journal through a durable
//! subscription. Each run carries on where the last one stopped.
//!
//! Start a cluster with `holdfast dev`, then: `cargo run -p holdfast-client --example journaled_topic`

use holdfast_client::{Client, Error, Kind, Message, SettingsChange, Start, Subscription};

#[tokio::main]
async fn main() -> Result<(), Error> {
    let servers = std::env::var("HOLDFAST_SERVERS").unwrap_or("127.0.0.1:7400".into());
    let client = Client::connect([servers]).await?;
    let settings = SettingsChange::new().set("journaling", "on").set("retention", "1h");
    client.admin().set_policy("prices.*", settings).await?;

    let producer = client.producer("prices.fruit").kind(Kind::Topic).open().await?;
    for (fruit, price) in [("apple", "0.40"), ("pear", "0.55"), ("apple", "0.45")] {
        let confirmation = producer.send(Message::new(price).with_key(fruit)).await?;
        println!("{fruit} stored as {}", confirmation.await?.id);
    }
    producer.close().await?;

    let mut auditor = client
        .consumer("JOURNAL_prices.fruit")
        .subscription(Subscription::durable("audit"))
        .start(Start::Earliest)
        .limit(3)
        .attach()
        .await?;
    while let Some(delivery) = auditor.receive().await? {
        println!("audited {}: {}", delivery.id(), String::from_utf8_lossy(delivery.body()));
        delivery.ack();
    }
    auditor.close().await
}
