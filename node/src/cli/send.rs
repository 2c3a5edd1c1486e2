//! `send`: keeps many messages in flight, in order, and accounts for every one.

use std::{
    ffi::OsString,
    fs::File,
    io::Read,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use bytes::Bytes;
use holdfast_client::{
    Confirmation, Kind, Message, Producer, limits,
    proto::{self, Header},
    units::format_size,
};
use serde_json::json;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::{
    fault::{Exit, Fault},
    interrupt,
    lines::Lines,
    message_json,
    output::{count, note, number},
    session::Session,
};

const IN_FLIGHT: usize = 20_000;
/// JSON may spend six bytes on each byte of a message.
const JSON_LINE_BYTES: usize = 8 * limits::MESSAGE_BYTES;

#[derive(clap::Args)]
pub struct Options {
    /// The queue or topic
    #[arg(value_name = "DEST")]
    destination: String,
    /// The message. Without it, each line of stdin is one
    #[arg(group = "input")]
    body: Option<OsString>,
    /// Send this whole file as one message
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
    /// The key, which picks a topic's partition
    #[arg(long)]
    key: Option<String>,
    /// Add a text header, or with K:=V a JSON value, such as total:=150; may be repeated
    #[arg(long, value_name = "K=V", value_parser = parse_header)]
    header: Vec<Header>,
    /// Store the message only once within the duplicate window. Line N after the first gets ID:N
    #[arg(long, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    duplicate_id: Option<String>,
    /// Mark messages as non-persistent. They are still replicated and synced
    #[arg(long)]
    non_persistent: bool,
}

fn parse_header(text: &str) -> Result<Header, String> {
    let named = text.split_once('=').filter(|(name, _)| !matches!(*name, "" | ":"));
    let (name, value) = named.ok_or("give a name, \"=\" and a value")?;
    let Some(name) = name.strip_suffix(':') else {
        return Ok(Header { name: name.into(), value: Some(value.into()) });
    };
    let value = serde_json::from_str(value)
        .map_err(|_| "after \":=\" give JSON, such as 150 or true; for text, use \"=\"")?;
    message_json::header_from_json((name.into(), value)).map_err(|cause| cause.to_string())
}

/// A confirmation to come, and the number of its line if it is from stdin.
type Pending = (Option<u64>, Confirmation);

#[derive(Default)]
struct Tally {
    confirmed: u64,
    duplicates: u64,
    /// Messages already in flight when an earlier one failed.
    confirmed_after_failure: u64,
    in_doubt: u64,
    first_failure: Option<Fault>,
}

pub async fn run(session: &Session, options: Options) -> Result<(), Fault> {
    let only = match (&options.body, &options.file) {
        (Some(body), _) => Some(Message::from(body.as_bytes()).into()),
        (None, Some(path)) => Some(Message::new(read_file(path)?).into()),
        (None, None) => options.tombstone.then(proto::Message::default),
    };
    let kind = if options.topic { Kind::Topic } else { Kind::Unspecified };
    let producer = session
        .client()?
        .producer(&options.destination)
        .kind(kind)
        .in_flight(IN_FLIGHT)
        .open()
        .await?;

    let stop = interrupt::watch()?.child_token();
    let (pending, outcomes) = mpsc::channel(IN_FLIGHT);
    let feed = async {
        let fed = stop.run_until_cancelled(feed(&producer, &options, only, pending)).await;
        fed.unwrap_or_else(|| Err(Fault::failed("interrupted before the end of the input")))
    };
    // The tally goes first, so that nothing more is queued once a failure is known.
    let (tally, fed) = tokio::join!(biased; Tally::keep(outcomes, &stop), feed);
    // The tally has seen every failure that this could repeat.
    let _ = producer.close().await;
    tally.report(session, &options.destination, fed)
}

fn read_file(path: &Path) -> Result<Vec<u8>, Fault> {
    let (mut body, limit) = (Vec::new(), limits::MESSAGE_BYTES as u64);
    let cause = match File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut body))
    {
        Ok(bytes) if bytes as u64 <= limit => return Ok(body),
        Ok(_) => format!("it is too large for a message: the limit is {}", format_size(limit)),
        Err(cause) => cause.to_string(),
    };
    Err(Fault::failed(format!("cannot send {}: {cause}", path.display())))
}

async fn feed(
    producer: &Producer,
    options: &Options,
    only: Option<proto::Message>,
    pending: mpsc::Sender<Pending>,
) -> Result<(), Fault> {
    let send = async |line: Option<u64>, message| {
        // Reserved first, so that no interruption can leave a message sent but not counted.
        let place = pending.reserve().await.map_err(|_| Fault::failed("the tally has ended"))?;
        place.send((line, producer.send(options.complete(message, line)).await?));
        Ok::<(), Fault>(())
    };
    if let Some(message) = only {
        return send(None, message).await;
    }
    let limit = if options.jsonl { JSON_LINE_BYTES } else { limits::MESSAGE_BYTES };
    let mut lines = Lines::new(tokio::io::stdin(), limit);
    loop {
        let message = match lines.next().await {
            Ok(None) => return Ok(()),
            Ok(Some(line)) if !options.jsonl => Ok(Message::from(line).into()),
            Ok(Some(line)) if line.trim_ascii().is_empty() => continue,
            Ok(Some(line)) => message_json::from_json(line).map_err(|cause| cause.to_string()),
            Err(cause) => Err(cause.to_string()),
        };
        let sent = match message {
            Ok(message) => send(Some(lines.number), message).await,
            Err(cause) => Err(Fault::failed(cause)),
        };
        sent.map_err(|fault| at_line(fault, Some(lines.number)))?;
    }
}

fn at_line(fault: Fault, line: Option<u64>) -> Fault {
    match line {
        Some(line) => fault.at(&format!("line {line}")),
        None => fault,
    }
}

impl Options {
    /// Fills in from the flags whatever the message does not have of its own.
    fn complete(&self, mut message: proto::Message, line: Option<u64>) -> proto::Message {
        message.key = message.key.or_else(|| self.key.clone().map(Bytes::from));
        message.non_persistent |= self.non_persistent;
        let own = message.headers.len();
        for header in &self.header {
            if message.headers[..own].iter().all(|own| own.name != header.name) {
                message.headers.push(header.clone());
            }
        }
        if let Some(id) = self.duplicate_id.as_ref().filter(|_| message.duplicate_id.is_empty()) {
            message.duplicate_id = match line {
                Some(line @ 2..) => format!("{id}:{line}"),
                _ => id.clone(),
            };
        }
        message
    }
}

impl Tally {
    async fn keep(mut outcomes: mpsc::Receiver<Pending>, stop: &CancellationToken) -> Self {
        let mut tally = Self::default();
        while let Some((line, confirmation)) = outcomes.recv().await {
            match confirmation.await.map_err(Fault::from) {
                Ok(receipt) => {
                    tally.confirmed += 1;
                    tally.duplicates += u64::from(receipt.duplicate);
                    tally.confirmed_after_failure += u64::from(tally.first_failure.is_some());
                }
                Err(fault) => {
                    stop.cancel();
                    tally.in_doubt += u64::from(fault.exit == Exit::OutcomeUnknown);
                    tally.first_failure.get_or_insert_with(|| at_line(fault, line));
                }
            }
        }
        tally
    }

    fn report(
        self,
        session: &Session,
        destination: &str,
        fed: Result<(), Fault>,
    ) -> Result<(), Fault> {
        let json = json!({ "confirmed": self.confirmed, "duplicates": self.duplicates });
        let confirmed = count(self.confirmed, "message");
        let Some(mut fault) = self.first_failure.or(fed.err()) else {
            let duplicates = match self.duplicates {
                0 => String::new(),
                some => format!(" ({}, not stored again)", count(some, "duplicate")),
            };
            return session.result(json, format!("Sent {confirmed} to {destination}{duplicates}."));
        };
        let mut account = format!("{confirmed} confirmed");
        if self.confirmed_after_failure > 0 {
            account +=
                &format!(", {} of them from later lines", number(self.confirmed_after_failure));
        }
        if self.in_doubt > 0 {
            fault.exit = Exit::OutcomeUnknown;
            account += &format!("; {} more may or may not be stored", number(self.in_doubt));
        }
        note(account + ".");
        if session.json {
            session.result(json, "")?;
        }
        Err(fault)
    }
}
