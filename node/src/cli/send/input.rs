//! The messages that `send` is given: one, a file, or lines of stdin.

use std::{
    fs::File,
    io::{self, Cursor},
    os::unix::ffi::OsStrExt,
    path::Path,
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use holdfast_client::{Message, limits, proto, units::format_size};
use tokio::io::{AsyncRead, AsyncReadExt, ReadBuf, Stdin};
use tokio_util::sync::{CancellationToken, WaitForCancellationFuture};

use super::{
    Options,
    lines::Lines,
    long_line::{self, Decoder},
};
use crate::cli::{fault::Fault, message_flags::MessageFlags, message_json};

/// JSON may spend six bytes on each byte of a message. A longer line is never whole in memory.
const JSON_LINE_BYTES: usize = 8 * limits::MESSAGE_BYTES;

pub struct Input {
    flags: MessageFlags,
    source: Source,
    /// That of the latest item, if it is streamed.
    body: Body,
}

enum Source {
    One(Option<proto::Message>),
    Lines { lines: Lines<Stdin>, json: bool },
}

#[derive(Default)]
enum Body {
    #[default]
    Inline,
    Memory(Bytes),
    File(File),
    /// In base64, from this byte of a line that has not been read to its end.
    RestOfLine(usize),
}

pub struct Item {
    /// If it is from stdin.
    pub line: Option<u64>,
    pub message: Message,
    /// [`Input::body`] has its body, which must be read before the next item.
    pub streamed: bool,
}

impl Input {
    pub fn open(options: Options) -> Result<Self, Fault> {
        let Options { body, file, jsonl, tombstone, reply_to, mut flags, .. } = options;
        reply_to.into_iter().for_each(|header| flags.add_header(header));
        let source = match body {
            Some(body) => Source::One(Some(Message::from(body.as_bytes()).into())),
            None if tombstone || file.is_some() => Source::One(Some(proto::Message::default())),
            None => {
                let limit = if jsonl { JSON_LINE_BYTES } else { limits::MESSAGE_BYTES };
                Source::Lines { lines: Lines::new(tokio::io::stdin(), limit), json: jsonl }
            }
        };
        let body = file.as_deref().map(open_file).transpose()?.map_or(Body::Inline, Body::File);
        Ok(Self { flags, source, body })
    }

    pub async fn next(&mut self) -> Result<Option<Item>, Fault> {
        let (lines, json) = match &mut self.source {
            Source::One(message) => {
                return message.take().map(|it| self.item(it, None)).transpose();
            }
            Source::Lines { lines, json } => (lines, *json),
        };
        let message = loop {
            break match lines.next().await {
                Ok(None) => return Ok(None),
                Ok(Some(line)) if !json => Ok(Message::from(line).into()),
                Ok(Some(line)) if line.trim_ascii().is_empty() => continue,
                Ok(Some(line)) => message_json::from_json(line).map_err(|cause| cause.to_string()),
                Err(cause) if json && cause.kind() == io::ErrorKind::FileTooLarge => {
                    let head = long_line::head(lines.unfinished().0).map(|(message, start)| {
                        self.body = Body::RestOfLine(start);
                        message
                    });
                    head.map_err(|other| format!("{cause}, {other}"))
                }
                Err(cause) => Err(cause.to_string()),
            };
        };
        let line = Some(lines.number);
        let item = message.map_err(Fault::failed).and_then(|message| self.item(message, line));
        item.map(Some).map_err(|fault| at_line(fault, line))
    }

    fn item(&mut self, message: proto::Message, line: Option<u64>) -> Result<Item, Fault> {
        let mut message = self.flags.complete(message, line);
        if message.inline_size() > limits::MESSAGE_BYTES
            && let Some(body) = message.body.take_if(|body| !body.is_empty())
        {
            self.body = Body::Memory(body);
        }
        limits::check_message(&message)?;
        Ok(Item { line, message: message.into(), streamed: !matches!(self.body, Body::Inline) })
    }

    /// The body of the latest item. Reading it fails from the stop on.
    pub fn body<'a>(&'a mut self, stop: &'a CancellationToken) -> impl AsyncRead + Unpin + 'a {
        let reader: Box<dyn AsyncRead + Unpin> =
            match (std::mem::take(&mut self.body), &mut self.source) {
                (Body::Memory(bytes), _) => Box::new(Cursor::new(bytes)),
                (Body::File(file), _) => Box::new(tokio::fs::File::from_std(file)),
                (Body::RestOfLine(start), Source::Lines { lines, .. }) => {
                    let (read, unread) = lines.unfinished();
                    Box::new(Decoder::new(read[start..].chain(unread)))
                }
                (Body::Inline | Body::RestOfLine(_), _) => unreachable!("the item is not streamed"),
            };
        Stoppable { reader, stopped: Box::pin(stop.cancelled()) }
    }
}

fn open_file(path: &Path) -> Result<File, Fault> {
    let cause = match File::open(path).and_then(|file| Ok((file.metadata()?, file))) {
        Ok((facts, _)) if facts.is_dir() => "it is a directory".into(),
        Ok((facts, _)) if facts.len() > limits::LARGE_BYTES => {
            format!(
                "it is too large for a message: the limit is {}",
                format_size(limits::LARGE_BYTES)
            )
        }
        Ok((_, file)) => return Ok(file),
        Err(cause) => cause.to_string(),
    };
    Err(Fault::failed(format!("cannot send {}: {cause}", path.display())))
}

pub fn at_line(fault: Fault, line: Option<u64>) -> Fault {
    match line {
        Some(line) => fault.at(&format!("line {line}")),
        None => fault,
    }
}

pub fn interrupted() -> Fault {
    Fault::failed("interrupted before the end of the input")
}

struct Stoppable<'a> {
    reader: Box<dyn AsyncRead + Unpin + 'a>,
    stopped: Pin<Box<WaitForCancellationFuture<'a>>>,
}

impl AsyncRead for Stoppable<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.stopped.as_mut().poll(context).is_ready() {
            return Poll::Ready(Err(io::Error::other(interrupted().message)));
        }
        Pin::new(&mut self.reader).poll_read(context, buffer)
    }
}
