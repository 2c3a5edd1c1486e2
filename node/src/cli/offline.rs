//! `data verify` and `cluster recover`, which work on a stopped node's files.

use std::{
    fmt::Display,
    path::{Path, PathBuf},
    sync::Arc,
};

use holdfast_broker::Store;
use holdfast_client::units::format_time;
use holdfast_replication::offline::{self, RecoveryPlan};
use serde_json::json;

use super::{
    data,
    fault::Fault,
    output::{count, note},
    session::Session,
};
use crate::config::Config;

#[derive(clap::Subcommand)]
pub enum DataCommand {
    /// Check every checksum, changing nothing (exit 4 on damage)
    Verify {
        /// The node's data folder, or the journal folder in it
        #[arg(long, value_name = "DIR")]
        journal: PathBuf,
    },
    /// Show the messages in a folder, changing nothing (exit 4 on damage)
    Print(data::PrintOptions),
    /// Make a new data folder from the messages in a folder (exit 4 on damage)
    Recover(data::RecoverOptions),
}

impl DataCommand {
    pub fn run(self, session: &Session) -> Result<(), Fault> {
        match self {
            Self::Verify { journal } => verify(session, &journal),
            Self::Print(options) => data::print_messages(session, options),
            Self::Recover(options) => data::recover(session, options),
        }
    }
}

fn verify(session: &Session, journal: &Path) -> Result<(), Fault> {
    let report = offline::verify(journal, &Store::default()).map_err(failed)?;
    let sound = report.problems.is_empty();
    let mut lines = vec![format!(
        "{}: {}, {}, {}",
        if sound { "sound" } else { "damaged" },
        count(report.segments as u64, "segment"),
        count(report.records, "record"),
        count(report.messages, "live message"),
    )];
    lines.extend(report.problems.iter().map(|problem| format!("  {problem}")));
    lines.extend(report.notes.iter().map(|remark| format!("note: {remark}")));
    let json = json!({
        "sound": sound,
        "segments": report.segments,
        "records": report.records,
        "messages": report.messages,
        "problems": report.problems,
        "notes": report.notes,
    });
    session.result(json, lines.join("\n"))?;
    if !sound {
        note("Start the node, and it fetches what is damaged from its peers.");
    }
    Fault::unless(sound)
}

pub fn recover(session: &Session, file: &Path) -> Result<(), Fault> {
    let config = Config::load(file).and_then(|config| config.replication()).map_err(failed)?;
    let plan = offline::plan_recovery(&config, &Store::default()).map_err(failed)?;
    note(consequences(&config.name, &plan));
    session.confirm(&format!("make {} the only member of a new cluster", config.name))?;
    let cluster_id = offline::recover(&config, Arc::new(Store::default())).map_err(failed)?;
    let text = format!(
        "{} is now the only member of cluster {cluster_id}.\nStart it with `holdfast serve --config \
         {}`, then add empty nodes with `holdfast cluster member add`.",
        config.name,
        file.display(),
    );
    let json =
        json!({ "cluster_id": cluster_id, "last_index": plan.last_index, "dropped": plan.dropped });
    session.result(json, text)
}

fn consequences(name: &str, plan: &RecoveryPlan) -> String {
    let time = match plan.last_time_ms {
        0 => String::new(),
        millis => format!(", of about {}", format_time(millis)),
    };
    let mut lines = vec![
        format!("The log of {name} ends at entry {}{time}.", plan.last_index),
        "  Sends, acks and settings that the others confirmed after it will be lost.".into(),
        "  Entries up to it that were never confirmed will take effect.".into(),
    ];
    if !plan.dropped.is_empty() {
        let dropped = plan.dropped.join(", ");
        lines.push(format!(
            "  {dropped} will be shut out. If a majority can still run, start it instead."
        ));
    }
    lines.extend(
        plan.problems
            .iter()
            .map(|problem| format!("  No peer will be left to repair this: {problem}.")),
    );
    lines.join("\n")
}

fn failed(cause: impl Display) -> Fault {
    Fault::failed(format!("{cause:#}"))
}
