//! Turns a seed into rounds of faults. The seed fixes the faults and their spacing, but not how
//! the cluster's own timing falls among them.

use std::time::Duration;

use crate::harness::damage::Damage;

/// Something that happens to one node, or to all.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fault {
    /// SIGKILL; it stays down for the round.
    Kill,
    /// SIGKILL for every node that is up, and an immediate start.
    KillAll,
    Pause,
    /// SIGTERM, and an immediate start.
    Restart,
    /// No traffic to or from the other nodes.
    Isolate,
    /// It hears nothing from the other nodes, which hear it.
    Deafen,
    /// The other nodes hear nothing from it, but it hears them.
    Mute,
    /// No traffic between it and one other node.
    CutLink,
    /// Its connections with one other node are reset.
    ResetLink,
    /// It starts again with an empty data folder.
    Wipe,
    /// It starts again with one file damaged.
    Corrupt(Damage),
}

const DECK: [Fault; 14] = [
    Fault::Kill,
    Fault::Kill,
    Fault::KillAll,
    Fault::Pause,
    Fault::Restart,
    Fault::Isolate,
    Fault::Deafen,
    Fault::Mute,
    Fault::CutLink,
    Fault::ResetLink,
    Fault::Wipe,
    Fault::Corrupt(Damage::FlipBit),
    Fault::Corrupt(Damage::Truncate),
    Fault::Corrupt(Damage::Delete),
];

impl Fault {
    pub(super) fn destroys_data(self) -> bool {
        matches!(self, Self::Wipe | Self::Corrupt(_))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Step {
    pub(super) fault: Fault,
    pub(super) at_leader: bool,
    /// For the choices that depend on what the step finds.
    pub(super) seed: u64,
    pub(super) then_wait: Duration,
}

/// Deals from a shuffled deck, so that even a short run has every kind of fault.
pub(super) struct Schedule {
    random: fastrand::Rng,
    deck: Vec<Fault>,
    dealt: usize,
}

impl Schedule {
    pub(super) fn new(seed: u64) -> Self {
        Self { random: fastrand::Rng::with_seed(seed), deck: Vec::new(), dealt: 0 }
    }

    pub(super) fn has_dealt_every_fault(&self) -> bool {
        self.dealt >= DECK.len()
    }

    /// Up to three faults that overlap. At most one destroys data, since losing two copies of
    /// three is beyond the guarantees.
    pub(super) fn round(&mut self) -> Vec<Step> {
        let mut steps = Vec::<Step>::new();
        for _ in 0..self.random.usize(1..=3) {
            if self.deck.is_empty() {
                self.deck = DECK.into();
                self.random.shuffle(&mut self.deck);
            }
            let destroyed = steps.iter().any(|step| step.fault.destroys_data());
            let Some(fault) = self.deck.pop_if(|fault| !(destroyed && fault.destroys_data()))
            else {
                break;
            };
            // Mostly within an election or just past it; sometimes long enough for sessions to end.
            let longest_ms = [300, 2000, 2000, 9000][self.random.usize(..4)];
            steps.push(Step {
                fault,
                at_leader: self.random.bool(),
                seed: self.random.u64(..),
                then_wait: Duration::from_millis(self.random.u64(..longest_ms)),
            });
        }
        self.dealt += steps.len();
        steps
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn short_run(seed: u64) -> Vec<Vec<Step>> {
        let mut schedule = Schedule::new(seed);
        std::iter::from_fn(|| (!schedule.has_dealt_every_fault()).then(|| schedule.round()))
            .collect()
    }

    #[test]
    fn the_seed_alone_decides_the_schedule() {
        assert_eq!(short_run(1), short_run(1));
        assert_ne!(short_run(1), short_run(2));
    }

    #[test]
    fn a_short_run_has_every_fault_and_never_destroys_two_copies() {
        for rounds in (0..100).map(short_run) {
            for fault in DECK {
                assert!(rounds.iter().flatten().any(|step| step.fault == fault), "{fault:?}");
            }
            for round in rounds {
                assert!(round.iter().filter(|step| step.fault.destroys_data()).count() <= 1);
            }
        }
    }
}
