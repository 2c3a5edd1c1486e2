//! `history search` and `history export`, which is a search that always prints JSON.

use holdfast_client::{Client, Envelope, Found, units::approximate_size};
use serde_json::Value;

use super::coverage;
use crate::cli::{
    fault::Fault,
    filter::FilterFlags,
    message_json,
    output::{escape, note, print, word},
    printer::Printer,
};

/// How much of a key or a body a line for people shows.
const SHOWN_BYTES: usize = 80;

#[derive(clap::Args)]
pub struct Options {
    /// Stop after this many messages
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub limit: Option<u64>,
    #[command(flatten)]
    pub filter: FilterFlags,
}

pub async fn run(client: Client, options: Options, json: bool) -> Result<(), Fault> {
    let mut search =
        client.history().search(options.filter.into(), options.limit).stream_large_bodies();
    let mut printer = Printer::new(client.clone(), json);
    let mut any = false;
    while let Some(found) = search.next().await? {
        if json {
            printer.print_object(found_json(&found), &found.envelope).await?;
        } else {
            print(found_text(&client, &found).await)?;
        }
        any = true;
    }
    if !any {
        note("No message in history matches.");
    }
    search.coverage().into_iter().for_each(|coverage| coverage::warn("history", coverage));
    Ok(())
}

fn found_json(found: &Found) -> Value {
    let mut object = message_json::to_json(&found.destination, &found.envelope);
    object["fate"] = word(found.fate.as_str_name()).into();
    object
}

async fn found_text(client: &Client, found: &Found) -> String {
    // The line is of use without the start of a large body, if that cannot be had.
    let start = client.read_body(&found.envelope).next().await.ok().flatten();
    let fate = word(found.fate.as_str_name());
    line(&found.destination, &found.envelope, &fate, &start.unwrap_or_default())
}

/// A message as one line for people. `body` is as much of its body as is at hand.
pub fn line(destination: &str, envelope: &Envelope, fate: &str, body: &[u8]) -> String {
    let message = envelope.message();
    let tombstone = message.body().is_none() && !envelope.is_streamed();
    format!(
        "{}  {:<10}  {destination}  {fate:<5}  {}{}",
        message_json::timestamp(envelope),
        envelope.id().to_string(),
        message
            .key()
            .map_or(String::new(), |key| format!("[{}] ", start_of(key, key.len() as u64))),
        if tombstone { "(tombstone)".into() } else { start_of(body, envelope.body_size()) },
    )
}

fn start_of(bytes: &[u8], size: u64) -> String {
    if size <= SHOWN_BYTES as u64 {
        return escape(bytes);
    }
    let shown = bytes.len().min(SHOWN_BYTES);
    let end = str::from_utf8(bytes).map_or(shown, |text| text.floor_char_boundary(shown));
    format!("{}... ({})", escape(&bytes[..end]), approximate_size(size))
}
