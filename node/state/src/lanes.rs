//! How long history and the trace keep a destination's runs.
//!
//! A run's deadline is fixed by the period in force when it is written. Consecutive runs under one
//! period form a stretch, whose deadlines are in its own order. So expiry needs no index by time,
//! and a change that applies to existing messages touches stretches, not runs.

use holdfast_client::{
    proto::{Gap, gap::Cause},
    settings::UNLIMITED,
};

use crate::format::{Destination, Role, Run, Stretch};

/// Beyond this many stretches, the oldest that keep nothing are merged.
const STRETCHES: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    History,
    Trace,
}

impl Stretch {
    pub(crate) fn keeps_any(&self) -> bool {
        self.next_run < self.end_run
    }

    pub(crate) fn is_forever(&self) -> bool {
        self.period_ms == UNLIMITED
    }

    /// Why its oldest run must go now, if it must.
    pub(crate) fn overdue(&self, now_ms: u64, cap_ms: u64) -> Option<Cause> {
        if !self.keeps_any() {
            None
        } else if self.oldest_ms < self.purged_ms && self.next_run < self.purged_run {
            Some(Cause::Purged)
        } else {
            (self.oldest_ms.saturating_add(self.period_ms.min(cap_ms)) <= now_ms)
                .then_some(Cause::Expired)
        }
    }
}

impl Destination {
    pub(crate) fn lane(&self, lane: Lane) -> &[Stretch] {
        if lane == Lane::History { &self.history } else { &self.trace }
    }

    pub(crate) fn lane_mut(&mut self, lane: Lane) -> &mut Vec<Stretch> {
        if lane == Lane::History { &mut self.history } else { &mut self.trace }
    }

    /// Enters a new run under the period that is in force.
    pub(crate) fn extend_lane(&mut self, lane: Lane, run: &Run, period_ms: u64) {
        let (sent_ms, now_ms, run) = (run.time_ms, run.placed_ms, run.id);
        let stretches = self.lane_mut(lane);
        if stretches
            .last()
            .is_none_or(|last| last.period_ms != period_ms || (period_ms == 0 && last.keeps_any()))
        {
            stretches.push(Stretch { period_ms, first_ms: now_ms, ..Stretch::default() });
        }
        if stretches.len() > STRETCHES
            && let Some(at) = stretches[..stretches.len() - 1]
                .windows(2)
                .position(|two| !two.iter().any(Stretch::keeps_any))
        {
            stretches[at].first_ms = stretches.remove(at).first_ms;
        }
        let last = stretches.last_mut().expect("one was just pushed if there was none");
        if !last.keeps_any() {
            (last.next_run, last.oldest_ms) = (run, now_ms);
        }
        (last.end_run, last.first_ms) = (run + 1, last.first_ms.min(sent_ms));
        if period_ms == 0 {
            (last.next_run, last.gone_ms, last.cause) =
                (last.end_run, now_ms, Cause::NeverKept.into());
        }
    }

    /// Counts bytes that a run has come to take, or has freed.
    pub(crate) fn charge(&mut self, lane: Lane, run: u64, bytes: i64) {
        // A chunk counts as part of its message.
        if bytes != 0 && self.role() != Role::Chunks {
            let stretches = self.lane_mut(lane);
            let at = stretches.partition_point(|stretch| stretch.end_run <= run);
            stretches[at].bytes = stretches[at].bytes.strict_add_signed(bytes);
        }
    }

    pub(crate) fn lane_bytes(&self, lane: Lane) -> u64 {
        self.lane(lane).iter().map(|stretch| stretch.bytes).sum()
    }

    /// The times at which it accepted messages that the lane does not have.
    pub(crate) fn gaps(&self, lane: Lane) -> impl Iterator<Item = Gap> {
        self.lane(lane).iter().filter(|stretch| stretch.gone_ms > 0).map(|stretch| Gap {
            destination: self.name.clone(),
            first_ms: stretch.first_ms,
            last_ms: stretch.gone_ms,
            cause: stretch.cause,
        })
    }
}
