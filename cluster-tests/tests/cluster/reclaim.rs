//! Disk use follows what is live, and comes back while the cluster is idle.

use std::os::unix::fs::MetadataExt;

use holdfast_client::Client;
use holdfast_cluster_tests::harness::{Cluster, damage, wait_until};

use crate::lines::{LINE_BYTES, assert_holds, lines, send};

const SEGMENT_BYTES: u64 = 1 << 20;
const SENT: u64 = 24_000;

fn without_history() -> Cluster {
    let cluster = Cluster::start();
    cluster.cli("settings edit --history off").ok();
    cluster
}

/// Waits until every node's journal, spare files included, is within twice what is live and a few
/// segments.
#[track_caller]
fn wait_for_bound(cluster: &Cluster, live_lines: u64) {
    let bound = 2 * live_lines * LINE_BYTES + 6 * SEGMENT_BYTES;
    assert!(bound < SENT * LINE_BYTES, "the bound would hold with no reclaim at all");
    for node in cluster.nodes() {
        wait_until(&format!("the journal of {node:?} to shrink to {bound} bytes"), || {
            let files = damage::files(&node.data_dir().join("journal"));
            let sizes = files.iter().filter_map(|file| Some(file.metadata().ok()?.blocks() * 512));
            sizes.sum::<u64>() <= bound
        });
    }
}

/// Acks, in a random order, all but the lines that `keep` picks.
async fn disk_follows_what_is_live(keep: impl Fn(u64) -> bool) {
    let cluster = without_history();
    send(&cluster, "sparse", 0..SENT);
    let client = Client::connect(cluster.servers()).await.unwrap();
    let consumer = client.consumer("sparse").prefetch(SENT as u32).prefetch_bytes(u64::MAX);
    let mut consumer = consumer.limit(SENT).attach().await.unwrap();
    let mut done = Vec::new();
    for number in 0..SENT {
        let delivery = consumer.receive().await.unwrap().unwrap();
        done.extend((!keep(number)).then_some(delivery));
    }
    fastrand::Rng::with_seed(1).shuffle(&mut done);
    done.into_iter().for_each(|delivery| drop(delivery.ack()));
    consumer.close().await.unwrap();

    let kept = || (0..SENT).filter(|number| keep(*number));
    wait_for_bound(&cluster, kept().count() as u64);
    cluster.kill_all();
    cluster.start_all();
    assert_holds(&cluster, "sparse", kept());
    cluster.verify();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_few_old_messages_do_not_pin_their_segments() {
    disk_follows_what_is_live(|number| number % 500 == 0).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn disk_use_is_bounded_when_acks_leave_every_segment_partly_live() {
    disk_follows_what_is_live(|number| number % 5 == 0).await;
}

#[test]
fn what_is_emptied_by_any_path_is_empty_on_every_node_and_leaves_the_disk() {
    let cluster = without_history();
    cluster.cli("topic create expired").ok();
    for name in ["acked", "purged", "deleted", "expired"] {
        send(&cluster, name, 0..SENT / 3);
    }
    cluster.cli(&format!("receive acked --count {}", SENT / 3)).ok();
    cluster.cli("queue purge purged --yes").ok();
    cluster.cli("queue delete deleted --yes").ok();
    cluster.cli("topic edit expired --retention 1s").ok();
    // Each of these alone would take the journal past its bound.
    cluster.cli("send timed-out --ttl 1s").stdin(lines("timed-out", 0..SENT / 3)).ok();
    send(&cluster, "rejected", 0..SENT / 3);
    cluster.cli(&format!("receive rejected --count {} --settle reject", SENT / 3)).ok();
    wait_until("the dead letters", || cluster.held("queue", "rejected") == 0);
    assert_eq!(cluster.cli("queue move DLQ --to acked").json()["moved"], SENT / 3);
    cluster.cli(&format!("receive acked --count {}", SENT / 3)).ok();
    wait_for_bound(&cluster, 0);

    for node in cluster.nodes() {
        cluster.lead_from(node);
        for queue in ["acked", "purged", "timed-out", "rejected", "DLQ"] {
            assert_holds(&cluster, queue, []);
        }
        assert_eq!(cluster.held("topic", "expired"), 0);
        cluster.cli("queue show deleted").fails(1);
    }
    cluster.verify();
}
