//! The flags that every client command takes, and what follows from them.

use std::{
    io::{self, IsTerminal},
    time::Duration,
};

use holdfast_client::{Client, Failure, units};
use rustix::process::getuid;
use serde_json::Value;

use super::{
    fault::{Exit, Fault},
    output::{note, print},
};

/// The cluster that `holdfast dev` runs.
pub const DEFAULT_SERVERS: &str = "127.0.0.1:7400,127.0.0.1:7410,127.0.0.1:7420";

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Options of every client command")]
pub struct Session {
    /// Addresses of one or more nodes
    #[arg(long, global = true, env = "HOLDFAST_SERVERS", value_name = "HOST:PORT,...")]
    #[arg(default_value = DEFAULT_SERVERS)]
    pub servers: String,
    /// How long to keep retrying
    #[arg(long, global = true, value_name = "DURATION", default_value = "30s", value_parser = positive_duration)]
    pub timeout: Duration,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Do not ask before destroying or replaying anything
    #[arg(long, short, global = true)]
    yes: bool,
}

pub fn positive_duration(text: &str) -> Result<Duration, Failure> {
    match units::parse_duration(text)? {
        Duration::ZERO => {
            Err(Failure::new(holdfast_client::Code::Invalid, "it must be more than 0"))
        }
        duration => Ok(duration),
    }
}

impl Session {
    pub fn client(&self) -> Result<Client, Fault> {
        // A container's user often has no name.
        let user = whoami::username().unwrap_or_else(|_| getuid().as_raw().to_string());
        let host = whoami::hostname().unwrap_or_default();
        Client::builder([&self.servers])
            .timeout(self.timeout)
            .name(format!("{user}@{host}"))
            .connect_lazily()
            .map_err(|error| Fault::new(Exit::Usage, error.to_string()).at("--servers"))
    }

    /// Prints a command's one result, for scripts or for people.
    pub fn result(&self, json: Value, text: impl AsRef<str>) -> Result<(), Fault> {
        if self.json { print(json.to_string()) } else { print(text) }
    }

    /// Gets leave to do something destructive. `action` completes "this would".
    pub fn confirm(&self, action: &str) -> Result<(), Fault> {
        if self.yes {
            return Ok(());
        }
        if !(io::stdin().is_terminal() && io::stderr().is_terminal()) {
            return Err(Fault::new(
                Exit::Usage,
                format!("this would {action}; add --yes to go ahead"),
            ));
        }
        note(format!("This would {action}. Go ahead? [y/N]"));
        match io::stdin().lines().next() {
            Some(Ok(answer)) if matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") => {
                Ok(())
            }
            _ => Err(Fault::failed("nothing was changed")),
        }
    }
}
