//! Numbered lines to send, and ways to see what has become of them.

use holdfast_cluster_tests::harness::{Cluster, Node, damage, wait_until};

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

/// Waits until a line's bytes are in none of the node's segments.
#[track_caller]
pub fn wait_until_off_disk(node: &Node, queue: &str, number: u64) {
    wait_until(&format!("line {number} of {queue} to leave the disk of {node:?}"), || {
        damage::places_of(&node.data_dir(), &marker(queue, number)).is_empty()
    });
}

/// Makes these nodes purge their logs past everything so far, so that any other node can only
/// catch up from a snapshot.
#[track_caller]
pub fn purge_logs(cluster: &Cluster, nodes: &[&Node]) {
    send(cluster, "passing", 0..4000);
    cluster.cli("queue purge passing --yes").ok();
    nodes.iter().for_each(|node| wait_until_off_disk(node, "passing", 0));
}
