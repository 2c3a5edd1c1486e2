//! Runs a service that answers in capitals, and asks it two things at once.
//!
//! Start a cluster with `holdfast dev`, then: `cargo run -p holdfast-client --example request_reply`

use std::time::Duration;

use holdfast_client::{Client, Error};

const PATIENCE: Duration = Duration::from_secs(10);

#[tokio::main]
async fn main() -> Result<(), Error> {
    let servers = std::env::var("HOLDFAST_SERVERS").unwrap_or("127.0.0.1:7400".into());
    let client = Client::connect([servers]).await?;
    tokio::try_join!(serve(&client), ask(&client)).map(drop)
}

async fn serve(client: &Client) -> Result<(), Error> {
    let mut requests = client.consumer("capitals").limit(2).attach().await?;
    while let Some(request) = requests.receive().await? {
        client.reply(&request, request.body().to_ascii_uppercase()).await?;
        request.ack();
    }
    requests.close().await
}

async fn ask(client: &Client) -> Result<(), Error> {
    let requester = client.requester("capitals").await?;
    let (first, second) = tokio::try_join!(
        requester.request("apple", PATIENCE),
        requester.request("pear", PATIENCE)
    )?;
    for reply in [first, second] {
        println!("{}", String::from_utf8_lossy(reply.body()));
    }
    requester.close().await;
    Ok(())
}
