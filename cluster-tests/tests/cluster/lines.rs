//! Numbered lines to send, and ways to see what has become of them.

use holdfast_cluster_tests::harness::{Cluster, Node, damage, wait_for, wait_until};

/// The bytes of each line, without its end.
pub const LINE_BYTES: u64 = 1000;

/// How a line begins. Nothing else contains this text.
pub fn marker(queue: &str, number: u64) -> String {
    format!("<{queue} {number}>")
}

pub fn lines(queue: &str, numbers: impl IntoIterator<Item = u64>) -> String {
    let padding = ".".repeat(LINE_BYTES as usize);
    let line = |number| {
        let marker = marker(queue, number);
        format!("{marker}{}\n", &padding[marker.len()..])
    };
    numbers.into_iter().map(line).collect()
}

#[track_caller]
pub fn send(cluster: &Cluster, queue: &str, numbers: impl IntoIterator<Item = u64>) {
    cluster.cli("send").arg(queue).stdin(lines(queue, numbers)).ok();
}

/// The queue must hold exactly these lines, in order. It keeps them.
#[track_caller]
pub fn assert_holds(cluster: &Cluster, queue: &str, numbers: impl IntoIterator<Item = u64>) {
    let held = cluster.cli("queue peek --count 1000000").arg(queue).json_lines();
    let expected = lines(queue, numbers);
    for (place, (held, expected)) in held.iter().zip(expected.lines()).enumerate() {
        assert_eq!(held["body"], expected, "place {place} of {queue}");
    }
    assert_eq!(held.len(), expected.lines().count(), "the length of {queue}");
}

/// Purges a queue, and waits until the segment that holds one of its lines has left these nodes.
#[track_caller]
pub fn purge_from_disk(cluster: &Cluster, nodes: &[&Node], queue: &str, number: u64) {
    let segment_on = |node: &&Node| {
        wait_for(&format!("the line to reach {node:?}"), || {
            damage::places_of(&node.data_dir(), &marker(queue, number)).into_iter().next()
        })
    };
    let segments: Vec<_> = nodes.iter().map(segment_on).collect();
    cluster.cli("queue purge --yes").arg(queue).ok();
    for (segment, _) in segments {
        wait_until(&format!("{segment:?} to be reclaimed"), || !segment.exists());
    }
}

/// Makes these nodes purge their logs past everything so far, so that any other node can only
/// catch up from a snapshot.
#[track_caller]
pub fn purge_logs(cluster: &Cluster, nodes: &[&Node]) {
    // More than is held back for a member that is down.
    cluster.cli("queue create passing --history off").ok();
    send(cluster, "passing", 0..8000);
    purge_from_disk(cluster, nodes, "passing", 1500);
}

/// What a queue holds, a line for each message, in the order of delivery.
#[track_caller]
pub fn peek(cluster: &Cluster, queue: &str) -> String {
    cluster.cli("queue peek --count 1000").arg(queue).ok()
}
