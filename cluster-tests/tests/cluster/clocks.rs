//! One wrong clock moves neither timestamps nor retention.

use std::{env::consts::ARCH, path::Path, time::Duration};

use holdfast_client::Client;
use holdfast_cluster_tests::harness::{Cluster, wait_until};

use crate::lines::send;

async fn one_clock_is_off_by(offset: &str) {
    let library = format!("/usr/lib/{ARCH}-linux-gnu/faketime/libfaketimeMT.so.1");
    assert!(Path::new(&library).exists(), "`deploy/setup.sh test` installs {library}");
    let cluster = Cluster::start();
    cluster.cli("topic create kept --retention 1h").ok();
    cluster.cli("topic create brief --retention 1s").ok();
    send(&cluster, "kept", 0..10);

    let wrong = cluster.follower();
    wrong.kill();
    wrong.spawn(&[
        ("LD_PRELOAD", library.as_ref()),
        ("FAKETIME", offset.as_ref()),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1".as_ref()),
    ]);
    cluster.wait_until_healthy();
    wait_until("an alert about the clock", || {
        let alerts = cluster.leader().status().unwrap_or_default().alerts;
        alerts.iter().any(|alert| alert.kind.contains("clock"))
    });

    let client = Client::connect(cluster.servers()).await.unwrap();
    let producer = client.producer("brief").open().await.unwrap();
    let time_is_right = async || {
        let stamp = producer.send("tick").await.unwrap().await.unwrap().timestamp;
        let error = stamp.elapsed().unwrap_or_else(|ahead| ahead.duration());
        assert!(error < Duration::from_secs(60), "cluster time is off by {error:?}");
        wait_until("retention to run", || cluster.held("topic", "brief") == 0);
        assert_eq!(cluster.held("topic", "kept"), 10);
    };
    time_is_right().await;
    cluster.lead_from(wrong);
    time_is_right().await;
    // With two voters left, no majority of clocks agrees.
    cluster.others(wrong)[0].kill();
    time_is_right().await;
    cluster.start_all();
    cluster.verify();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_clock_a_year_ahead_expires_nothing_early() {
    one_clock_is_off_by("+365d").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_clock_a_year_behind_holds_nothing_up() {
    one_clock_is_off_by("-365d").await;
}
