//! What holds the disk, and making room on it by trimming history.

use std::collections::BTreeMap;

use holdfast_client::proto::{Failure, LogRequest, NodeStorage, Storage};
use holdfast_replication::Role;
use holdfast_state::{
    DAY_MS, Reply,
    format::{Sweep, command::Verb},
    time_to_fill,
};

use crate::Broker;

/// A rate is never taken over less than this.
const SHORTEST_SPAN_MS: u64 = 60_000;

impl Broker {
    pub async fn storage(&self) -> Result<Storage, Failure> {
        let now_ms = self.replica.now_ms();
        let mut log = self
            .statistics(LogRequest {
                since_ms: now_ms.saturating_sub(DAY_MS),
                ..LogRequest::default()
            })
            .await?;
        let (mut accepted, mut growth, mut first_held) =
            (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        let mut first_ms = now_ms;
        while let Some(samples) = log.next_samples().await? {
            for sample in samples {
                first_ms = first_ms.min(sample.minute_ms);
                let before = *first_held
                    .entry(sample.destination.clone())
                    .or_insert(sample.bytes.saturating_sub(sample.accepted_bytes));
                growth.insert(sample.destination.clone(), sample.bytes.saturating_sub(before));
                *accepted.entry(sample.destination).or_default() += sample.accepted_bytes;
            }
        }
        let span_ms = (now_ms - first_ms).clamp(SHORTEST_SPAN_MS, DAY_MS);
        let (storage, growth) =
            self.read(move |machine| Ok(machine.storage(&accepted, &growth, span_ms))).await?;
        let members = self.replica.refresh().await.members.into_iter();
        let nodes =
            members.filter(|member| member.role != Role::Unreachable).map(|member| NodeStorage {
                full_in_ms: time_to_fill(
                    &growth,
                    member.free_disk_bytes.saturating_sub(self.min_free_disk_bytes / 4),
                ),
                name: member.name,
                journal_bytes: member.journal_bytes,
                free_disk_bytes: member.free_disk_bytes,
            });
        Ok(Storage { nodes: nodes.collect(), ..storage })
    }

    /// Evicts as much history as the emptiest low disk is short of, and a little more. Returns
    /// whether it evicted any, which takes a moment to show as free space.
    pub(crate) async fn trim_history(&self) -> Result<bool, Failure> {
        let view = self.replica.view();
        if !view.alerts.iter().any(|alert| alert.kind == "low-disk") {
            return Ok(false);
        }
        let free = view
            .members
            .iter()
            .filter(|member| member.role != Role::Unreachable)
            .map(|member| member.free_disk_bytes);
        let wanted = self.min_free_disk_bytes.saturating_sub(free.min().unwrap_or(0))
            + self.min_free_disk_bytes / 8;
        let trimmable = || self.read(|machine| Ok(machine.trimmable_bytes()));
        let before = trimmable().await?;
        let mut trim_bytes = wanted.min(before);
        let goal = before - trim_bytes;
        while trim_bytes > 0
            && self.session.call(Verb::Sweep(Sweep { trim_bytes, ..Sweep::default() })).await?
                == Reply::Unfinished
        {
            trim_bytes = trimmable().await?.saturating_sub(goal);
        }
        Ok(before > 0)
    }
}
