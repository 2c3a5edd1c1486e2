//! A deep queue at two sizes: memory, restart and drain. The search rows share its filling.

use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::process::Signal;
use tokio::time::sleep;

use super::{SIZES, search, start};
use crate::{
    broker::{Broker, NODES, expect_held},
    load::{self, SMALL, Saturate, WINDOW, milliseconds},
    metrics::{DRAIN, MEMORY, QUEUED, RESTART},
    options::Row,
    session::Session,
    usage::peak_memory,
};

const QUEUE: &str = "deep";
/// For followers to catch up and flush, so that both sizes start from the same state.
const SETTLING: Duration = Duration::from_secs(2);

pub async fn run(session: &Session) -> Result<()> {
    for (case, size) in QUEUED.into_iter().zip(SIZES) {
        let messages = size / session.options.shrink;
        let mut cluster = start(session).await?;
        let leader = cluster.create(QUEUE).await?;
        let sender = cluster.sender(QUEUE, leader).await?;
        let fill = async {
            let mut sent =
                load::send(&sender, Saturate::count(SMALL, messages / 2), WINDOW).await?;
            let range = search::send_range(&sender, &mut sent).await?;
            let rest = Saturate::count(SMALL, messages - sent.messages);
            sent += load::send(&sender, rest, WINDOW).await?;
            sleep(SETTLING).await;
            Ok((sent, range))
        };
        let ((sent, range), filling) = peak_memory(&cluster.nodes().ids(), fill).await?;
        expect_held(&sender, messages..=messages).await?;
        sender.producer.close().await?;

        if session.options.wants(Row::Search) {
            search::short_range(session, &cluster, QUEUE, range, case).await?;
            if size == SIZES[1] {
                search::sends_meanwhile(session, &cluster, QUEUE).await?;
            }
        }
        if !session.options.wants(Row::Backlog) {
            continue;
        }

        sleep(SETTLING).await;
        cluster.nodes().end_all(Signal::KILL).await;
        let began = Instant::now();
        (0..NODES).for_each(|node| cluster.nodes().relaunch(node));
        cluster.healthy().await?;
        let sender = cluster.sender(QUEUE, leader).await?;
        expect_held(&sender, messages..=messages).await?;
        session.record(RESTART, case, milliseconds(began.elapsed()))?;

        let mut consumer = cluster.receiver(QUEUE, leader).await?;
        let drain = async {
            let began = Instant::now();
            load::drain(&mut consumer, sent).await?;
            consumer.close().await?;
            Ok(sent.rate(began))
        };
        let (rate, draining) = peak_memory(&cluster.nodes().ids(), drain).await?;
        expect_held(&sender, 0..=0).await?;
        session.record(DRAIN, case, rate)?;
        session.record(MEMORY, case, filling.max(draining))?;
    }
    Ok(())
}
