//! Random operations against a simple model, under crashes and failing I/O. Nothing confirmed may
//! be lost, every operation is all or nothing, and no crash may look like damage.
//!
//! `HOLDFAST_SEED=N` replays one seed, and `HOLDFAST_SEEDS=N` runs that many.

mod model;
mod operations;
mod world;

use std::ops::Range;

use self::world::World;
use super::memory_disk::Fault;

/// Names the run when it panics.
struct Replay(String);

impl Drop for Replay {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("replay with {}", self.0);
        }
    }
}

fn seeds(default_count: u64) -> Range<u64> {
    let number = |name| Some(std::env::var(name).ok()?.parse::<u64>().expect("a number"));
    let all = || 0..number("HOLDFAST_SEEDS").unwrap_or(default_count);
    number("HOLDFAST_SEED").map_or_else(all, |seed| seed..seed + 1)
}

#[test]
fn the_journal_follows_its_model_through_random_faults() {
    for seed in seeds(150) {
        let _replay = Replay(format!("HOLDFAST_SEED={seed}"));
        let mut world = World::new(seed, true);
        for _ in 0..100 {
            if world.disk.state().fault.is_none() && world.random.u8(..4) == 0 {
                world.arm_random_fault();
            }
            world.step();
        }
        world.restart(Vec::new());
    }
}

#[test]
fn the_journal_follows_its_model_through_a_fault_at_every_step() {
    // Returns whether the run was long enough to reach the fault.
    let run = |seed, step, fault| {
        let _replay = Replay(format!("HOLDFAST_SEED={seed} ({fault:?} at step {step})"));
        let mut world = World::new(seed, false);
        world.disk.fail_in(step, fault);
        (0..25).for_each(|_| world.step());
        let reached = world.disk.state().fault.take().is_none();
        world.restart(Vec::new());
        reached
    };
    for seed in seeds(6) {
        for fault in [Fault::Crash, Fault::Error, Fault::Full] {
            assert!((0..).take_while(|step| run(seed, *step, fault)).count() > 0);
        }
    }
}
