//! Work that time makes due. The leader looks for it outside `apply` and proposes a sweep, which
//! checks again and does a bounded step, so every replica does the same work at the same entry.

use crate::{
    Machine, Reply,
    format::{Partition, Sweep, Timer, timer::Subject},
    retention::{self, Demand},
    runs::Place,
    store::{Key, Result},
};

/// The rows that one sweep may change.
const STEP_ROWS: usize = 4096;
/// The destinations that one sweep may name.
const STEP_DESTINATIONS: usize = 256;
/// Timers only free space, so they are rounded up to this, for an idle cluster to sweep seldom.
const TIMER_GRAIN_MS: u64 = 10_000;

/// The work that a sweep may still do.
pub struct Budget(usize);

impl Budget {
    /// Whether there was anything left to spend.
    pub fn spend(&mut self, rows: usize) -> bool {
        let left = self.0;
        self.0 = left.saturating_sub(rows);
        left > 0
    }
}

impl Machine {
    /// The sweep to propose at this time, if anything is due.
    pub fn due(&self, now_ms: u64) -> Result<Option<Sweep>> {
        let due = self.catalog.iter().filter(|(_, destination, rules)| {
            let removable = |demand: Demand| {
                demand.next_partition(destination, &retention::bounds(destination, rules))
            };
            destination.deleted
                || destination.partitions.iter().any(Partition::is_unswept)
                || Demand::on(destination, rules, now_ms).and_then(removable).is_some()
        });
        let mut destinations: Vec<u64> = due.map(|(id, ..)| id).collect();
        // Starting elsewhere each time keeps one busy destination from starving the others.
        let start = self.index() as usize % destinations.len().max(1);
        destinations.rotate_left(start);
        destinations.truncate(STEP_DESTINATIONS);
        Ok((!destinations.is_empty() || self.first_timer(now_ms)?.is_some())
            .then_some(Sweep { destinations }))
    }

    pub(crate) fn sweep(&mut self, destinations: &[u64]) -> Result<Reply> {
        let mut timers = Budget(STEP_ROWS);
        self.fire_timers(&mut timers)?;
        let mut budget = Budget(STEP_ROWS);
        for &id in destinations {
            if self.catalog.contains(id) {
                self.retain(id, &mut budget)?;
                self.sweep_purged(id, &mut budget)?;
            }
        }
        let unfinished = timers.0 == 0 || budget.0 == 0 || destinations.len() == STEP_DESTINATIONS;
        Ok(if unfinished { Reply::Unfinished } else { Reply::Done })
    }

    fn sweep_purged(&mut self, id: u64, budget: &mut Budget) -> Result<()> {
        let destination = self.catalog.get_mut(id);
        for (number, partition) in destination.partitions.iter_mut().enumerate() {
            while partition.is_unswept() {
                if !budget.spend(1) {
                    return Ok(());
                }
                self.runs.sweep_purged(Place::new(id, number), partition)?;
            }
        }
        if destination.deleted {
            self.catalog.forget(id);
        }
        Ok(())
    }

    pub(crate) fn set_timer(&mut self, delay_ms: u64, subject: Subject) {
        let time_ms = self.cluster.now_ms.saturating_add(delay_ms);
        let time_ms = time_ms.checked_next_multiple_of(TIMER_GRAIN_MS).unwrap_or(u64::MAX);
        self.timers.insert_new([time_ms, self.cluster.new_id()], Timer { subject: Some(subject) });
    }

    fn first_timer(&self, now_ms: u64) -> Result<Option<(Key<2>, Timer)>> {
        let first = self.timers.first([self.cluster.timers_from_ms, 0]..=[now_ms, u64::MAX])?;
        Ok(first.map(|(key, timer)| (key, timer.into_owned())))
    }

    fn fire_timers(&mut self, budget: &mut Budget) -> Result<()> {
        let now_ms = self.cluster.now_ms;
        let mut from = [self.cluster.timers_from_ms, 0];
        while let Some((key, timer)) = self.timers.first(from..=[now_ms, u64::MAX])? {
            self.cluster.timers_from_ms = key[0];
            if !budget.spend(1) {
                return Ok(());
            }
            match timer.into_owned().subject.ok_or_else(|| self.unknown_command())? {
                Subject::Producer(id) => self.forget_producer_if_idle(id)?,
                Subject::Duplicates(keys) => {
                    budget.spend(keys.hashes.len());
                    self.forget_expired_ids(&keys)?;
                }
            }
            self.timers.remove(&key);
            from = key;
        }
        self.cluster.timers_from_ms = now_ms;
        Ok(())
    }
}
