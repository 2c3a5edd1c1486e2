//! The workloads. They are the same for every broker: one send and one ack for each message.

use std::{
    collections::VecDeque,
    sync::LazyLock,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use bytes::{Bytes, BytesMut};
use tokio::{sync::Semaphore, task::coop::consume_budget, time::sleep_until, try_join};

use crate::broker::{Receiver, Sender};

pub const KIB: usize = 1024;
pub const SMALL: usize = 100;
/// Unconfirmed sends, and unacked deliveries.
pub const WINDOW: usize = 1000;
/// How many windows a sender may be ahead of its receiver, so that a flow is a steady state.
const LEAD_WINDOWS: usize = 10;
/// A timed run ends early at this much payload, which keeps three replicas within the disk budget.
const RUN_BYTES: u64 = 3 << 30;

/// Far larger than any compressor's window.
static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut noise = vec![0; 64 << 20];
    fastrand::fill(&mut noise);
    noise
});

/// Random bodies that cost nothing to make.
pub struct Bodies {
    noise: &'static [u8],
    size: usize,
    offset: usize,
}

impl Bodies {
    pub fn new(size: usize) -> Self {
        Self { noise: &NOISE, size, offset: fastrand::usize(..NOISE.len()) }
    }

    pub fn take(&mut self) -> Bytes {
        self.offset = (self.offset + self.size) % (self.noise.len() - self.size);
        Bytes::from_static(&self.noise[self.offset..][..self.size])
    }
}

/// Enough about a set of messages to tell that another is the same.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Tally {
    pub messages: u64,
    pub bytes: u64,
    checksum: u64,
}

impl Tally {
    pub fn add(&mut self, body: &[u8]) {
        self.messages += 1;
        self.bytes += body.len() as u64;
        self.checksum = self.checksum.wrapping_add(head(body));
    }

    pub fn rate(&self, since: Instant) -> f64 {
        self.messages as f64 / since.elapsed().as_secs_f64()
    }
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.messages += other.messages;
        self.bytes += other.bytes;
        self.checksum = self.checksum.wrapping_add(other.checksum);
    }
}

fn head(body: &[u8]) -> u64 {
    body.first_chunk().map_or(0, |&head| u64::from_le_bytes(head))
}

/// What a sender sends, and when.
pub trait Source {
    async fn next(&mut self) -> Option<Bytes>;
}

/// Random bodies as fast as they are taken, up to a number or a time.
pub struct Saturate {
    bodies: Bodies,
    pub left: u64,
    deadline: Option<Instant>,
}

impl Saturate {
    pub fn count(size: usize, messages: u64) -> Self {
        Self { bodies: Bodies::new(size), left: messages, deadline: None }
    }

    pub fn lasting(size: usize, time: Duration) -> Self {
        let source = Self::count(size, RUN_BYTES / size as u64);
        Self { deadline: Some(Instant::now() + time), ..source }
    }
}

impl Source for Saturate {
    async fn next(&mut self) -> Option<Bytes> {
        self.left = self.left.checked_sub(1)?;
        self.deadline.is_none_or(|deadline| Instant::now() < deadline).then(|| self.bodies.take())
    }
}

/// Bodies at a fixed rate, each stamped with the time at which it was due. So a broker that holds
/// the sender up is charged for the wait.
struct Paced {
    bodies: Bodies,
    began: Instant,
    interval: Duration,
    due: Duration,
    woke: Duration,
    end: Duration,
}

impl Source for Paced {
    async fn next(&mut self) -> Option<Bytes> {
        self.due += self.interval;
        if self.due > self.end {
            return None;
        }
        if self.due > self.began.elapsed() {
            sleep_until((self.began + self.due).into()).await;
            // The timer is a millisecond or two late, which is no fault of the broker's.
            self.woke = self.began.elapsed();
        }
        let mut body = BytesMut::from(&self.bodies.take()[..]);
        body[..8].copy_from_slice(&(self.due.max(self.woke).as_nanos() as u64).to_le_bytes());
        Some(body.freeze())
    }
}

/// Holds a source back until there are permits.
struct Tethered<'a, S>(S, &'a Semaphore);

impl<S: Source> Source for Tethered<'_, S> {
    async fn next(&mut self) -> Option<Bytes> {
        self.1.acquire().await.ok()?.forget();
        self.0.next().await
    }
}

/// Sends all that the source has with at most `window` unconfirmed, and waits for every confirm.
pub async fn send(sender: &impl Sender, mut source: impl Source, window: usize) -> Result<Tally> {
    let (mut unconfirmed, mut sent) = (VecDeque::with_capacity(window), Tally::default());
    while let Some(body) = source.next().await {
        sent.add(&body);
        unconfirmed.push_back(sender.send(body).await?);
        if unconfirmed.len() == window
            && let Some(oldest) = unconfirmed.pop_front()
        {
            oldest.await?;
        }
        // A client's own tasks may share this thread.
        consume_budget().await;
    }
    for confirm in unconfirmed {
        confirm.await?;
    }
    Ok(sent)
}

/// Receives and acks the messages of a tally.
pub async fn drain(receiver: &mut impl Receiver, sent: Tally) -> Result<()> {
    let mut received = Tally::default();
    while received.messages < sent.messages {
        receiver.take(|body| received.add(body)).await?;
        consume_budget().await;
    }
    ensure!(received == sent, "sent {sent:?}, but received {received:?}");
    Ok(())
}

/// Sends and receives at once, until all that was sent has been received and acked.
pub async fn flow(
    sender: &impl Sender,
    receiver: &mut impl Receiver,
    source: impl Source,
    window: usize,
    mut observe: impl FnMut(&[u8]),
) -> Result<Tally> {
    const END: &[u8] = b"end";
    let lead = Semaphore::new(LEAD_WINDOWS * window);
    let sending = async {
        let sent = send(sender, Tethered(source, &lead), window).await?;
        sender.send(Bytes::from_static(END)).await?.await?;
        anyhow::Ok(sent)
    };
    let receiving = async {
        let (mut received, mut ended) = (Tally::default(), false);
        while !ended {
            let look = |body: &[u8]| {
                ended = body == END;
                if !ended {
                    received.add(body);
                    observe(body);
                }
            };
            receiver.take(look).await?;
            lead.add_permits(1);
            consume_budget().await;
        }
        anyhow::Ok(received)
    };
    let (sent, received) = try_join!(sending, receiving)?;
    ensure!(received == sent, "sent {sent:?}, but received {received:?}");
    Ok(sent)
}

/// A flow of 1 KiB at a fixed rate. Gives each message's milliseconds from send to receipt.
pub async fn paced(
    sender: &impl Sender,
    receiver: &mut impl Receiver,
    rate: f64,
    time: Duration,
) -> Result<Vec<f64>> {
    let (bodies, interval) = (Bodies::new(KIB), Duration::try_from_secs_f64(1.0 / rate)?);
    let (began, zero) = (Instant::now(), Duration::ZERO);
    let source = Paced { bodies, began, interval, due: zero, woke: zero, end: time.max(interval) };
    let mut times = Vec::new();
    let observe = |body: &[u8]| {
        times.push(milliseconds(began.elapsed().saturating_sub(Duration::from_nanos(head(body)))));
    };
    flow(sender, receiver, source, WINDOW, observe).await?;
    Ok(times)
}

/// Sends 1 KiB at a time, at least once. Gives each confirm's milliseconds.
pub async fn one_by_one(sender: &impl Sender, time: Duration) -> Result<Vec<f64>> {
    let (mut bodies, mut times) = (Bodies::new(KIB), Vec::new());
    let deadline = Instant::now() + time;
    while times.is_empty() || Instant::now() < deadline {
        let began = Instant::now();
        sender.send(bodies.take()).await?.await?;
        times.push(milliseconds(began.elapsed()));
    }
    Ok(times)
}

pub fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}
