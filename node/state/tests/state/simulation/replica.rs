//! A second machine, which applies the same log but commits, crashes and replays at random.

use fastrand::Rng;
use holdfast_state::{Machine, format::Digest};

use crate::driver::{Logged, apply};

pub fn digest(machine: &mut Machine) -> Digest {
    machine.view().unwrap().digest(|_, _| Vec::new()).unwrap()
}

/// A crash loses everything since the last checkpoint.
pub fn replay_with_crashes(log: &[Logged], random: &mut Rng) -> Digest {
    let scratch = tempfile::tempdir().unwrap();
    let mut machine = Machine::open(&scratch.path().join("first"), true).unwrap();
    let (mut next, mut checkpoint) = (0, None);
    for step in 0.. {
        let Some(entry) = log.get(next) else { break };
        apply(&mut machine, next, entry);
        next += 1;
        match random.u16(0..300) {
            0..20 => drop(machine.commit().unwrap()),
            20 => {
                let folder = checkpoint.insert(scratch.path().join(step.to_string()));
                machine.commit().unwrap().checkpoint(folder).unwrap()
            }
            21..26 if checkpoint.is_some() => {
                machine = Machine::open(&checkpoint.take().unwrap(), false).unwrap();
                next = machine.progress().index() as usize + 1;
            }
            _ => {}
        }
    }
    digest(&mut machine)
}
