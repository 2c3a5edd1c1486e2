//! Turns each order into an invoice and a shipment. The ack and both sends take effect together,
//! so no failure leaves an order half handled, or handles it twice.
//!
//! Start a cluster with `holdfast dev`, then: `cargo run -p holdfast-client --example transaction`

use holdfast_client::{Client, Error};

#[tokio::main]
async fn main() -> Result<(), Error> {
    let servers = std::env::var("HOLDFAST_SERVERS").unwrap_or("127.0.0.1:7400".into());
    let client = Client::connect([servers]).await?;

    let mut basket = client.transaction();
    for order in ["two apples", "a pear"] {
        basket.send("orders", order).await?;
    }
    basket.commit().await?;

    let mut orders = client.consumer("orders").limit(2).attach().await?;
    while let Some(order) = orders.receive().await? {
        let goods = String::from_utf8_lossy(order.body()).into_owned();
        let mut transaction = client.transaction();
        transaction.ack(order).await?;
        transaction.send("invoices", format!("pay for {goods}")).await?;
        transaction.send("shipments", format!("ship {goods}")).await?;
        let receipts = transaction.commit().await?;
        println!("{goods}: invoice {}, shipment {}", receipts[0].id, receipts[1].id);
    }
    orders.close().await
}
