//! Hints for reclaim: where in the log bodies have died. Local to a node, and not state.

use std::{collections::BTreeMap, ops::Range};

/// What a part takes on disk beyond the message's own size, at a generous guess.
const PART_OVERHEAD_BYTES: u64 = 64;
/// Hints are merged into coarser ranges beyond this many.
const HINTS: usize = 1 << 14;

#[derive(Default)]
pub struct Released {
    /// By log index, shifted right by `shift`.
    bytes: BTreeMap<u64, u64>,
    shift: u32,
}

impl Released {
    pub fn add(&mut self, index: u64, messages: u64, bytes: u64) {
        if messages == 0 {
            return;
        }
        *self.bytes.entry(index >> self.shift).or_default() +=
            bytes + messages * PART_OVERHEAD_BYTES;
        while self.bytes.len() > HINTS {
            self.shift += 1;
            for (bucket, bytes) in std::mem::take(&mut self.bytes) {
                *self.bytes.entry(bucket >> 1).or_default() += bytes;
            }
        }
    }

    pub fn take(&mut self) -> Vec<(Range<u64>, u64)> {
        let Self { bytes, shift } = std::mem::take(self);
        bytes
            .into_iter()
            .map(|(bucket, bytes)| (bucket << shift..(bucket + 1) << shift, bytes))
            .collect()
    }
}
