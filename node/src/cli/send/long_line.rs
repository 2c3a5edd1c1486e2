//! Reads a JSON line that is too long to hold. Its last key must be `body_base64`, as it is in
//! what the other commands print, and the body is decoded as it goes.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use holdfast_client::proto;
use tokio::io::{AsyncBufRead, AsyncRead, ReadBuf};

use crate::cli::message_json;

const KEY: &[u8] = b"\"body_base64\"";
/// A header may have the key's name too. Each place that is tried costs a parse.
const TRIES: usize = 4;
const STEP_BYTES: usize = 256 << 10;

/// The message that the start of a line describes, and where in the line its body begins.
pub fn head(start: &[u8]) -> Result<(proto::Message, usize), String> {
    let mut cause = "unless its last key is \"body_base64\"".to_owned();
    let keys = start.windows(KEY.len()).enumerate().filter(|(_, window)| *window == KEY);
    let bodies = keys.filter_map(|(place, _)| {
        let value = start[place + KEY.len()..].trim_ascii_start().strip_prefix(b":")?;
        Some(start.len() - value.trim_ascii_start().strip_prefix(b"\"")?.len())
    });
    for body in bodies.take(TRIES) {
        match message_json::from_json(&[&start[..body], b"\"}"].concat()) {
            Ok(message) => return Ok((message, body)),
            Err(malformed) => cause = format!("and it cannot be streamed: {malformed}"),
        }
    }
    Err(cause)
}

/// Gives the body, and ends only once the rest of the line has proved to be in order.
pub struct Decoder<R> {
    input: R,
    scanner: Scanner,
    decoded: Bytes,
}

#[derive(Default)]
struct Scanner {
    stage: Stage,
    /// Read, but not decoded.
    digits: Vec<u8>,
}

#[derive(Default, Clone, Copy, PartialEq, Eq)]
enum Stage {
    #[default]
    Body,
    AfterQuote,
    AfterBrace,
    Done,
}

impl<R> Decoder<R> {
    /// The input starts just after the body's opening quote.
    pub fn new(input: R) -> Self {
        Self { input, scanner: Scanner::default(), decoded: Bytes::new() }
    }
}

impl Scanner {
    /// How much of the text it took, and what that decodes to. Empty text is the end of the input.
    fn scan(&mut self, text: &[u8]) -> io::Result<(usize, Vec<u8>)> {
        self.stage = match (self.stage, text.first()) {
            (Stage::Body, Some(_)) => return self.scan_body(&text[..text.len().min(STEP_BYTES)]),
            (stage, Some(b' ' | b'\t' | b'\r')) => stage,
            (Stage::AfterQuote, Some(b'}')) => Stage::AfterBrace,
            (Stage::AfterBrace, Some(b'\n') | None) => Stage::Done,
            (_, Some(b'\n') | None) => return Err(io::Error::other("the line is cut short")),
            _ => {
                return Err(io::Error::other(
                    "in so long a line, \"body_base64\" must be the last key",
                ));
            }
        };
        Ok((text.len().min(1), Vec::new()))
    }

    fn scan_body(&mut self, text: &[u8]) -> io::Result<(usize, Vec<u8>)> {
        let quote = text.iter().position(|&byte| byte == b'"');
        self.digits.extend_from_slice(&text[..quote.unwrap_or(text.len())]);
        let ready = match quote {
            Some(_) => self.digits.len(),
            // The last group is held back, so that padding anywhere else is noticed.
            None => self.digits.len().saturating_sub(1) / 4 * 4,
        };
        let digits = self.digits.drain(..ready);
        let padded_early = quote.is_none() && digits.as_slice().ends_with(b"=");
        let decoded = BASE64_STANDARD.decode(digits.as_slice()).ok().filter(|_| !padded_early);
        if quote.is_some() {
            self.stage = Stage::AfterQuote;
        }
        let decoded = decoded.ok_or_else(|| io::Error::other("\"body_base64\" must be base64"))?;
        Ok((quote.map_or(text.len(), |quote| quote + 1), decoded))
    }
}

impl<R: AsyncBufRead + Unpin> AsyncRead for Decoder<R> {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { input, scanner, decoded } = self.get_mut();
        while decoded.is_empty() && scanner.stage != Stage::Done {
            let (taken, bytes) =
                scanner.scan(ready!(Pin::new(&mut *input).poll_fill_buf(context))?)?;
            Pin::new(&mut *input).consume(taken);
            *decoded = bytes.into();
        }
        buffer.put_slice(&decoded.split_to(decoded.len().min(buffer.remaining())));
        Poll::Ready(Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, BufReader};

    use super::*;

    /// The body, and what is left of the input.
    async fn decode(text: &str, step_bytes: usize) -> io::Result<[String; 2]> {
        let mut input = BufReader::with_capacity(step_bytes, text.as_bytes());
        let [mut body, mut rest] = [String::new(), String::new()];
        Decoder::new(&mut input).read_to_string(&mut body).await?;
        input.read_to_string(&mut rest).await?;
        Ok([body, rest])
    }

    #[test]
    fn the_head_ends_at_the_body_and_not_at_a_header_of_that_name() {
        let start = br#"{"headers": {"body_base64": "x"}, "priority": 7, "body_base64" : "dHdv"#;
        let (message, body) = head(start).unwrap();
        assert_eq!((message.headers.len(), &start[body..]), (1, b"dHdv".as_slice()));
        assert!(head(br#"{"body": "two"#).unwrap_err().contains("last key"));
    }

    #[tokio::test]
    async fn the_body_is_whole_only_if_the_line_is_and_the_next_line_is_left_alone() {
        for step_bytes in [1, 3, 4, 100] {
            assert_eq!(
                decode("dHdvIGFwcGxlcw==\" }\r\nnext", step_bytes).await.unwrap(),
                ["two apples", "next"]
            );
            assert_eq!(decode("dHdv\"}", step_bytes).await.unwrap(), ["two", ""]);
            for broken in
                ["dHdv", "dHdv\"", "dHdv\n\"}", "dHd\"}", "cw==dHdv\"}", "dHdv\",\"key\":\"k\"}"]
            {
                assert!(decode(broken, step_bytes).await.is_err(), "{broken:?}");
            }
        }
    }
}
