//! `send`: keeps many messages in flight, in order, and accounts for every one.

mod input;
mod lines;
mod long_line;
mod tally;

use std::{ffi::OsString, future::pending, path::PathBuf};

use futures::future::{Either, ready};
use holdfast_client::{Kind, Producer, Transaction, proto::Header};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use self::{
    input::{Input, Item, at_line, interrupted},
    tally::{Pending, Tally},
};
use super::{
    fault::Fault,
    interrupt,
    message_flags::{MessageFlags, parse_reply_to},
    output::note,
    session::Session,
};

const IN_FLIGHT: usize = 20_000;

#[derive(clap::Args)]
pub struct Options {
    /// The queue or topic
    #[arg(value_name = "DEST")]
    destination: String,
    /// The message. Without it, each line of stdin is one
    #[arg(group = "input")]
    body: Option<OsString>,
    /// Send this whole file, of any size, as one message
    #[arg(long, group = "input")]
    file: Option<PathBuf>,
    /// Read each line of stdin as a message object, such as `receive --json` prints
    #[arg(long, group = "input")]
    jsonl: bool,
    /// Send a message with no body, which deletes its key from a compacted topic
    #[arg(long, group = "input", requires = "key")]
    tombstone: bool,
    /// The destination is a topic, to be created if need be
    #[arg(long)]
    topic: bool,
    /// Store every message or none
    #[arg(long)]
    transaction: bool,
    /// Ask for replies to go to this destination
    #[arg(long, value_name = "DEST", value_parser = parse_reply_to)]
    reply_to: Option<Header>,
    #[command(flatten)]
    flags: MessageFlags,
}

pub async fn run(session: &Session, options: Options) -> Result<(), Fault> {
    let (destination, whole) = (options.destination.clone(), options.transaction);
    let kind = if options.topic { Kind::Topic } else { Kind::Unspecified };
    let (mut input, client) = (Input::open(options)?, session.client()?);
    if whole {
        let tally = transact(client.transaction(), (&destination, kind), &mut input).await?;
        return tally.report(session, &destination, Ok(()));
    }
    let producer = client.producer(&destination).kind(kind).in_flight(IN_FLIGHT).open().await?;
    let stop = interrupt::watch()?.child_token();
    let (pending, outcomes) = mpsc::channel(IN_FLIGHT);
    // The tally goes first, so that nothing more is queued once a failure is known.
    let work = async {
        tokio::join!(biased; Tally::keep(outcomes, &stop), feed(&producer, &mut input, pending, &stop))
    };
    let (tally, fed) = tokio::select! {
        done = work => done,
        never = tell_of_blocking(&producer, &destination) => never,
    };
    // The tally has seen every failure that this could repeat.
    let _ = producer.close().await;
    tally.report(session, &destination, fed)
}

async fn tell_of_blocking<T>(producer: &Producer, destination: &str) -> T {
    producer.blocked().await;
    note(format!("Blocked: {destination} is full, so sends wait until it has room."));
    pending().await
}

async fn feed(
    producer: &Producer,
    input: &mut Input,
    pending: mpsc::Sender<Pending>,
    stop: &CancellationToken,
) -> Result<(), Fault> {
    loop {
        let queued = stop.run_until_cancelled(queue(producer, input, &pending)).await;
        let Some(Item { line, message, .. }) = queued.ok_or_else(interrupted)?? else {
            return Ok(());
        };
        // A stop makes the body fail rather than cancelling this, so its outcome is always counted.
        let outcome = producer.send_stream(message, input.body(stop)).await;
        let failed = outcome.is_err();
        if pending.send((line, Either::Right(ready(outcome)))).await.is_err() || failed {
            return Ok(());
        }
    }
}

/// Queues messages up to the end of the input, or gives the first that has to be streamed.
async fn queue(
    producer: &Producer,
    input: &mut Input,
    pending: &mpsc::Sender<Pending>,
) -> Result<Option<Item>, Fault> {
    loop {
        let (line, message) = match input.next().await? {
            Some(Item { line, message, streamed: false }) => (line, message),
            other => return Ok(other),
        };
        // Reserved first, so that no interruption can leave a message sent but not counted.
        let place = pending.reserve().await.map_err(|_| Fault::failed("the tally has ended"))?;
        let confirmation =
            producer.send(message).await.map_err(|error| at_line(error.into(), line))?;
        place.send((line, Either::Left(confirmation)));
    }
}

async fn transact(
    mut transaction: Transaction,
    target: (&String, Kind),
    input: &mut Input,
) -> Result<Tally, Fault> {
    let (stop, mut messages) = (interrupt::watch()?, 0);
    // A refusal may be of any line that was buffered, so it names none.
    let add_all = async {
        while let Some(Item { message, streamed, .. }) = input.next().await? {
            match streamed {
                true => transaction.send_stream(target, message, input.body(&stop)).await?,
                false => transaction.send(target, message).await?,
            }
            messages += 1;
        }
        Ok(())
    };
    let outcome =
        match stop.run_until_cancelled(add_all).await.unwrap_or_else(|| Err(interrupted())) {
            Ok(()) => transaction.commit().await.map_err(Fault::from),
            Err(fault) => {
                // If this fails, the cluster rolls back by itself.
                let _ = transaction.rollback().await;
                Err(fault)
            }
        };
    Ok(Tally::of_commit(outcome, messages))
}
