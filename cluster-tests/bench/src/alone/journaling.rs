//! What journaling costs: the same messages sent to a queue without it and to one with it.

use std::time::Instant;

use anyhow::{Result, ensure};
use holdfast_client::{Kind, SettingsChange};
use rustix::process::Signal;

use super::{SIZES, start};
use crate::{
    broker::{Broker, NODES, expect_held},
    load::{self, KIB, Saturate, WINDOW},
    metrics::{DEVICE_BYTES, FOLDER_BYTES, JOURNALING, SEND},
    session::Session,
};

pub async fn run(session: &Session) -> Result<()> {
    // A number and not a time, so that both cases round up to whole segments alike.
    let messages = SIZES[0] / session.options.shrink;
    for (case, switch) in JOURNALING.into_iter().zip(["off", "on"]) {
        let mut cluster = start(session).await?;
        let admin = cluster.client.admin();
        let settings = SettingsChange::new().set("journaling", switch);
        admin.create(Kind::Queue, "orders", settings).await?;
        let sender = cluster.sender("orders", 0).await?;

        let written_before = session.site.device_bytes()?;
        let (source, began) = (Saturate::count(KIB, messages), Instant::now());
        let sent = load::send(&sender, source, WINDOW).await?;
        let rate = sent.rate(began);
        expect_held(&sender, messages..=messages).await?;
        if switch == "on" {
            let journal = admin.show(Kind::Queue, "orders").await?.journal;
            let held = admin.show(Kind::Unspecified, &journal).await?.messages;
            ensure!(held == messages, "the journal holds {held} of {messages} messages");
        }
        sender.producer.close().await?;

        // A clean stop writes out the state, which is where a journal's references are.
        cluster.nodes().end_all(Signal::TERM).await;
        let written = session.site.device_bytes()? - written_before;
        let payload = (sent.bytes * NODES as u64) as f64;
        session.record(SEND, case, rate)?;
        session.record(DEVICE_BYTES, case, written as f64 / payload)?;
        session.record(FOLDER_BYTES, case, cluster.nodes().folder.bytes() as f64 / payload)?;
    }
    Ok(())
}
