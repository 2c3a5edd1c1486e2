//! Bytes that were erased, or have expired, leave every file of every node.

use std::{fs, path::PathBuf};

use holdfast_cluster_tests::harness::{Cluster, Node, Options, damage, wait_until};
use serde_json::json;

use crate::lines::{assert_holds, marker, send};

const SECRET: &str = "<the secret>";

/// Every file of a node that has this text anywhere, apart from its archive.
pub fn files_with(node: &Node, text: &str) -> Vec<PathBuf> {
    let folders = [node.data_dir(), node.config().with_file_name("history")];
    let has_text = |file: &PathBuf| {
        fs::read(file).is_ok_and(|bytes| memchr::memmem::find(&bytes, text.as_bytes()).is_some())
    };
    folders.iter().flat_map(|folder| damage::files(folder)).filter(has_text).collect()
}

fn has_secret_in(node: &Node, part_of_path: &str) -> bool {
    files_with(node, SECRET).iter().any(|file| file.to_string_lossy().contains(part_of_path))
}

fn send_secret(cluster: &Cluster, queue: &str) {
    let send = cluster
        .cli("send --duplicate-id once --key subject --header who=ada")
        .arg(queue)
        .arg(SECRET);
    send.arg("--header").arg(format!("customer={SECRET}")).ok();
}

#[test]
fn an_erased_message_leaves_every_file_of_every_node_and_an_absent_ones_on_its_return() {
    let config = "history-dir = \"history\"\narchive-dir = \"archive\"";
    let cluster = Options { config, ..Options::default() }.start();
    for queue in ["consumed", "held", "forgotten"] {
        cluster.cli("queue create --trace-headers who,customer").arg(queue).ok();
    }
    cluster.cli("queue edit forgotten --history off").ok();
    send_secret(&cluster, "consumed");
    send(&cluster, "consumed", 0..1500);
    cluster.cli("receive consumed --count 1501").ok();
    send_secret(&cluster, "held");
    send(&cluster, "held", 0..1500);
    for node in cluster.nodes() {
        wait_until(&format!("the secret to spread on {node:?}"), || {
            ["/history/", "/journal/", ".sst"].iter().all(|place| has_secret_in(node, place))
        });
    }
    // Dead on arrival, in another segment than the original, and known to no state.
    send_secret(&cluster, "held");
    send(&cluster, "held", 1500..3000);
    // Dead before the erase, in a segment that is recycled.
    send_secret(&cluster, "forgotten");
    send(&cluster, "forgotten", 0..2500);
    cluster.cli("receive forgotten --count 2501").ok();

    let absent = cluster.leader();
    absent.kill();
    // By a traced header, which is all that is left of the dead one.
    let erased = cluster.cli("erase --yes --where").arg("who = 'ada'").json();
    let survivors = cluster.others(absent);
    for node in &survivors {
        assert_eq!(files_with(node, SECRET), [] as [PathBuf; 0]);
        let archive = erased["archives"][&node.name].as_str();
        assert!(archive.is_some_and(|folder| folder.ends_with("archive")), "{erased}");
    }
    assert_eq!(erased["messages"], 3);
    assert_eq!(erased["clean_nodes"], json!([survivors[0].name, survivors[1].name]));
    assert_eq!(erased["pending_nodes"], json!([absent.name]));

    assert!(has_secret_in(absent, "/history/") && has_secret_in(absent, ".sst"));
    absent.start();
    wait_until("the catch-up", || absent.log().contains("caught up to entry"));
    absent.restart();
    wait_until("the erasure", || absent.log().contains("have left this node"));
    assert_eq!(files_with(absent, SECRET), [] as [PathBuf; 0]);
    cluster.lead_from(absent);
    assert_holds(&cluster, "held", 0..3000);
    assert!(!files_with(absent, &marker("consumed", 0)).is_empty());
    cluster.verify();
}

#[test]
fn a_node_that_returns_before_the_others_have_purged_erases_too() {
    let cluster = Cluster::start();
    cluster.cli("queue create held --trace-headers customer").ok();
    send_secret(&cluster, "held");
    send(&cluster, "held", 0..10);
    let (leader, absent) = (cluster.leader(), cluster.follower());
    wait_until("the secret to be flushed", || has_secret_in(absent, ".sst"));
    absent.pause();
    let erase = leader.cli("erase --key subject --yes").spawn();
    wait_until("the erase to commit", || leader.cli("queue show held").json()["messages"] == 10);
    absent.resume();
    erase.finish();
    for node in cluster.nodes() {
        wait_until("the erasure", || node.log().contains("have left this node"));
        assert_eq!(files_with(node, SECRET), [] as [PathBuf; 0]);
    }
    assert_holds(&cluster, "held", 0..10);
    cluster.verify();
}

#[test]
fn an_expired_message_leaves_segments_that_are_otherwise_live_and_the_active_one() {
    let cluster = Cluster::start();
    cluster.cli("topic create brief --history off").ok();
    for lines in [0..1500, 1500..1510] {
        cluster.cli("send brief").arg(SECRET).ok();
        send(&cluster, "lasting", lines);
    }
    let first = cluster.leader();
    assert_eq!(damage::places_of(&first.data_dir(), SECRET).len(), 2);
    first.restart();
    cluster.cli("send brief").arg(SECRET).ok();
    cluster.cli("topic edit brief --retention 1s").ok();
    for node in cluster.nodes() {
        wait_until(&format!("{node:?} to drop it"), || files_with(node, SECRET).is_empty());
    }
    assert_holds(&cluster, "lasting", 0..1510);
    cluster.verify();
}
