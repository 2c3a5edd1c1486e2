//! The node's own log: always to stderr and, if the config names a folder, to a file for each day.

use std::{
    fs,
    io::{self, IsTerminal, Write},
    path::Path,
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use jiff::{Timestamp, civil::Date, tz::TimeZone};
use tracing_appender::{
    non_blocking::{NonBlocking, NonBlockingBuilder, WorkerGuard},
    rolling::{RollingFileAppender, Rotation},
};
use tracing_subscriber::{EnvFilter, fmt, layer::SubscriberExt, util::SubscriberInitExt};

use crate::config;

/// openraft reports every missed heartbeat; replication logs what an operator needs of that.
const FILTER: &str = "info,openraft=off";
/// Past this many unwritten lines, the file loses lines rather than hold the node up.
const QUEUED_LINES: usize = 4096;
const PRUNE_EVERY: Duration = Duration::from_secs(60 * 60);

/// Dropping it writes out the lines that are queued for the file.
pub struct Logging(Option<(NonBlocking, WorkerGuard)>);

impl Logging {
    pub fn start(node: &str, config: &config::Log) -> Result<Self> {
        let open = |folder: &Path| {
            open_files(folder, node, config.max_days.get())
                .with_context(|| format!("cannot write logs to {} (log.dir)", folder.display()))
        };
        let files = config.dir.as_deref().map(open).transpose()?;
        let to_files = files.as_ref().map(|(writer, _)| {
            fmt::layer().with_target(false).with_ansi(false).with_writer(writer.clone())
        });
        let to_stderr = fmt::layer().with_target(false).with_ansi(io::stderr().is_terminal());
        tracing_subscriber::registry()
            .with(EnvFilter::try_from_env("HOLDFAST_LOG").unwrap_or_else(|_| FILTER.into()))
            .with(to_files)
            .with(to_stderr.with_writer(io::stderr))
            .init();
        Ok(Self(files))
    }

    /// Ends the file with why the node failed, which stderr is told apart from the log.
    pub fn note_exit(self, error: &anyhow::Error) {
        if let Some((mut writer, _flush)) = self.0 {
            let _ =
                writer.write_all(format!("{:.6} ERROR {error:#}\n", Timestamp::now()).as_bytes());
        }
    }
}

fn open_files(folder: &Path, node: &str, max_days: u16) -> Result<(NonBlocking, WorkerGuard)> {
    let files = RollingFileAppender::builder()
        .rotation(Rotation::DAILY)
        .filename_prefix(node)
        .filename_suffix("log")
        .build(folder)?;
    // The appender can only count files, and a quiet node has none for most days.
    let (folder, node) = (folder.to_owned(), node.to_owned());
    thread::Builder::new().name("log-pruner".into()).spawn(move || {
        loop {
            let today = TimeZone::UTC.to_datetime(Timestamp::now()).date();
            if let Err(cause) = prune(&folder, &node, today, max_days) {
                tracing::warn!("cannot remove old logs from {}: {cause}", folder.display());
            }
            thread::sleep(PRUNE_EVERY);
        }
    })?;
    Ok(NonBlockingBuilder::default().buffered_lines_limit(QUEUED_LINES).finish(files))
}

/// Removes this node's files whose day ended at least `max_days` ago.
fn prune(folder: &Path, node: &str, today: Date, max_days: u16) -> io::Result<()> {
    let day_of = |name: &str| {
        let day = name.strip_prefix(node)?.strip_prefix('.')?.strip_suffix(".log")?;
        Date::strptime("%Y-%m-%d", day).ok()
    };
    for file in fs::read_dir(folder)? {
        let file = file?;
        let day = file.file_name().to_str().and_then(day_of);
        if day.is_some_and(|day| (today - day).get_days() > max_days.into()) {
            fs::remove_file(file.path())?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_nodes_own_files_go_and_only_once_every_line_is_old_enough() {
        let folder = tempfile::tempdir().unwrap();
        let kept =
            ["n1.2026-02-22.log", "n1.notes.log", "n1.a.2020-01-01.log", "n10.2020-01-01.log"];
        let gone = ["n1.2026-02-21.log", "n1.2020-01-01.log"];
        kept.iter().chain(&gone).for_each(|name| fs::write(folder.path().join(name), "").unwrap());
        prune(folder.path(), "n1", Date::constant(2026, 3, 1), 7).unwrap();
        assert_eq!(kept.map(|name| folder.path().join(name).exists()), [true; 4]);
        assert_eq!(gone.map(|name| folder.path().join(name).exists()), [false; 2]);
    }
}
