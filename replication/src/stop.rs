//! Why a node must stop. Any part may say so; the first reason stands.

use std::fmt::Display;

use tokio::sync::watch;

/// What the process should do, and the reason for the operator.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Stop {
    /// Exit with an error.
    Failed(String),
    /// Exit cleanly: the disk is full and the config asks for that.
    LowDisk(String),
    /// Exit cleanly: the node is no longer a member.
    Removed(String),
    /// Start again: the repair must run before Raft does.
    Restart(String),
}

#[derive(Clone, Default)]
pub(crate) struct Stopper(watch::Sender<Option<Stop>>);

impl Stopper {
    pub fn stop(&self, stop: Stop) {
        self.0.send_if_modified(|first| first.is_none() && first.replace(stop).is_none());
    }

    pub fn fail(&self, cause: impl Display) {
        self.stop(Stop::Failed(cause.to_string()));
    }

    pub fn reason(&self) -> Option<Stop> {
        self.0.borrow().clone()
    }

    pub async fn stopped(&self) -> Stop {
        let mut changes = self.0.subscribe();
        loop {
            if let Some(stop) = self.reason() {
                return stop;
            }
            changes.changed().await.expect("self holds the sender");
        }
    }
}
