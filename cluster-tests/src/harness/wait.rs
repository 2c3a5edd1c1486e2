//! Waits on conditions.

use std::{
    thread,
    time::{Duration, Instant},
};

/// How long anything may take before it counts as stuck. It is no measure of speed.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Polls until there is a value. `what` completes "waiting for".
#[track_caller]
pub fn wait_for<T>(what: &str, mut poll: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = poll() {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "gave up after {PATIENCE:?} of waiting for {what}");
        thread::sleep(
            (start.elapsed() / 8).clamp(Duration::from_millis(2), Duration::from_millis(200)),
        );
    }
}

/// Polls until the condition holds.
#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}
