//! Writes messages to stdout, one a line: exactly as they are, unless it is a terminal. A large
//! body passes through a chunk at a time.

use std::io::{self, IsTerminal, Write};

use base64::{Engine, prelude::BASE64_STANDARD};
use holdfast_client::{Client, Code, Envelope};
use serde_json::Value;

use super::{
    fault::Fault,
    message_json,
    output::{escape, note, unwritable},
};

pub struct Printer {
    client: Client,
    json: bool,
    terminal: bool,
    buffer: Vec<u8>,
}

/// Where a message was sent, if it was read from somewhere else.
pub fn source(envelope: &Envelope) -> Option<&str> {
    envelope.origin().map(|origin| origin.destination.as_str())
}

impl Printer {
    pub fn new(client: Client, json: bool) -> Self {
        Self { client, json, terminal: io::stdout().is_terminal(), buffer: Vec::new() }
    }

    /// Gathers a message that is not streamed, for the next flush.
    pub fn add(&mut self, destination: &str, envelope: &Envelope) {
        let json = self.json.then(|| message_json::to_json(destination, envelope).to_string());
        self.put_line(json.as_ref().map_or(envelope.body(), String::as_bytes));
    }

    pub fn buffered(&self) -> usize {
        self.buffer.len()
    }

    pub fn flush(&mut self) -> Result<(), Fault> {
        let mut stdout = io::stdout().lock();
        stdout.write_all(&self.buffer).and_then(|()| stdout.flush()).map_err(unwritable)?;
        self.buffer.clear();
        Ok(())
    }

    /// Writes a message of any size. False, with a warning, if its body has gone.
    pub async fn print(&mut self, destination: &str, envelope: &Envelope) -> Result<bool, Fault> {
        match self.json {
            true => self.print_object(message_json::to_json(destination, envelope), envelope).await,
            false => self.print_after("", envelope).await,
        }
    }

    /// The same for the body alone, after a label.
    pub async fn print_after(&mut self, label: &str, envelope: &Envelope) -> Result<bool, Fault> {
        self.stream(label, envelope, None).await
    }

    /// The same for the message's object. A large body becomes its last key.
    pub async fn print_object(
        &mut self,
        object: Value,
        envelope: &Envelope,
    ) -> Result<bool, Fault> {
        let mut text = object.to_string();
        if !envelope.is_streamed() {
            self.put_line(text.as_bytes());
            return self.flush().map(|()| true);
        }
        text.pop();
        self.stream(&(text + ",\"body_base64\":\""), envelope, Some(Encoder::default())).await
    }

    async fn stream(
        &mut self,
        start: &str,
        envelope: &Envelope,
        mut encoder: Option<Encoder>,
    ) -> Result<bool, Fault> {
        let (id, mut body) = (envelope.id(), self.client.read_body(envelope));
        let mut next = match body.next().await {
            Err(error) if error.code() == Some(Code::NotFound) => {
                note(format!("warning: message {id} was removed before its body could be read"));
                return Ok(false);
            }
            first => first?,
        };
        self.put(start.as_bytes());
        while let Some(chunk) = next {
            match &mut encoder {
                Some(encoder) => self.buffer.extend_from_slice(encoder.encode(&chunk).as_bytes()),
                None => self.put(&chunk),
            }
            if envelope.is_streamed() {
                self.flush()?;
            }
            let cut_short = |error| Fault::from(error).at(&format!("message {id} is cut short"));
            next = body.next().await.map_err(cut_short)?;
        }
        self.put_line(encoder.map_or(String::new(), |encoder| encoder.finish() + "\"}").as_bytes());
        self.flush().map(|()| true)
    }

    fn put(&mut self, bytes: &[u8]) {
        if self.terminal {
            self.buffer.extend_from_slice(escape(bytes).as_bytes());
        } else {
            self.buffer.extend_from_slice(bytes);
        }
    }

    fn put_line(&mut self, bytes: &[u8]) {
        self.put(bytes);
        self.buffer.push(b'\n');
    }
}

/// Base64 in pieces, with padding only at the very end.
#[derive(Default)]
struct Encoder {
    left_over: Vec<u8>,
}

impl Encoder {
    fn encode(&mut self, chunk: &[u8]) -> String {
        self.left_over.extend_from_slice(chunk);
        let whole = self.left_over.len() / 3 * 3;
        BASE64_STANDARD.encode(self.left_over.drain(..whole).as_slice())
    }

    fn finish(self) -> String {
        BASE64_STANDARD.encode(self.left_over)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_encodes_the_same_however_it_is_cut() {
        let body = b"two apples and a pear.";
        for size in 1..8 {
            let mut encoder = Encoder::default();
            let pieces: String = body.chunks(size).map(|chunk| encoder.encode(chunk)).collect();
            assert_eq!(pieces + &encoder.finish(), BASE64_STANDARD.encode(body));
        }
    }
}
