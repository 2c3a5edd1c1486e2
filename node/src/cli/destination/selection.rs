//! `queue move`, and `remove` for queues and topics: the commands that act on chosen messages.

use clap::{ArgGroup, builder::NonEmptyStringValueParser};
use holdfast_client::{Admin, Kind, MessageId, proto::MessageSelection};
use serde_json::json;

use crate::cli::{fault::Fault, filter::WHERE_HELP, output::count, session::Session};

#[derive(clap::Args)]
struct Selection {
    /// Its name
    name: String,
    /// Only these messages; may be repeated
    #[arg(long = "id", value_name = "MESSAGE-ID", value_delimiter = ',')]
    ids: Vec<MessageId>,
    #[arg(long = "where", value_name = "SELECTOR", help = WHERE_HELP, value_parser = not_blank)]
    selector: Option<String>,
    /// Only messages that await their time
    #[arg(long)]
    scheduled: bool,
    /// At most this many
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// Only say how many
    #[arg(long)]
    dry_run: bool,
}

#[derive(clap::Args)]
pub struct Move {
    /// Where to [default: back to each message's origin, leaving those that have none]
    #[arg(long, value_name = "DEST", value_parser = NonEmptyStringValueParser::new())]
    to: Option<String>,
    #[command(flatten)]
    selection: Selection,
}

#[derive(clap::Args)]
#[command(group(ArgGroup::new("which").args(["ids", "selector"]).required(true).multiple(true)))]
pub struct Remove {
    #[command(flatten)]
    selection: Selection,
}

/// An unset shell variable must not come to mean every message.
fn not_blank(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("it is blank") } else { Ok(text.into()) }
}

impl Selection {
    fn of(&self, kind: Kind) -> MessageSelection {
        MessageSelection {
            name: self.name.clone(),
            kind: kind.into(),
            ids: self.ids.clone(),
            selector: self.selector.clone().unwrap_or_default(),
            scheduled: self.scheduled,
            limit: self.count,
            dry_run: self.dry_run,
        }
    }
}

impl Move {
    pub async fn run(self, session: &Session, admin: &Admin) -> Result<(), Fault> {
        let Selection { name, dry_run, .. } = &self.selection;
        let moved = admin.move_messages(self.selection.of(Kind::Queue), self.to.as_deref()).await?;
        let verb = if *dry_run { "Would move" } else { "Moved" };
        let to =
            self.to.as_deref().unwrap_or(if moved == 1 { "its origin" } else { "their origins" });
        session.result(
            json!({ "name": name, "to": self.to, "moved": moved, "dry_run": dry_run }),
            format!("{verb} {} from queue {name} to {to}.", count(moved, "message")),
        )
    }
}

impl Remove {
    pub async fn run(self, session: &Session, admin: &Admin, kind: Kind) -> Result<(), Fault> {
        let (Selection { name, dry_run, .. }, selection) =
            (&self.selection, self.selection.of(kind));
        let mut removed =
            admin.delete_messages(MessageSelection { dry_run: true, ..selection.clone() }).await?;
        if !dry_run {
            session.confirm(&format!("remove {} from {kind} {name}", count(removed, "message")))?;
            removed = admin.delete_messages(selection).await?;
        }
        let verb = if *dry_run { "Would remove" } else { "Removed" };
        session.result(
            json!({ "name": name, "removed": removed, "dry_run": dry_run }),
            format!("{verb} {} from {kind} {name}.", count(removed, "message")),
        )
    }
}
