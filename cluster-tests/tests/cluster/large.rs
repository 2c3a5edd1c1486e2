//! Messages that travel in chunks.

use std::{fs, time::Duration};

use holdfast_client::Xid;
use holdfast_cluster_tests::harness::{Cluster, damage, wait_until};
use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

use crate::{
    client::{connect, fail_over_under, next},
    command_line::says,
    erasure::files_with,
    lines::{lines, marker, peek, purge_logs},
};

/// Enough lines that a body cannot travel in one piece.
pub const LARGE_LINES: u64 = 9000;

/// Sends numbered lines as one message.
#[track_caller]
pub fn send_large(cluster: &Cluster, queue: &str, flags: &str) {
    let file = cluster.folder().join(queue);
    fs::write(&file, lines(queue, 0..LARGE_LINES)).unwrap();
    cluster.cli(&format!("send {queue} {flags} --file")).arg(file).ok();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_large_message_is_sent_journaled_received_and_replayed_across_failovers() {
    let cluster = Cluster::start();
    cluster.cli("queue create scans --journaling on").ok();
    let (client, body) = (connect(&cluster).await, lines("scans", 0..24_000));
    let (early, late) = body.as_bytes().split_at(body.len() * 2 / 3);
    let producer = client.producer("scans").open().await.unwrap();
    let (mut writer, reader) = duplex(1 << 16);
    let sending = tokio::spawn(async move { producer.send_stream("", reader).await });
    writer.write_all(early).await.unwrap();
    cluster.fail_over();
    cluster.cli("send scans small").ok();
    assert_eq!(peek(&cluster, "scans") + &peek(&cluster, "JOURNAL_scans"), "small\nsmall\n");
    writer.write_all(late).await.unwrap();
    drop(writer);
    let id = sending.await.unwrap().unwrap().id;
    cluster.wait_until_healthy();

    let mut consumer = client.consumer("scans").stream_large_bodies().attach().await.unwrap();
    next(&mut consumer).await.ack();
    let delivery = next(&mut consumer).await;
    assert_eq!((delivery.id(), delivery.body_size()), (id, body.len() as u64));
    let (mut download, mut received) = (client.read_body(&delivery), vec![0; 1000]);
    download.read_exact(&mut received).await.unwrap();
    fail_over_under(&cluster, &[&consumer]).await;
    download.read_to_end(&mut received).await.unwrap();
    assert!(received == body.as_bytes(), "the download differs");
    delivery.ack();
    consumer.close().await.unwrap();
    assert!(cluster.cli("receive JOURNAL_scans --count 2").ok() == format!("small\n{body}\n"));

    cluster.cli("queue create again").ok();
    cluster.cli(&format!("history replay --id {id} --to again --yes --wait")).ok();
    // Only the copy now keeps the chunks.
    cluster.cli("history purge --destination scans --yes").ok();
    cluster.wait_until_healthy();
    cluster.fail_over();
    assert!(cluster.cli("receive again --count 1").ok() == body + "\n", "the copy differs");
    cluster.verify();
}

#[tokio::test(flavor = "multi_thread")]
async fn an_abandoned_upload_and_an_erased_large_message_leave_every_disk() {
    let cluster = Cluster::start();
    cluster.cli("queue create erased --journaling on").ok();
    send_large(&cluster, "erased", "--key subject");
    cluster.cli("queue create narrow --max-message-size 2MiB").ok();
    let file = cluster.folder().join("erased");
    says(cluster.cli("send narrow --file").arg(file).fails(1), "max-message-size");

    let client = connect(&cluster).await;
    let mut upload = client.transaction().with_timeout(Duration::from_secs(3));
    let (mut writer, reader) = duplex(1 << 16);
    let (body, places) = (lines("abandoned", 0..LARGE_LINES + 1000), |line: &str| {
        Vec::from_iter(
            cluster.nodes().iter().flat_map(|node| damage::places_of(&node.data_dir(), line)),
        )
    });
    tokio::select! {
        result = upload.send_stream("abandoned", "", reader) => panic!("it ended: {result:?}"),
        written = writer.write_all(body.as_bytes()) => written.unwrap(),
    }
    assert!(!places(&marker("abandoned", 500)).is_empty());
    cluster.fail_over();
    wait_until("the upload to leave the disks", || {
        [500, 2500, 4500].iter().all(|&line| places(&marker("abandoned", line)).is_empty())
    });
    assert_eq!(cluster.held("queue", "abandoned"), 0);

    cluster.wait_until_healthy();
    let erased = cluster.cli("erase --key subject --yes").json();
    assert_eq!(erased["clean_nodes"].as_array().unwrap().len(), 3, "{erased}");
    for node in cluster.nodes() {
        let left = files_with(node, "<erased ");
        assert!(left.is_empty(), "{left:?}");
    }
    assert_eq!(peek(&cluster, "erased") + &peek(&cluster, "JOURNAL_erased"), "");
    cluster.verify();
}

#[tokio::test(flavor = "multi_thread")]
async fn chunks_follow_their_message_wherever_it_waits_and_are_caught_up_and_repaired() {
    let cluster = Cluster::start();
    let absent = cluster.follower();
    absent.kill();
    cluster.cli("settings edit --history off").ok();
    send_large(&cluster, "rejected", "--delay 100ms");
    cluster.cli("receive rejected --count 1 --settle reject").ok();
    let (xa, xid) = (connect(&cluster).await.xa(), Xid::new(1, "large", ""));
    let mut branch = xa.start(&xid).await.unwrap();
    branch.send_stream("prepared", "", lines("prepared", 0..LARGE_LINES).as_bytes()).await.unwrap();
    branch.end().await.unwrap();
    xa.prepare(&xid).await.unwrap();
    purge_logs(&cluster, &cluster.others(absent));
    absent.start();
    cluster.verify();

    absent.stop();
    for queue in ["rejected", "prepared"] {
        damage::flip_bit_in(&absent.data_dir(), &marker(queue, 4321));
    }
    cluster.start_all();
    cluster.lead_from(absent);
    xa.commit(&xid).await.unwrap();
    cluster.cli("queue move DLQ").ok();
    for queue in ["rejected", "prepared"] {
        let received = absent.cli("receive --count 1").arg(queue).ok();
        assert!(received == lines(queue, 0..LARGE_LINES) + "\n", "{queue} differs");
    }
    for (node, queue) in
        cluster.nodes().iter().flat_map(|node| [(node, "rejected"), (node, "prepared")])
    {
        wait_until("the acked chunks to leave the disk", || {
            damage::places_of(&node.data_dir(), &marker(queue, 2500)).is_empty()
        });
    }
    cluster.verify();
}
