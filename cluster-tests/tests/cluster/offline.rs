//! A folder alone is enough to see and recover what the cluster stored, and the archive gets what
//! leaves history.

use std::{
    fs,
    path::{Path, PathBuf},
};

use holdfast_cluster_tests::harness::{Cli, Cluster, Node, Options, damage, wait_until};
use serde_json::Value;

use crate::lines::{assert_holds, lines, marker, purge_logs, send};

fn print(folder: &Path, flags: &str) -> Cli {
    Cli::new(&format!("data print {flags} --journal")).arg(folder)
}

fn bodies(messages: &[Value]) -> String {
    messages.iter().map(|message| format!("{}\n", message["body"].as_str().unwrap())).collect()
}

/// Copies a killed node's journal folder, and nothing else, to a place of its own.
fn copy_journal(cluster: &Cluster, node: &Node) -> PathBuf {
    let copy = cluster.folder().join(format!("copy of {}", node.name));
    fs::create_dir(&copy).unwrap();
    for file in damage::files(&node.data_dir().join("journal")) {
        fs::copy(&file, copy.join(file.file_name().unwrap())).unwrap();
    }
    copy
}

fn contents(folder: &Path) -> Vec<(Vec<u8>, PathBuf)> {
    damage::files(folder).into_iter().map(|file| (fs::read(&file).unwrap(), file)).collect()
}

#[test]
fn a_killed_nodes_journal_is_printed_and_recovered_into_a_cluster_that_grows() {
    let cluster = Cluster::start();
    cluster.cli("topic create events --partitions 3").ok();
    cluster.cli("queue create small --max-messages 1").ok();
    send(&cluster, "orders", 0..1500);
    cluster.cli("receive orders --count 500").ok();
    let former = cluster.leader();
    former.kill();
    for body in ["secret", "duplicate"] {
        cluster
            .cli("send events --duplicate-id secret --key secret --header card=secret")
            .arg(body)
            .ok();
    }
    cluster.cli("send small stored").ok();
    cluster.cli("send small refused").fails(1);
    // So that the former leader can only catch up from a checkpoint.
    purge_logs(&cluster, &cluster.others(former));
    former.start();
    send(&cluster, "orders", 1500..1600);
    cluster.verify();
    let searched = cluster.cli("history search").json_lines();
    let refusal = Cli::new("data recover --journal").arg(former.data_dir().join("journal"));
    assert!(refusal.arg("--target").arg(cluster.folder().join("new")).fails(1).contains("in use"));
    wait_until("the former leader to rebuild its index", || {
        print(&former.data_dir(), "--destination events").run().stdout.contains("secret")
    });
    cluster.kill_all();

    let copies = cluster.nodes().iter().map(|node| copy_journal(&cluster, node));
    let copies: Vec<_> = copies.collect();
    for copy in &copies {
        let mut printed = print(copy, "").json_lines();
        printed.retain(|message| message["destination"] != "passing");
        assert!(printed == searched, "{copy:?} differs from a search of history");
    }
    let source = &copies[0];
    let unconsumed = print(source, "--destination orders --unconsumed").json_lines();
    assert!(bodies(&unconsumed) == lines("orders", 500..1600));
    for format in ["", "--json"] {
        let hidden = print(source, &format!("--safe --key secret {format}")).ok();
        assert!(hidden.lines().count() == 1 && !hidden.contains("secret"), "{hidden}");
    }

    let new = Options { nodes: 1, spares: 1, ..Options::default() }.prepare();
    let (first, second) = (&new.nodes()[0], &new.spares()[0]);
    damage::flip_bit_in(source, &marker("orders", 7));
    let before = contents(source);
    let recover =
        || Cli::new("data recover --journal").arg(source).arg("--target").arg(first.data_dir());
    assert!(recover().fails(4).contains("of orders is damaged or missing"));
    assert!(recover().fails(1).contains("not empty"));
    assert!(contents(source) == before, "the source changed");
    new.start_all();
    new.cli(&format!("cluster member add {} {}", second.name, second.peer)).ok();
    second.start();
    send(&new, "orders", 1600..1601);
    new.verify();
    new.lead_from(second);
    assert_holds(&new, "orders", (0..1601).filter(|number| *number != 7));
    let received = new.cli("receive events --from earliest --count 1").json_lines();
    let original = searched.iter().find(|message| message["destination"] == "events").unwrap();
    for key in ["id", "timestamp", "key", "headers", "body", "partition"] {
        assert_eq!(received[0][key], original[key], "{key}");
    }
}

#[test]
fn every_archive_gets_what_leaves_history_across_a_failover_and_a_time_of_being_unwritable() {
    let cluster = Options { config: "archive-dir = \"archive\"", ..Options::default() }.start();
    let archive = |node: &Node| node.config().with_file_name("archive");
    let blocked = cluster.follower();
    fs::write(archive(blocked), "in the way").unwrap();
    let periods = [("brief", "1s"), ("lasting", "forever"), ("never", "off")];
    for (queue, period) in periods {
        cluster.cli(&format!("queue create {queue} --history {period}")).ok();
    }
    for round in 0..3 {
        periods.iter().for_each(|(queue, _)| send(&cluster, queue, round * 400..(round + 1) * 400));
    }
    cluster.cli("send brief fleeting --non-persistent").ok();
    cluster.cli("send brief erased --key erased").ok();
    cluster.cli("erase --key erased --yes").run();
    cluster.leader().restart();
    cluster.wait_until_healthy();
    for (queue, _) in periods {
        cluster.cli("queue purge --yes").arg(queue).ok();
    }

    wait_until("an alert", || {
        blocked.status().is_some_and(|it| it.alerts.iter().any(|it| it.kind == "reclaim-waiting"))
    });
    assert!(!damage::places_of(&blocked.data_dir(), &marker("brief", 0)).is_empty());
    blocked.kill();
    fs::remove_file(archive(blocked)).unwrap();
    blocked.start();
    for node in cluster.nodes() {
        wait_until(&format!("the expired history to leave {node:?}"), || {
            damage::places_of(&node.data_dir(), "<brief ").is_empty()
        });
        let archived = print(&archive(node), "").json_lines();
        assert!(bodies(&archived) == lines("brief", 0..1200), "the archive of {node:?}");
    }
    cluster.verify();
}
