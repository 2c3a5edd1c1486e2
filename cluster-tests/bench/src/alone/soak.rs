//! A topic at saturation for a long time, with limits that keep retention, the eviction of history
//! and reclaim at work throughout.

use std::time::Instant;

use anyhow::{Result, ensure};
use holdfast_client::{DefaultsOf, Kind, SettingsChange, Subscription};

use super::start;
use crate::{
    broker::Broker,
    load::{self, KIB, Saturate, WINDOW},
    metrics::{CLIENT_ERRORS, ELECTIONS, FLOW, MEMORY, SOAK, SOAK_ENDS},
    report::figure,
    session::Session,
    usage::peak_memory,
};

const TOPIC: &str = "events";
const PERIODS: u32 = 10;
const RETENTION_BYTES: u64 = 256 << 20;
const HISTORY_BYTES: u64 = 1 << 30;

pub async fn run(session: &Session) -> Result<()> {
    let mut cluster = start(session).await?;
    let admin = cluster.client.admin();
    let limit = |name: &str, bytes: u64| {
        SettingsChange::new().set(name, (bytes / session.options.shrink).to_string())
    };
    admin.edit_defaults(DefaultsOf::Cluster, limit("history-limit", HISTORY_BYTES)).await?;
    admin.create(Kind::Topic, TOPIC, limit("retention-bytes", RETENTION_BYTES)).await?;
    let sender = cluster.sender(TOPIC, 0).await?;
    let consumer = cluster.connect().await?.consumer(TOPIC);
    let mut consumer = consumer.subscription(Subscription::durable("soak")).attach().await?;
    let (first_term, processes) = (cluster.healthy().await?.term, cluster.nodes().ids());

    let periods = async {
        for period in 1..=PERIODS {
            let mut source = Saturate::lasting(KIB, session.options.soak_seconds / PERIODS);
            // Here it is for the broker to keep its disk bounded.
            source.left = u64::MAX;
            let flow = async {
                let began = Instant::now();
                let sent = load::flow(&sender, &mut consumer, source, WINDOW, |_| ()).await?;
                consumer.flush().await?;
                Ok(sent.rate(began))
            };
            let (rate, memory) = peak_memory(&processes, flow).await?;
            let disk = cluster.nodes().folder.bytes() >> 20;
            eprintln!(
                "soak {period}/{PERIODS}: {}/s, {memory:.0} MiB in a node, {disk} MiB on disk",
                figure(rate)
            );
            for (case, _) in SOAK_ENDS.iter().zip([1, PERIODS]).filter(|(_, end)| *end == period) {
                session.record(FLOW, case, rate)?;
                session.record(MEMORY, case, memory)?;
            }
        }
        anyhow::Ok(())
    };
    // The first error ends the soak.
    let outcome = periods.await;
    session.record(CLIENT_ERRORS, SOAK, outcome.is_err().into())?;
    outcome?;
    session.record(ELECTIONS, SOAK, (cluster.healthy().await?.term - first_term) as f64)?;

    let topic = admin.show(Kind::Topic, TOPIC).await?;
    ensure!(topic.messages < topic.accepted, "the soak was too short for retention to begin");
    let evicted = topic.history_complete_from_ms.is_some_and(|time| time > 0);
    ensure!(evicted, "the soak was too short for history to reach its limit");
    Ok(())
}
