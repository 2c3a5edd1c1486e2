//! Cluster time: the median of the voters' clocks, while a majority of them agrees with it.
//! Otherwise it runs on at the monotonic rate, so one wrong clock cannot move it. It never goes back.

use std::time::{Duration, Instant, SystemTime};

/// Clocks this close agree. It allows for the delay of a reading, too.
pub const TOLERANCE_MS: u64 = 2000;
/// How long a starting node waits for a third opinion when the first two differ.
const PATIENCE: Duration = Duration::from_secs(2);
/// Time that has got ahead gives up at most one part in this many until it is right.
const SLEW: u32 = 20;

pub fn wall_clock_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64)
}

pub struct Clock {
    /// The time at `anchored`, since 1970.
    anchor: Duration,
    anchored: Instant,
    /// When the voters last agreed.
    steered: Instant,
    latest_ms: u64,
    settled: bool,
    /// Since when a majority has answered without agreeing.
    disputed_since: Option<Instant>,
}

impl Clock {
    pub fn new(now: Instant) -> Self {
        Self {
            anchor: Duration::ZERO,
            anchored: now,
            steered: now,
            latest_ms: 0,
            settled: false,
            disputed_since: None,
        }
    }

    /// Until then the time must not be stamped on anything.
    pub fn is_settled(&self) -> bool {
        self.settled
    }

    /// `floor_ms` is the latest time that any leader is known to have stamped.
    pub fn now_ms(&mut self, now: Instant, floor_ms: u64) -> u64 {
        let mut running = self.run_to(now);
        // This node's own stamps are no news, and would undo its slowing down.
        if floor_ms > self.latest_ms.max(running.as_millis() as u64) {
            running = Duration::from_millis(floor_ms);
            (self.anchor, self.anchored) = (running, now);
        }
        self.latest_ms = self.latest_ms.max(running.as_millis() as u64);
        self.latest_ms
    }

    /// Takes what the reachable voters' clocks show now.
    pub fn adjust(
        &mut self,
        now: Instant,
        mut readings_ms: Vec<u64>,
        voters: usize,
        floor_ms: u64,
    ) {
        if readings_ms.len() * 2 <= voters {
            return;
        }
        readings_ms.sort_unstable();
        // The lower of two, since time that is late expires nothing early.
        let median = readings_ms[(readings_ms.len() - 1) / 2];
        let agreeing =
            readings_ms.iter().filter(|reading| reading.abs_diff(median) <= TOLERANCE_MS);
        if agreeing.count() * 2 > voters {
            self.disputed_since = None;
        } else {
            let patient = now - *self.disputed_since.get_or_insert(now) < PATIENCE;
            if self.settled || patient {
                return;
            }
            // A new cluster has no time to run on from.
            if floor_ms > 0 {
                self.settled = true;
                return;
            }
        }
        let allowance = now.saturating_duration_since(self.steered) / SLEW;
        let slowest = self.run_to(now).saturating_sub(allowance);
        self.anchor = Duration::from_millis(median).max(slowest);
        (self.anchored, self.steered, self.settled) = (now, now, true);
    }

    fn run_to(&self, now: Instant) -> Duration {
        self.anchor + now.saturating_duration_since(self.anchored)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: u64 = 1_800_000_000_000;
    const YEAR: u64 = 365 * 86_400_000;

    fn after(start: Instant, seconds: u64) -> Instant {
        start + Duration::from_secs(seconds)
    }

    #[test]
    fn one_wrong_clock_of_three_is_outvoted() {
        for wrong in [NOW + YEAR, NOW - YEAR] {
            let start = Instant::now();
            let mut clock = Clock::new(start);
            clock.adjust(start, vec![wrong, NOW], 3, 0);
            assert!(!clock.is_settled());
            clock.adjust(start, vec![wrong, NOW, NOW], 3, 0);
            assert!(clock.is_settled());
            assert_eq!(clock.now_ms(start, 0), NOW);
        }
    }

    #[test]
    fn without_agreement_time_runs_on_at_the_monotonic_rate() {
        let start = Instant::now();
        let mut clock = Clock::new(start);
        clock.adjust(start, vec![NOW; 3], 3, 0);
        clock.adjust(after(start, 5), vec![NOW + YEAR], 3, 0);
        clock.adjust(after(start, 5), vec![NOW + YEAR, NOW + 2 * YEAR], 3, 0);
        clock.adjust(after(start, 9), vec![NOW + YEAR, NOW + 2 * YEAR], 3, 0);
        assert_eq!(clock.now_ms(after(start, 10), 0), NOW + 10_000);
    }

    #[test]
    fn a_restart_without_agreement_goes_on_from_the_log() {
        let start = Instant::now();
        let mut clock = Clock::new(start);
        for seconds in [0, 3] {
            clock.adjust(after(start, seconds), vec![NOW + YEAR, NOW + 2 * YEAR], 3, NOW);
        }
        assert!(clock.is_settled());
        assert_eq!(clock.now_ms(after(start, 3), NOW), NOW);
        assert_eq!(clock.now_ms(after(start, 4), NOW), NOW + 1000);
    }

    #[test]
    fn clocks_that_all_step_back_slow_time_without_stopping_it() {
        let start = Instant::now();
        let mut clock = Clock::new(start);
        clock.adjust(start, vec![NOW; 3], 3, 0);
        let stamped = clock.now_ms(after(start, 20), 0);
        clock.adjust(after(start, 20), vec![NOW - YEAR; 3], 3, stamped);
        assert_eq!(clock.now_ms(after(start, 20), stamped), NOW + 20_000);
        assert_eq!(clock.now_ms(after(start, 30), stamped), NOW + 29_000);
    }
}
