//! `receive`: prints messages, and settles each only after stdout has taken it.

use std::time::{Duration, Instant, UNIX_EPOCH};

use holdfast_client::{
    Client, Consumer, Delivery, Error, Failure, Kind, Start, Subscription, limits, names, units,
};
use tokio_util::sync::CancellationToken;

use super::{
    fault::Fault,
    interrupt,
    output::{count, note},
    printer::{Printer, source},
    session::{Session, positive_duration},
};

/// The most that is gathered for one write, and so the most that a failed write leaves in doubt.
const WRITE_BYTES: usize = 32 << 10;
/// With `--settle none` nothing frees the prefetch, so it has to hold all that is wanted.
const UNSETTLED_BYTES: u64 = 1 << 30;
/// A round trip that takes longer than this suggests that the silence before it was an outage.
const PROMPT_ROUND_TRIP: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Options {
    /// The queue or topic, or a pattern of topics, such as 'prices.#'
    #[arg(value_name = "DEST")]
    destination: String,
    /// Stop after this many messages
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    /// Stop after this long with nothing to receive
    #[arg(long, value_name = "DURATION", value_parser = positive_duration)]
    idle: Option<Duration>,
    /// The most messages to hold unsettled [default: 1000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(limits::PREFETCH)))]
    prefetch: Option<u32>,
    /// Only the messages that match this selector; a queue keeps the others
    #[arg(long = "where", value_name = "SELECTOR")]
    selector: Option<String>,
    /// What to do with a message once it is printed; reject moves it to the dead-letter queue
    #[arg(long, value_enum, default_value_t = Settle::Ack)]
    settle: Settle,
    /// The destination is a topic, to be created if need be
    #[arg(long, help_heading = "Topics")]
    topic: bool,
    /// Where a new subscription starts [default: latest]
    #[arg(long, value_name = "earliest|latest|OFFSET|TIME", value_parser = parse_start, help_heading = "Topics")]
    from: Option<Start>,
    /// Read through this durable subscription, which keeps its place between runs
    #[arg(long, value_name = "NAME", help_heading = "Topics")]
    subscription: Option<String>,
    /// Let several receivers compete for the subscription's messages
    #[arg(long, requires = "subscription", help_heading = "Topics")]
    shared: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Settle {
    Ack,
    Nack,
    Reject,
    None,
}

impl Settle {
    fn apply(self, delivery: Delivery) {
        match self {
            Self::Ack => drop(delivery.ack()),
            Self::Nack => drop(delivery.nack()),
            Self::Reject => drop(delivery.reject()),
            Self::None => {}
        }
    }
}

fn parse_start(text: &str) -> Result<Start, Failure> {
    let time = || {
        let millis = units::parse_time(text, jiff::Timestamp::now())?.as_millisecond();
        Ok(Start::Time(UNIX_EPOCH + Duration::from_millis(millis.try_into().unwrap_or(0))))
    };
    match (text.trim().to_lowercase().as_str(), text.trim().parse()) {
        ("earliest", _) => Ok(Start::Earliest),
        ("latest", _) => Ok(Start::Latest),
        // No topic gets as far as an offset that reads as a compact time, such as 20260301140000.
        (digits, Ok(offset)) if digits.len() == 14 => time().or(Ok(Start::Offset(offset))),
        (_, Ok(offset)) => Ok(Start::Offset(offset)),
        _ => time().map_err(|failure: Failure| Failure {
            message: format!("give earliest, latest, an offset or a time; {failure}"),
            ..failure
        }),
    }
}

pub async fn run(session: &Session, options: Options) -> Result<(), Fault> {
    let client = session.client()?;
    let mut consumer = attach(&client, &options).await?;
    let printer = Printer::new(client, session.json);
    let received = receive(&mut consumer, &options, printer, &interrupt::watch()?).await;
    consumer.close().await.map_err(|error| {
        Fault::from(error)
            .at("some printed messages are not confirmed as settled, and may come again")
    })?;
    received
}

async fn attach(client: &Client, options: &Options) -> Result<Consumer, Fault> {
    let mut builder =
        client.consumer(&options.destination).prefetch(options.prefetch()).stream_large_bodies();
    if options.settle == Settle::None {
        builder = builder.prefetch_bytes(UNSETTLED_BYTES);
    }
    if options.topic {
        builder = builder.kind(Kind::Topic);
    }
    if let Some(selector) = &options.selector {
        builder = builder.selector(selector);
    }
    if let Some(count) = options.count {
        builder = builder.limit(count);
    }
    if let Some(start) = &options.from {
        builder = builder.start(start.clone());
    }
    if let Some(subscription) = options.subscription.as_ref().map(Subscription::durable) {
        builder =
            builder.subscription(if options.shared { subscription.shared() } else { subscription });
    }
    Ok(builder.attach().await?)
}

impl Options {
    fn prefetch(&self) -> u32 {
        let default =
            if self.settle == Settle::None { limits::PREFETCH } else { limits::DEFAULT_PREFETCH };
        self.prefetch.unwrap_or(default)
    }
}

/// An interruption takes effect between messages, so that none is left half printed.
async fn receive(
    consumer: &mut Consumer,
    options: &Options,
    mut printer: Printer,
    interrupted: &CancellationToken,
) -> Result<(), Fault> {
    let (mut deliveries, mut printed) = (Vec::new(), 0);
    let wildcard = names::has_wildcard(&options.destination);
    loop {
        let next = interrupted.run_until_cancelled(next_unless_idle(consumer, options.idle)).await;
        let Some(mut next) = next.filter(|next| !matches!(next, Ok(None))) else { return Ok(()) };
        let mut large = None;
        while let Ok(Some(delivery)) = next {
            let destination =
                source(&delivery).filter(|_| wildcard).unwrap_or(&options.destination);
            if delivery.is_streamed() {
                large = Some((destination.to_owned(), delivery));
                next = Ok(None);
                break;
            }
            printer.add(destination, &delivery);
            deliveries.push(delivery);
            next = if printer.buffered() < WRITE_BYTES { consumer.try_receive() } else { Ok(None) };
        }
        printer.flush()?;
        printed += deliveries.len() as u64;
        deliveries.drain(..).for_each(|delivery| options.settle.apply(delivery));
        if let Some((destination, delivery)) = large {
            let whole = printer.print(&destination, &delivery).await?;
            printed += u64::from(whole);
            if whole { options.settle } else { Settle::Nack }.apply(delivery);
        }
        if options.settle == Settle::None
            && printed == u64::from(options.prefetch())
            && options.count != Some(printed)
        {
            note(format!(
                "The prefetch is full with {}, so no more will come.",
                count(printed, "unsettled message")
            ));
        }
        match next {
            Err(missed @ Error::Missed { .. }) => note(format!("warning: {missed}")),
            Err(error) => return Err(error.into()),
            Ok(_) => {}
        }
    }
}

async fn next_unless_idle(
    consumer: &mut Consumer,
    idle: Option<Duration>,
) -> Result<Option<Delivery>, Error> {
    let Some(idle) = idle else { return consumer.receive().await };
    // Bounded, because on a slow link no round trip is prompt.
    for _ in 0..3 {
        if let Ok(next) = tokio::time::timeout(idle, consumer.receive()).await {
            return next;
        }
        // Silence proves an empty destination only if the cluster is there to be heard.
        let asked = Instant::now();
        match consumer.flush().await {
            Ok(()) if asked.elapsed() < PROMPT_ROUND_TRIP => break,
            Ok(()) => {}
            // Whatever was not settled after all is delivered again before it is quiet.
            Err(error) => match consumer.try_receive() {
                Ok(None) => note(format!("warning: some messages may be printed twice: {error}")),
                next @ (Ok(Some(_)) | Err(Error::Missed { .. })) => return next,
                Err(_) => return Err(error),
            },
        }
    }
    consumer.try_receive()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digits_are_an_offset_unless_they_spell_a_time() {
        assert_eq!(parse_start("20260301"), Ok(Start::Offset(20_260_301)));
        assert_eq!(parse_start("20260301140000"), parse_start("2026-03-01 14:00"));
        assert!(matches!(parse_start("2h"), Ok(Start::Time(_))));
        assert!(parse_start("first").unwrap_err().message.contains("earliest"));
    }
}
