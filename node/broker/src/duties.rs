//! What the leader proposes of its own accord. It only looks and proposes: `apply` decides.

use std::time::Duration;

use holdfast_client::proto::Failure;
use holdfast_state::{
    Reply,
    format::{EndSession, command::Verb},
};
use tokio::time::{Instant, sleep};

use crate::{Broker, session::PATIENCE};

const SWEEP_EVERY: Duration = Duration::from_millis(200);
const SESSIONS_EVERY: Duration = Duration::from_secs(1);
const VERIFY_CHECK_EVERY: Duration = Duration::from_secs(60);
const VERIFY_EVERY: Duration = Duration::from_secs(24 * 60 * 60);

pub async fn run(broker: Broker) {
    let sweeps = async {
        loop {
            broker.next_turn(SWEEP_EVERY).await;
            retried(broker.sweep().await);
        }
    };
    let sessions = async {
        let mut mark = (Instant::now(), 0);
        loop {
            broker.next_turn(SESSIONS_EVERY).await;
            retried(broker.end_lapsed_sessions(&mut mark).await);
        }
    };
    let verifications = async {
        loop {
            broker.next_turn(VERIFY_CHECK_EVERY).await;
            retried(broker.verify_if_due().await);
        }
    };
    tokio::select! {
        _ = broker.closed() => {}
        _ = async { tokio::join!(sweeps, sessions, verifications) } => {}
    }
}

fn retried(duty: Result<(), Failure>) {
    if let Err(failure) = duty {
        tracing::debug!("a duty of the leader will be tried again: {failure}");
    }
}

impl Broker {
    /// Waits until this node has led for a period, or seems to have.
    async fn next_turn(&self, period: Duration) {
        loop {
            _ = self.replica.route().wait_for(|route| route.leading).await;
            sleep(period).await;
            if self.is_leading() {
                return;
            }
        }
    }

    fn is_leading(&self) -> bool {
        self.session.is_serving() && self.replica.route().borrow().leading
    }

    async fn sweep(&self) -> Result<(), Failure> {
        let now_ms = self.replica.now_ms();
        while self.is_leading()
            && let Some(sweep) = self.read(move |machine| machine.due(now_ms)).await?
            && self.session.call(Verb::Sweep(sweep)).await? == Reply::Unfinished
        {}
        Ok(())
    }

    /// Frees the consumers of nodes that are gone, silent, or have not applied what this one had at `mark`.
    async fn end_lapsed_sessions(&self, mark: &mut (Instant, u64)) -> Result<(), Failure> {
        let (applied, sessions) = self
            .read(|machine| {
                let sessions = machine.sessions().map(|(node, session)| (node.to_owned(), session));
                Ok((machine.progress().index(), sessions.collect::<Vec<_>>()))
            })
            .await?;
        let expected = if mark.0.elapsed() > 2 * PATIENCE {
            std::mem::replace(mark, (Instant::now(), applied)).1
        } else {
            0
        };
        let members = self.replica.view().members;
        for (node, session) in sessions.into_iter().filter(|(node, _)| **node != *self.name) {
            let keeping_up = |member: &holdfast_replication::Member| {
                member.name == node
                    && member.silent_for < PATIENCE
                    && (member.applied >= expected || session > expected)
            };
            if !members.iter().any(keeping_up) {
                self.session.call(Verb::EndSession(EndSession { session })).await?;
            }
        }
        Ok(())
    }

    /// Daily, and again soon after a difference, which repair may have mended since.
    async fn verify_if_due(&self) -> Result<(), Failure> {
        let verdict =
            self.read(|machine| Ok(machine.verdict().cloned().unwrap_or_default())).await?;
        let age = Duration::from_millis(self.replica.now_ms().saturating_sub(verdict.time_ms));
        let period = if verdict.differences.is_empty() { VERIFY_EVERY } else { VERIFY_CHECK_EVERY };
        if age >= period && self.replica.view().problems.is_empty() {
            for difference in self.verify().await?.differences {
                tracing::error!(
                    "the replicas differ in {}: {:?}",
                    difference.subject,
                    difference.nodes
                );
            }
        }
        Ok(())
    }
}
