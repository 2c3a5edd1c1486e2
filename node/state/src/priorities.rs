//! A queue keeps each priority in a partition of its own, so that none is ever searched for. The
//! default comes first, and a queue that never sees another priority has only that partition.

use holdfast_client::proto::Handling;

use crate::format::{Cursor, Destination, Partition};

pub const COUNT: usize = 10;

/// The partitions, from the highest priority down.
const ORDER: [usize; COUNT] = [5, 4, 3, 2, 1, 0, 9, 8, 7, 6];

pub fn partition_of(priority: Option<u32>) -> usize {
    ORDER[COUNT - 1 - (priority.unwrap_or(Handling::DEFAULT_PRIORITY) as usize).min(COUNT - 1)]
}

/// Those of a queue's partitions that exist, from the highest priority down.
pub fn in_order(partitions: usize) -> impl Iterator<Item = usize> {
    ORDER.into_iter().filter(move |&number| number < partitions)
}

/// Sorts partitions from the highest priority down.
pub fn rank(partition: u32) -> usize {
    ORDER.iter().position(|&number| number == partition as usize).unwrap_or(COUNT)
}

impl Destination {
    pub(crate) fn grow_to(&mut self, partitions: usize) {
        if partitions > self.partitions.len() {
            self.partitions.resize(partitions, Partition::default());
            for subscription in self.subscriptions.values_mut() {
                subscription.cursors.resize(partitions, Cursor::default());
            }
        }
    }
}
