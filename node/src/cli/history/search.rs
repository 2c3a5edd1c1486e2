//! `history search` and `history export`, which is a search that always prints JSON.

use holdfast_client::{Envelope, Found, History, units::approximate_size};
use serde_json::Value;

use super::coverage;
use crate::cli::{
    fault::Fault,
    filter::FilterFlags,
    message_json,
    output::{escape, note, print, word},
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

pub async fn run(history: &History, options: Options, json: bool) -> Result<(), Fault> {
    let mut search = history.search(options.filter.into(), options.limit);
    let mut any = false;
    while let Some(found) = search.next().await? {
        print(if json { found_json(&found).to_string() } else { found_text(&found) })?;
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

fn found_text(found: &Found) -> String {
    line(&found.destination, &found.envelope, &word(found.fate.as_str_name()))
}

/// A message as one line for people.
pub fn line(destination: &str, envelope: &Envelope, fate: &str) -> String {
    let message = envelope.message();
    format!(
        "{}  {:<10}  {destination}  {fate:<5}  {}{}",
        message_json::timestamp(envelope),
        envelope.id().to_string(),
        message.key().map_or(String::new(), |key| format!("[{}] ", start_of(key))),
        message.body().map_or("(tombstone)".into(), |body| start_of(body)),
    )
}

fn start_of(bytes: &[u8]) -> String {
    if bytes.len() <= SHOWN_BYTES {
        return escape(bytes);
    }
    let end =
        str::from_utf8(bytes).map_or(SHOWN_BYTES, |text| text.floor_char_boundary(SHOWN_BYTES));
    format!("{}... ({})", escape(&bytes[..end]), approximate_size(bytes.len() as u64))
}
