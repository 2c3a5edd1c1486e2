//! `history`: its commands, and `purge`, the one that ends it.

mod coverage;
mod logs;
mod replay;
pub mod search;
mod trace;

use holdfast_client::{History, proto::PurgeHistoryRequest, units::format_time};
use serde_json::json;

use super::{
    fault::Fault,
    filter::{Destinations, Times, parse_bound},
    output::{amount, unless_empty},
    session::Session,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List past messages, consumed or not, oldest first
    Search(search::Options),
    /// Write past messages as JSON Lines, which `send --jsonl` reads back
    Export(search::Options),
    /// Show what became of a message, also after its body has gone
    Trace(trace::Options),
    /// Send past messages again, in their order
    Replay(replay::Options),
    /// List the replays, or cancel or wait for one
    Replays(replay::Jobs),
    /// Remove history. Messages that are still held stay held
    Purge(Purge),
    /// Show each destination's counts, minute by minute
    Statistics {
        #[command(flatten)]
        destinations: Destinations,
        #[command(flatten)]
        times: Times,
    },
    /// Show changes and who made them, elections and repairs
    Events(Times),
    /// Show which clients came and went
    Connections(Times),
}

impl Command {
    pub async fn run(self, session: &Session) -> Result<(), Fault> {
        let client = session.client()?;
        let history = client.history();
        match self {
            Self::Search(options) => search::run(client, options, session.json).await,
            Self::Export(options) => search::run(client, options, true).await,
            Self::Trace(options) => trace::run(session, &history, options).await,
            Self::Replay(options) => replay::start(session, &history, options).await,
            Self::Replays(jobs) => jobs.run(session, &history).await,
            Self::Purge(purge) => purge.run(session, &history).await,
            Self::Statistics { destinations, times } => {
                let range = logs::range(destinations.pattern(), times)?;
                logs::print_samples(session, history.statistics(range).await?).await
            }
            Self::Events(times) => {
                let range = logs::range(String::new(), times)?;
                logs::print_entries(session, history.events(range).await?).await
            }
            Self::Connections(times) => {
                let range = logs::range(String::new(), times)?;
                logs::print_entries(session, history.connections(range).await?).await
            }
        }
    }
}

#[derive(clap::Args)]
pub struct Purge {
    #[command(flatten)]
    destinations: Destinations,
    /// Only what was accepted before this time, such as 2026-03-01 or 7d [default: now]
    #[arg(long, value_name = "TIME", value_parser = parse_bound)]
    until: Option<u64>,
    /// Only say how much it would remove
    #[arg(long)]
    dry_run: bool,
}

impl Purge {
    async fn run(self, session: &Session, history: &History) -> Result<(), Fault> {
        let Self { destinations, until: until_ms, dry_run } = self;
        let destination = destinations.pattern();
        let place = format!(
            "the history of {}{}",
            unless_empty(&destination).unwrap_or("every destination"),
            until_ms.map_or(String::new(), |until| format!(" before {}", format_time(until))),
        );
        let request = PurgeHistoryRequest { destination, until_ms, dry_run: true };
        let mut removed = history.purge(request.clone()).await?;
        if !dry_run {
            session.confirm(&format!("remove {} from {place}", amount(removed)))?;
            removed = history.purge(PurgeHistoryRequest { dry_run, ..request }).await?;
        }
        let verb = if dry_run { "Would remove" } else { "Removed" };
        session.result(
            json!({ "messages": removed.messages, "bytes": removed.bytes, "dry_run": dry_run }),
            format!("{verb} {} from {place}.", amount(removed)),
        )
    }
}
