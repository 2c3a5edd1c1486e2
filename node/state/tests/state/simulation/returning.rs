//! What the end of a delivery, and the passing of time, do to the model.

use super::{mix::*, model::*};
use crate::driver::SECOND;

const MAX_DELAY_MS: u64 = 4 * SECOND;
/// How long an expired message in flight is left alone.
const RECHECK_MS: u64 = 5 * SECOND;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Ending {
    Acked,
    Released,
    Rejected,
    Failed,
    /// It was merely prefetched.
    Returned,
    Crashed {
        has_failed: bool,
    },
}

impl Model {
    pub fn end(&mut self, lease: Lease, ending: Ending) {
        let (mix, now_ms) = (self.mix, self.now_ms);
        let has_crashed = matches!(ending, Ending::Crashed { .. });
        let has_failed = [Ending::Failed, Ending::Crashed { has_failed: true }].contains(&ending);
        let failures = lease.failures + u32::from(has_failed);
        let backoff_ms =
            if has_failed { (mix.delay_ms << (failures - 1)).min(MAX_DELAY_MS) } else { 0 };
        let (verdict, delay_ms) = match ending {
            Ending::Acked => return self.consume(lease.source, lease.stay),
            Ending::Rejected => (Verdict::Dead, 0),
            _ if has_failed && failures >= mix.max_failures => (Verdict::Dead, 0),
            _ if has_crashed => (Verdict::DeadIfOld, backoff_ms.max(mix.crash_delay_ms)),
            _ => (Verdict::Again, backoff_ms),
        };
        let (destination, until_ms) = (self.of(lease.source), now_ms + delay_ms);
        if let Some(group) = lease.group {
            let resting_ms = destination.resting.entry(group).or_default();
            *resting_ms = until_ms.max(*resting_ms);
        }
        if let Some(stay) = destination.stays.get_mut(&lease.stay) {
            stay.deliveries -= u32::from(ending == Ending::Released);
            (stay.stand, stay.failures) = (Stand::Delayed { until_ms, verdict }, failures);
            stay.has_returned = true;
        }
    }

    fn consume(&mut self, name: Name, number: u64) {
        let stays = &mut self.of(name).stays;
        match is_topic(name) {
            true => _ = stays.entry(number).and_modify(|stay| stay.stand = Stand::Consumed),
            false => _ = stays.remove(&number),
        }
    }

    /// Ends a reader's oldest delivery in one way, and the rest in another.
    pub fn leave(&mut self, reader: u64, oldest: Ending, rest: Ending) {
        let leases = self.readers.remove(&reader).unwrap().leases.into_values();
        leases.enumerate().for_each(|(at, it)| self.end(it, if at == 0 { oldest } else { rest }));
    }

    /// Ends ack timeouts and delays, which any entry does.
    pub fn wake(&mut self) {
        let (Mix { ack_timeout_ms, crash_age_ms, .. }, now_ms) = (self.mix, self.now_ms);
        let is_late = |it: &Lease| ack_timeout_ms > 0 && it.since_ms + ack_timeout_ms <= now_ms;
        while let Some((&late, _)) =
            self.readers.iter().find(|(_, it)| it.leases.values().any(is_late))
        {
            self.leave(late, Ending::Failed, Ending::Returned);
        }
        for name in ALL {
            let mut dead = Vec::new();
            for (&number, stay) in &mut self.of(name).stays {
                let Stand::Delayed { until_ms, verdict } = stay.stand else { continue };
                let is_old = now_ms - stay.sent.time_ms >= crash_age_ms;
                match verdict {
                    _ if until_ms > now_ms => {}
                    Verdict::Again => stay.stand = Stand::Ready,
                    Verdict::DeadIfOld if !is_old => stay.stand = Stand::Ready,
                    _ => dead.push((number, stay.sent.clone())),
                }
            }
            for (number, sent) in dead {
                self.consume(name, number);
                Mix::dead_letter(name)
                    .into_iter()
                    .for_each(|to| self.arrive(to, sent.clone().passed_on()));
            }
        }
    }

    pub fn expire(&mut self, name: Name, number: u64) {
        let stay = self.of(name).stays.remove(&number).unwrap();
        if name == QUEUE && self.mix.keeps_expired {
            self.arrive(STALE, stay.sent.passed_on());
        }
    }

    /// Does what only a sweep does.
    pub fn sweep(&mut self) {
        let (now_ms, timeout_ms) = (self.now_ms, self.mix.transaction_timeout_ms);
        let is_idle = |it: &Transaction| !it.is_prepared && it.active_ms + timeout_ms <= now_ms;
        while let Some((&idle, _)) = self.transactions.iter().find(|(_, it)| is_idle(it)) {
            self.conclude(idle, false);
        }
        for name in ALL {
            let due = self.of(name).scheduled.extract_if(.., |sent| sent.due_ms <= now_ms);
            due.collect::<Vec<_>>().into_iter().for_each(|sent| self.place(name, sent));
            let mut expired = Vec::new();
            for (&number, stay) in &mut self.of(name).stays {
                if stay.check_ms.is_some_and(|check_ms| check_ms <= now_ms) {
                    stay.check_ms = Some((now_ms + RECHECK_MS).next_multiple_of(SECOND));
                    expired.extend(stay.is_idle().then_some(number));
                }
            }
            expired.into_iter().for_each(|number| self.expire(name, number));
        }
        for (name, retention_ms) in [(TOPIC, RETENTION_MS), (WILDCARD, 0)] {
            while let Some(oldest) = self.of(name).stays.first_entry()
                && oldest.get().stand == Stand::Consumed
                && oldest.get().placed_ms + retention_ms <= now_ms
            {
                oldest.remove();
            }
        }
        self.history.retain(|_, (_, until_ms)| *until_ms > now_ms);
    }
}
