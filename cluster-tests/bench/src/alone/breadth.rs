//! Many destinations and connections, busy and idle.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use holdfast_client::{Client, Kind, SettingsChange};
use tokio::{task::JoinSet, time::sleep};

use super::start;
use crate::{
    broker::{Broker, Holdfast, HoldfastSender, NODES, expect_held},
    load::{self, KIB, Saturate, Tally, WINDOW},
    metrics::{FLOW, IDLE, IDLE_CPU, QUEUES},
    session::Session,
    usage,
};

const CLIENTS: u64 = 100;
const QUEUES_EACH: usize = 10;
const IDLE_CONNECTIONS: u64 = 5_000;
const IDLE_DESTINATIONS: u64 = 10_000;
const SETUP_AT_ONCE: usize = 100;
/// For what the set-up left in memory to be flushed.
const SETTLING: Duration = Duration::from_secs(3);

pub async fn many_queues(session: &Session) -> Result<()> {
    let clients = (CLIENTS / session.options.shrink) as usize;
    session.record(FLOW, QUEUES[0], flows(session, 1, 1).await?)?;
    session.record(FLOW, QUEUES[1], flows(session, clients, QUEUES_EACH).await?)
}

/// Runs pairs of a producing and a consuming client. Each producer divides one window among its
/// queues. Gives the rate of them all.
async fn flows(session: &Session, pairs: usize, queues_each: usize) -> Result<f64> {
    let cluster = &start(session).await?;
    create_queues(cluster, pairs * queues_each).await?;
    let pairs = (0..pairs).map(|pair| async move {
        let (producing, consuming) = (&cluster.connect().await?, &cluster.connect().await?);
        let ends = (pair * queues_each..).take(queues_each).map(queue).map(|queue| async move {
            let sender = HoldfastSender::open(producing, &queue).await?;
            anyhow::Ok((sender, consuming.consumer(queue).attach().await?))
        });
        try_join_all(ends).await
    });
    let ends: Vec<_> = try_join_all(pairs).await?.into_iter().flatten().collect();

    let (mut running, queues, began) = (JoinSet::new(), ends.len() as u64, Instant::now());
    for (sender, mut consumer) in ends {
        let mut source = Saturate::lasting(KIB, session.options.seconds);
        source.left /= queues;
        running.spawn_local(async move {
            let window = WINDOW / queues_each;
            let sent = load::flow(&sender, &mut consumer, source, window, |_| ()).await?;
            consumer.close().await?;
            anyhow::Ok((sender, sent))
        });
    }
    let (mut senders, mut total) = (Vec::new(), Tally::default());
    while let Some(outcome) = running.join_next().await {
        let (sender, sent) = outcome??;
        senders.push(sender);
        total += sent;
    }
    let rate = total.rate(began);
    try_join_all(senders.iter().map(|sender| expect_held(sender, 0..=0))).await?;
    Ok(rate)
}

pub async fn idle(session: &Session) -> Result<()> {
    let mut cluster = start(session).await?;
    let processes = cluster.nodes().ids();
    session.record(IDLE_CPU, IDLE[0], busiest(session, &processes).await?)?;

    let connections = (IDLE_CONNECTIONS / session.options.shrink) as usize;
    create_queues(&cluster, (IDLE_DESTINATIONS / session.options.shrink) as usize).await?;
    // Each has a waiting consumer, so it is pinged and holds state as an application's would.
    let attach = async |number: usize| {
        let client = Client::builder([&cluster.addresses[number % NODES]]).discovery(false);
        client.connect().await?.consumer(queue(number)).attach().await
    };
    let attaching = stream::iter(0..connections).map(attach).buffer_unordered(SETUP_AT_ONCE);
    let _consumers: Vec<_> = attaching.try_collect().await?;

    let cpu = busiest(session, &processes).await?;
    let queues = cluster.client.admin().list(Kind::Queue, "").await?;
    let attached: usize = queues.iter().map(|queue| queue.consumers as usize).sum();
    ensure!(attached == connections, "{attached} of {connections} consumers stayed attached");
    session.record(IDLE_CPU, IDLE[1], cpu)
}

/// The CPU of the process that uses most, as a percentage of a core.
async fn busiest(session: &Session, processes: &[u32]) -> Result<f64> {
    let used = || processes.iter().map(|&id| usage::cpu_time(id)).collect::<Result<Vec<_>>>();
    sleep(SETTLING).await;
    let (before, began) = (used()?, Instant::now());
    sleep(2 * session.options.seconds).await;
    let most = used()?.into_iter().zip(before).map(|(after, before)| after - before).max();
    Ok(100.0 * most.unwrap_or_default().div_duration_f64(began.elapsed()))
}

async fn create_queues(cluster: &Holdfast, count: usize) -> Result<()> {
    let admin = cluster.client.admin();
    let create = async |number| {
        admin.create(Kind::Queue, &queue(number), SettingsChange::new()).await.map(drop)
    };
    Ok(stream::iter(0..count).map(create).buffer_unordered(SETUP_AT_ONCE).try_collect().await?)
}

fn queue(number: usize) -> String {
    format!("queue-{number}")
}
