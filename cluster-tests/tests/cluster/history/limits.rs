//! What history keeps, and for how long.

use holdfast_cluster_tests::harness::{Cluster, wait_until};

use super::*;

#[test]
fn a_period_is_fixed_when_a_message_is_written_unless_a_change_says_otherwise() {
    let cluster = Cluster::start();
    cluster.cli("policy set brief.# --history 1s").ok();
    cluster.cli("queue create forever --history forever").ok();
    cluster.cli("queue create off --history off").ok();
    cluster.cli("queue create forced --force-persistent on").ok();
    for queue in ["edited", "shop.eu", "plain", "forever", "off"] {
        pass(&cluster, queue, 0..10);
    }
    for queue in ["fleeting", "forced"] {
        cluster.cli(&format!("send {queue} x --non-persistent")).ok();
    }
    cluster.cli("queue edit edited --history 1s").ok();
    pass(&cluster, "edited", 10..20);
    send(&cluster, "brief.unread", 0..10);
    cluster.fail_over();

    wait_until("the period to end", || in_history(&cluster, "brief.unread") == 0);
    assert_eq!(cluster.held("queue", "brief.unread"), 10, "the end of history removed a backlog");
    assert!(warnings(&cluster, "--destination brief.*").contains("expired"));
    assert_history(&cluster, "edited", 0..10);
    assert_history(&cluster, "off", 0..0);
    assert!(warnings(&cluster, "--destination off").contains("never kept"));
    assert!(cluster.cli("queue show off").json()["history_complete_from"].is_null());
    assert_eq!((in_history(&cluster, "fleeting"), in_history(&cluster, "forced")), (0, 1));
    assert!(warnings(&cluster, "--destination fleeting").contains("1 non-persistent message"));

    for (change, queue, removed) in [
        ("queue edit edited --history 1s", "edited", 10),
        ("policy set shop.* --history 1s", "shop.eu", 10),
        ("settings edit --history off", "plain", 11),
    ] {
        let asked = cluster.cli(change).arg("--apply-to-existing").fails(2);
        assert!(asked.contains(&format!("removes {removed} messages")), "{change}: {asked}");
        assert_history(&cluster, queue, 0..10);
        cluster.cli(change).arg("--apply-to-existing").arg("--yes").ok();
        assert_history(&cluster, queue, 0..0);
    }
    cluster.cli("queue edit forever --apply-to-existing --yes").fails(2);
    let inherited = cluster.cli("queue edit edited --history inherit").json();
    assert_eq!(inherited["settings"]["history"], "off");

    assert_history(&cluster, "forever", 0..10);
    cluster.cli("settings edit --retention-cap 1s").ok();
    wait_until("the cap to end `forever`", || in_history(&cluster, "forever") == 0);
    cluster.verify();
}

#[test]
fn a_size_limit_evicts_the_oldest_of_its_own_and_says_so() {
    let cluster = Cluster::start();
    cluster.cli("settings edit --history-limit 250kB").ok();
    cluster.cli("queue create forever --history forever").ok();
    cluster.cli("queue create payments --history-bytes 1MB").ok();
    cluster.cli("queue create budget --history-bytes 150kB").ok();
    for queue in ["forever", "payments", "quiet", "budget"] {
        pass(&cluster, queue, 0..100);
    }
    assert_eq!(cluster.cli("cluster status").json()["alerts"], serde_json::json!([]));
    assert!(cluster.cli("queue show quiet").ok().contains("complete, "));
    cluster.fail_over();

    pass(&cluster, "budget", 100..200);
    for round in 0..3 {
        pass(&cluster, "noisy", round * 100..(round + 1) * 100);
    }
    wait_until("eviction", || in_history(&cluster, "noisy") <= 250);
    // Eviction takes whole batches, and a send may have been split into any number of them.
    for (queue, sent, kept) in [("noisy", 300, 200..=250), ("budget", 200, 100..=150)] {
        let left = in_history(&cluster, queue);
        assert!(kept.contains(&left), "{queue} has {left}");
        assert_history(&cluster, queue, sent - left..sent);
    }
    assert_history(&cluster, "quiet", 0..0);
    assert_history(&cluster, "forever", 0..100);
    assert_history(&cluster, "payments", 0..100);

    let status = cluster.cli("cluster status").json();
    let alerts = each(list(&status["alerts"]), "message").concat();
    assert!(alerts.contains("\"noisy\"") && !alerts.contains("payments"), "{alerts}");
    assert!(warnings(&cluster, "--destination noisy").contains("evicted"));
    let shown = cluster.cli("queue show noisy").json();
    let complete = format!("--destination noisy --since {}", text(&shown["history_complete_from"]));
    assert!(search(&cluster, &complete).len() >= 200);
    assert_eq!(warnings(&cluster, &complete), "");

    let until =
        text(&search(&cluster, "--destination noisy").pop().unwrap()["timestamp"]).to_owned();
    pass(&cluster, "forever", 100..110);
    let purge = format!("history purge --destination forever --until {until}");
    assert!(cluster.cli(&purge).fails(2).contains("100 messages"));
    assert_eq!(cluster.cli(&purge).arg("--dry-run").json()["messages"], 100);
    assert_history(&cluster, "forever", 0..110);
    assert_eq!(cluster.cli(&purge).arg("--yes").json()["messages"], 100);
    assert_history(&cluster, "forever", 100..110);
    assert_history(&cluster, "payments", 0..100);
    assert!(warnings(&cluster, "--destination forever").contains("purged"));
    cluster.verify();
}
