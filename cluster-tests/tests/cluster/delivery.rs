//! Who gets which message when. Each feature is set up before a failover, and checked after it.

use std::time::{Duration, SystemTime};

use holdfast_client::Consumer;
use holdfast_cluster_tests::harness::{Cluster, wait_until};

use crate::{
    client::{connect, fail_over_under, next},
    command_line::says,
    lines::peek,
};

async fn word(consumer: &mut Consumer) -> String {
    let delivery = next(consumer).await;
    let word = String::from_utf8_lossy(delivery.body()).into();
    delivery.ack().await.unwrap();
    word
}

async fn assert_idle(consumer: &mut Consumer) {
    consumer.flush().await.unwrap();
    assert!(consumer.try_receive().unwrap().is_none());
}

#[tokio::test(flavor = "multi_thread")]
async fn schedules_expiry_priorities_groups_and_the_kinds_of_queue_hold_through_a_failover() {
    let cluster = Cluster::start();
    for command in [
        "queue create quotes --expiry-queue stale",
        "queue create rates --last-value on",
        "queue create ledger --exclusive on",
        "queue create paused",
        "queue pause paused",
        "send paused waiting",
        "send rates old --key EUR",
        "send rates other --key GBP",
        "send ranked low --priority 1",
        "send ranked usual",
        "send grouped a1 --group a",
        "send grouped a2 --group a",
        "send grouped b1 --group b",
        "send reminders cancelled --delay 1h",
    ] {
        cluster.cli(command).ok();
    }
    let client = connect(&cluster).await;
    let attach = async |queue: &str| client.consumer(queue).prefetch(1).attach().await.unwrap();
    let (mut active, mut standby) = (attach("ledger").await, attach("ledger").await);
    let (mut owner, mut paused) = (attach("grouped").await, attach("paused").await);
    let first_of_group = next(&mut owner).await;
    let mut reminders = attach("reminders").await;
    for command in [
        "send reminders due --delay 1s",
        "send quotes brief --ttl 1s",
        "send quotes lasting --ttl 1h",
    ] {
        cluster.cli(command).ok();
    }
    fail_over_under(&cluster, &[&active, &standby, &owner, &paused, &reminders]).await;

    let reminder = next(&mut reminders).await;
    // Cluster time is an estimate from three clocks.
    assert!(SystemTime::now() + Duration::from_millis(50) >= reminder.due().unwrap());
    assert_eq!(reminder.body(), b"due");
    reminder.ack().await.unwrap();

    cluster.cli("send rates new --key EUR").ok();
    assert_eq!(cluster.cli("receive rates --count 2").ok(), "other\nnew\n");
    cluster.cli("send ranked high --priority 9").ok();
    assert_eq!(cluster.cli("receive ranked --count 3").ok(), "high\nusual\nlow\n");

    let mut rival = attach("grouped").await;
    assert_eq!(word(&mut rival).await, "b1");
    assert_idle(&mut rival).await;
    first_of_group.ack().await.unwrap();
    // The group is now idle, and a newcomer takes a share of the idle groups.
    let second = tokio::select! {
        delivery = next(&mut owner) => delivery,
        delivery = next(&mut rival) => delivery,
    };
    assert_eq!(second.body(), b"a2");

    cluster.cli("send ledger").stdin("1\n2\n").ok();
    assert_idle(&mut standby).await;
    assert_eq!(word(&mut active).await, "1");
    active.close().await.unwrap();
    assert_eq!(word(&mut standby).await, "2");

    assert_idle(&mut paused).await;
    cluster.cli("queue resume paused").ok();
    assert_eq!(word(&mut paused).await, "waiting");

    let scheduled = cluster.cli("queue peek reminders --scheduled").json();
    assert_eq!(scheduled["body"], "cancelled");
    cluster.cli("queue remove reminders --yes --id").arg(scheduled["id"].as_str().unwrap()).ok();
    assert_eq!(cluster.held("queue", "reminders"), 0);
    wait_until("the expiry", || cluster.held("queue", "quotes") == 1);
    assert_eq!(peek(&cluster, "quotes"), "lasting\n");
    assert_eq!(cluster.cli("queue peek stale").json()["origin"]["reason"], "expired");
    cluster.verify();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_blocked_producer_and_a_waiting_request_carry_on_through_a_failover() {
    let cluster = Cluster::start();
    cluster.cli("queue create narrow --max-messages 2 --when-full block").ok();
    cluster.cli("queue create lossy --max-messages 2 --when-full drop-oldest").ok();
    let numbers: String = (0..10).map(|number| format!("{number}\n")).collect();
    cluster.cli("send lossy").stdin(&numbers).ok();
    let mut blocked = cluster.cli("send narrow --json").stdin(&numbers).spawn();
    wait_until("the producer to say so", || blocked.stderr().contains("Blocked"));
    let client = connect(&cluster).await;
    let mut service = client.consumer("prices").attach().await.unwrap();
    let asking = cluster.cli("request prices pear").spawn();
    let request = next(&mut service).await;
    cluster.fail_over();

    client.reply(&request, "0.55").await.unwrap();
    assert_eq!(asking.finish().ok(), "0.55\n");
    cluster.cli("settings edit --temporary-grace 100ms").ok();
    cluster.cli("request nobody pear --wait 100ms").fails(5);
    let unanswered = cluster.cli("queue peek nobody").json();
    let reply_to = unanswered["headers"]["JMSReplyTo"].as_str().unwrap();
    wait_until("the temporary queue to go", || {
        cluster.cli("queue show").arg(reply_to).run().code == Some(1)
    });
    says(cluster.cli("send").arg(reply_to).arg("late").fails(1), reply_to);

    assert!(blocked.is_running(), "{}", blocked.stderr());
    assert_eq!(["messages", "blocked"].map(|what| cluster.count("narrow", what)), [2, 8]);
    assert_eq!(cluster.cli("receive narrow --count 10").ok(), numbers);
    assert_eq!(blocked.finish().json()["confirmed"], 10);
    assert_eq!(peek(&cluster, "narrow") + &peek(&cluster, "lossy"), "8\n9\n");
    cluster.verify();
}
