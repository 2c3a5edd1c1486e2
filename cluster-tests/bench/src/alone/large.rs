//! Memory and small messages' latency while a 1 GiB message is sent, journaled, received and replayed.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll},
};

use anyhow::{Context as _, Result, ensure};
use holdfast_client::{
    Client, Kind, SettingsChange,
    proto::{Filter, ReplayRequest},
};
use tokio::io::{AsyncRead, AsyncReadExt, ReadBuf};

use super::start;
use crate::{
    broker::Broker,
    load,
    metrics::{CLIENT_MEMORY, CONFIRM_P50, CONFIRM_P99, LARGE, MEMORY},
    results::quantile,
    session::Session,
    usage::peak_memory,
};

const QUEUE: &str = "scans";
const BYTES: u64 = 1 << 30;
/// Small sends are timed in spells of this part of a run, until the large message is done with.
const SPELLS: u32 = 8;

/// Bytes that follow from their number alone, however they are cut up.
#[derive(Default)]
struct Pattern(u64);

impl Pattern {
    fn next(&mut self) -> u8 {
        self.0 += 1;
        (self.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8
    }
}

impl AsyncRead for Pattern {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let count = buffer.remaining();
        buffer.initialize_unfilled().fill_with(|| self.next());
        buffer.advance(count);
        Poll::Ready(Ok(()))
    }
}

pub async fn run(session: &Session) -> Result<()> {
    let mut cluster = start(session).await?;
    let client = cluster.connect().await?;
    client
        .admin()
        .create(Kind::Queue, QUEUE, SettingsChange::new().set("journaling", "on"))
        .await?;
    let small = cluster.sender("live", cluster.create("live").await?).await?;
    let (time, bytes) = (session.options.seconds, BYTES / session.options.shrink);

    let quiet = load::one_by_one(&small, time).await?;
    let both = async {
        let (large, mut times) = (tokio::spawn(round_trip(client, bytes)), Vec::new());
        while !large.is_finished() {
            times.extend(load::one_by_one(&small, time / SPELLS).await?);
        }
        large.await?.map(|()| times)
    };
    let (nodes, own) = (cluster.nodes().ids(), [std::process::id()]);
    let ((busy, client_memory), memory) = peak_memory(&nodes, peak_memory(&own, both)).await?;
    session.record(MEMORY, LARGE[1], memory)?;
    session.record(CLIENT_MEMORY, LARGE[1], client_memory)?;
    for (case, mut times) in LARGE.into_iter().zip([quiet, busy]) {
        session.record(CONFIRM_P50, case, quantile(&mut times, 0.5))?;
        session.record(CONFIRM_P99, case, quantile(&mut times, 0.99))?;
    }
    Ok(())
}

async fn round_trip(client: Client, bytes: u64) -> Result<()> {
    client.producer(QUEUE).open().await?.send_stream("", Pattern::default().take(bytes)).await?;
    receive(&client, QUEUE, bytes).await?;
    receive(&client, &format!("JOURNAL_{QUEUE}"), bytes).await?;
    let filter = Some(Filter { destination: QUEUE.into(), ..Filter::default() });
    client.history().replay(ReplayRequest { filter, ..ReplayRequest::default() }).await?;
    receive(&client, QUEUE, bytes).await
}

async fn receive(client: &Client, queue: &str, bytes: u64) -> Result<()> {
    let mut consumer = client.consumer(queue).stream_large_bodies().limit(1).attach().await?;
    let delivery = consumer.receive().await?.context("the consumer ended")?;
    let (mut body, mut expected) = (client.read_body(&delivery), Pattern::default());
    while let Some(chunk) = body.next().await? {
        let differences = chunk.iter().fold(0, |all, byte| all | byte ^ expected.next());
        ensure!(differences == 0, "the body in {queue} differs before byte {}", expected.0);
    }
    ensure!(expected.0 == bytes, "the body in {queue} has {} of {bytes} bytes", expected.0);
    delivery.ack();
    Ok(consumer.close().await?)
}
