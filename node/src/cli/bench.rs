//! `bench`: drives one queue as an application would, with a send and an ack for each message,
//! and checks afterwards that the counts add up.

use std::time::{Duration, Instant};

use bytes::Bytes;
use clap::ValueEnum;
use hdrhistogram::Histogram;
use holdfast_client::{
    Client, Code, Confirmation, Consumer, Failure, Kind, Producer, SettingsChange, limits, units,
};
use serde_json::json;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::{
    fault::Fault,
    interrupt,
    output::{count, note, number, table},
    session::{Session, positive_duration},
};

/// Bodies are cut from this many random bytes, too many for any compression to see repeats.
const POOL_BYTES: usize = 16 << 20;
/// How far the producer may run ahead of the consumer.
const LEAD_MESSAGES: usize = 1 << 20;

#[derive(clap::Args, Clone)]
pub struct Options {
    workload: Workload,
    /// The queue to use and leave behind [default: a new one, deleted afterwards]
    #[arg(long, value_name = "NAME")]
    queue: Option<String>,
    /// The size of each message
    #[arg(long, default_value = "1KiB", value_parser = parse_size)]
    size: usize,
    /// The most unconfirmed sends, and the consumer's prefetch [default: 1000, or 1 for latency]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(limits::PREFETCH)))]
    in_flight: Option<u32>,
    /// How long to send for
    #[arg(long, default_value = "8s", value_parser = positive_duration)]
    duration: Duration,
    /// Send this many messages instead
    #[arg(long, value_name = "N", conflicts_with = "duration", value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Workload {
    /// Confirmed sends; latency is from send to confirmation
    Publish,
    /// Sent, delivered and acked; latency is from send to receipt
    EndToEnd,
    /// Confirmed sends, one at a time
    Latency,
}

fn parse_size(text: &str) -> Result<usize, Failure> {
    let limit = limits::MESSAGE_BYTES as u64;
    match units::parse_size(text)? {
        size if size <= limit => Ok(size as usize),
        _ => Err(Failure::new(
            Code::Invalid,
            format!("a message is at most {}", units::format_size(limit)),
        )),
    }
}

impl Options {
    fn in_flight(&self) -> u32 {
        self.in_flight.unwrap_or(if self.workload == Workload::Latency { 1 } else { 1000 })
    }
}

/// In microseconds, one for each message.
type Latencies = Histogram<u64>;

pub async fn run(session: &Session, options: Options) -> Result<(), Fault> {
    let client = session.client()?;
    let queue = options.queue.clone().unwrap_or_else(|| format!("bench-{:08x}", fastrand::u32(..)));
    let before = prepare(session, &client, &queue, options.workload).await?;
    note(format!("Measuring on queue {queue}..."));
    // On the worker that the connection runs on, so that the whole client is one thread.
    let task = tokio::spawn(measure(
        client.clone(),
        queue.clone(),
        options.clone(),
        session.timeout,
        interrupt::watch()?,
    ));
    let (latencies, elapsed) = task.await.map_err(|cause| Fault::failed(cause.to_string()))??;

    let after = client.admin().show(Kind::Queue, &queue).await?;
    let (messages, accepted) = (latencies.len(), after.accepted.saturating_sub(before.accepted));
    let kept = if options.workload == Workload::EndToEnd { 0 } else { before.messages + messages };
    // Other clients may be using a queue that the user named.
    let adds_up = match options.queue {
        Some(_) => accepted >= messages,
        None => accepted == messages && after.messages == kept,
    };
    if !adds_up {
        return Err(Fault::failed(format!(
            "the counts do not add up: {messages} were confirmed, and queue {queue} accepted {accepted} and holds {}",
            after.messages
        )));
    }
    if options.queue.is_none() {
        client.admin().delete(Kind::Queue, &queue).await?;
    }
    report(session, &options, &latencies, elapsed)
}

async fn prepare(
    session: &Session,
    client: &Client,
    queue: &str,
    workload: Workload,
) -> Result<holdfast_client::proto::Destination, Fault> {
    let admin = client.admin();
    let found = match admin.show(Kind::Queue, queue).await {
        Err(error) if error.code() == Some(Code::NotFound) => {
            admin.create(Kind::Queue, queue, SettingsChange::new()).await?
        }
        found => found?,
    };
    if workload == Workload::EndToEnd && found.messages > 0 {
        session.confirm(&format!(
            "first empty queue {queue}, which holds {}",
            count(found.messages, "message")
        ))?;
        admin.purge(Kind::Queue, queue).await?;
    }
    Ok(found)
}

async fn measure(
    client: Client,
    queue: String,
    options: Options,
    timeout: Duration,
    interrupted: CancellationToken,
) -> Result<(Latencies, Duration), Fault> {
    let in_flight = options.in_flight();
    let producer = client
        .producer(&queue)
        .in_flight(in_flight as usize)
        .in_flight_bytes(64 << 20)
        .open()
        .await?;
    let consumer = match options.workload {
        Workload::EndToEnd => Some(client.consumer(&queue).prefetch(in_flight).attach().await?),
        _ => None,
    };
    let mut pool = vec![0; POOL_BYTES + options.size];
    fastrand::fill(&mut pool);
    let (expect, expected) = mpsc::channel(LEAD_MESSAGES);
    let started = Instant::now();
    let publisher =
        Publisher { producer: &producer, options: &options, pool: pool.into(), interrupted };
    let latencies = match consumer {
        Some(consumer) => {
            tokio::try_join!(publisher.run(Some(expect)), consume(consumer, expected, timeout))?.1
        }
        None => publisher.run(None).await?,
    };
    let elapsed = started.elapsed();
    producer.close().await?;
    Ok((latencies, elapsed))
}

struct Publisher<'a> {
    producer: &'a Producer,
    options: &'a Options,
    pool: Bytes,
    interrupted: CancellationToken,
}

impl Publisher<'_> {
    /// Tells `expect` of each body, and when it was sent.
    async fn run(self, expect: Option<mpsc::Sender<(Instant, Bytes)>>) -> Result<Latencies, Fault> {
        let Options { size, duration, count, .. } = *self.options;
        let mut pending = std::collections::VecDeque::<(Instant, Confirmation)>::new();
        let (mut latencies, started, mut sent) = (latencies(), Instant::now(), 0);
        loop {
            let now = Instant::now();
            let done = count.map_or(now - started >= duration, |count| sent == count)
                || self.interrupted.is_cancelled();
            if !done && pending.len() < self.options.in_flight() as usize {
                let start = fastrand::usize(..POOL_BYTES);
                let body = self.pool.slice(start..start + size);
                if let Some(expect) = &expect {
                    // It fails only if the consumer has, which says why itself.
                    let _ = expect.send((now, body.clone())).await;
                }
                pending.push_back((now, self.producer.send(body).await?));
                sent += 1;
            } else if let Some((sent_at, confirmation)) = pending.pop_front() {
                confirmation.await?;
                record(&mut latencies, sent_at);
            } else {
                return Ok(latencies);
            }
        }
    }
}

async fn consume(
    mut consumer: Consumer,
    mut expected: mpsc::Receiver<(Instant, Bytes)>,
    timeout: Duration,
) -> Result<Latencies, Fault> {
    let (mut latencies, mut newest) = (latencies(), None);
    while let Some((sent_at, body)) = expected.recv().await {
        let place = latencies.len() + 1;
        let delivery = loop {
            let next =
                tokio::time::timeout(timeout, consumer.receive()).await.unwrap_or(Ok(None))?;
            let delivery =
                next.ok_or_else(|| Fault::failed(format!("message {place} never arrived")))?;
            let id = Some((delivery.id().index, delivery.id().position));
            if id > newest {
                newest = id;
                break delivery;
            }
            delivery.ack();
        };
        record(&mut latencies, sent_at);
        if delivery.body() != body {
            return Err(Fault::failed(format!(
                "message {place} is not the one sent; is the queue in other use?"
            )));
        }
        delivery.ack();
    }
    consumer.close().await?;
    Ok(latencies)
}

fn latencies() -> Latencies {
    const HOUR_MICROSECONDS: u64 = 3_600_000_000;
    Histogram::new_with_max(HOUR_MICROSECONDS, 3).expect("the bounds are valid")
}

fn record(latencies: &mut Latencies, since: Instant) {
    latencies.saturating_record(since.elapsed().as_micros() as u64);
}

fn report(
    session: &Session,
    options: &Options,
    latencies: &Latencies,
    elapsed: Duration,
) -> Result<(), Fault> {
    let (messages, seconds) = (latencies.len(), elapsed.as_secs_f64());
    let rate = messages as f64 / seconds;
    let [p50, p99, max] =
        [0.5, 0.99, 1.0].map(|quantile| latencies.value_at_quantile(quantile) as f64 / 1000.0);
    let workload = options.workload.to_possible_value().unwrap_or_default();
    let json = json!({
        "workload": workload.get_name(),
        "messages": messages,
        "size": options.size,
        "in_flight": options.in_flight(),
        "seconds": seconds,
        "messages_per_second": rate,
        "p50_ms": p50,
        "p99_ms": p99,
        "max_ms": max,
    });
    let size = units::format_size(options.size as u64);
    let bandwidth = units::approximate_size((rate * options.size as f64) as u64);
    let rows = [
        (
            "Workload",
            format!(
                "{}, {size} each, {} in flight",
                workload.get_name(),
                number(options.in_flight())
            ),
        ),
        ("Messages", format!("{} in {seconds:.2} s, all accounted for", number(messages))),
        ("Rate", format!("{} messages/s, {bandwidth}/s", number(rate.round() as u64))),
        ("Latency", format!("p50 {p50:.2} ms, p99 {p99:.2} ms, max {max:.2} ms")),
    ];
    session.result(json, table(["", ""], rows.map(|(label, value)| [label.into(), value])))
}
