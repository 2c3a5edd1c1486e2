//! History and all that hangs on it. Each test makes several checks of one cluster, on both sides
//! of a failover, and ends by comparing the replicas.

mod compaction;
mod disk;
mod erase;
mod limits;
mod logs;
mod placed_later;
mod replay;
mod search;
mod trace;

use std::ops::Range;

use holdfast_cluster_tests::harness::{Cluster, Node, damage, wait_until};
use serde_json::Value;

use crate::lines::{lines, marker, send};

#[track_caller]
fn consume(cluster: &Cluster, queue: &str, count: u64) -> String {
    cluster.cli(&format!("receive {queue} --count {count}")).ok()
}

/// Sends numbered lines and consumes them, so that only history has them.
#[track_caller]
fn pass(cluster: &Cluster, queue: &str, numbers: Range<u64>) {
    send(cluster, queue, numbers.clone());
    consume(cluster, queue, numbers.end - numbers.start);
}

#[track_caller]
fn search(cluster: &Cluster, flags: &str) -> Vec<Value> {
    cluster.cli(&format!("history search {flags}")).json_lines()
}

/// One key of each object, as text.
fn each<'a>(objects: impl IntoIterator<Item = &'a Value>, key: &str) -> Vec<&'a str> {
    objects.into_iter().map(|object| text(&object[key])).collect()
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

#[track_caller]
fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is not a list"))
}

#[track_caller]
fn in_history(cluster: &Cluster, queue: &str) -> u64 {
    search(cluster, &format!("--destination {queue}")).len() as u64
}

/// History must have exactly these lines of the queue, in order.
#[track_caller]
fn assert_history(cluster: &Cluster, queue: &str, numbers: Range<u64>) {
    let found = search(cluster, &format!("--destination {queue}"));
    let expected = lines(queue, numbers.clone());
    let same = each(&found, "body").into_iter().eq(expected.lines());
    assert!(same, "the history of {queue} has {} lines, and not {numbers:?}", found.len());
}

/// What a search says on stderr.
#[track_caller]
fn warnings(cluster: &Cluster, flags: &str) -> String {
    cluster.cli(&format!("history search {flags}")).run().exited(0).stderr
}

/// Waits until no segment of the node has the line.
#[track_caller]
fn wait_until_off_disk(node: &Node, queue: &str, number: u64) {
    wait_until(&format!("line {number} of {queue} to leave the disk of {node:?}"), || {
        damage::places_of(&node.data_dir(), &marker(queue, number)).is_empty()
    });
}
