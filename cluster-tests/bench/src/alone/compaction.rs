//! Memory while a topic with many keys is compacted.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use holdfast_client::{Kind, Message, SettingsChange};
use tokio::{task::coop::consume_budget, time::sleep};

use super::{SIZES, start};
use crate::{
    broker::{Broker, Sender},
    load::{Bodies, SMALL},
    metrics::{COMPACTION_LAG, KEYS, MEMORY},
    session::Session,
    usage::peak_memory,
};

const TOPIC: &str = "latest";
/// One key in this many is then sent again, so that there is something to remove throughout.
const OVERWRITE_EVERY: usize = 10;

pub async fn run(session: &Session) -> Result<()> {
    for (case, size) in KEYS.into_iter().zip(SIZES) {
        let keys = size / session.options.shrink;
        let mut cluster = start(session).await?;
        let settings = SettingsChange::new().set("cleanup", "compact");
        cluster.client.admin().create(Kind::Topic, TOPIC, settings).await?;
        let sender = cluster.sender(TOPIC, 0).await?;

        let compact = async {
            let mut bodies = Bodies::new(SMALL);
            for key in (0..keys).chain((0..keys).step_by(OVERWRITE_EVERY)) {
                let message = Message::new(bodies.take()).with_key(format!("key-{key}"));
                sender.producer.send(message).await?;
                consume_budget().await;
            }
            sender.producer.flush().await?;
            // The last message replaces an earlier one, so the count falls until the very end.
            let began = Instant::now();
            loop {
                let held = sender.held().await?;
                ensure!(held >= keys, "the topic holds {held} messages for {keys} keys");
                if held == keys {
                    return Ok(began.elapsed());
                }
                sleep(Duration::from_millis(100)).await;
            }
        };
        let (lag, memory) = peak_memory(&cluster.nodes().ids(), compact).await?;
        session.record(MEMORY, case, memory)?;
        session.record(COMPACTION_LAG, case, lag.as_secs_f64())?;
    }
    Ok(())
}
