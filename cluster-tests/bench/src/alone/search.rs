//! Searches of history: that their cost follows the range asked for, and that sends go on.

use std::{
    ops::Range,
    time::{Duration, Instant, UNIX_EPOCH},
};

use anyhow::{Result, bail, ensure};
use holdfast_client::proto::{Filter, SearchRequest, history_client::HistoryClient};
use tokio::time::sleep;
use tonic::transport::Channel;

use crate::{
    broker::{Broker, Holdfast, HoldfastSender},
    load::{self, Bodies, SMALL, Tally, milliseconds},
    metrics::{CONFIRM_P50, CONFIRM_P99, SEARCH, SEARCHING},
    results::quantile,
    session::Session,
};

const RANGE_MESSAGES: usize = 1000;
const SEARCHES: usize = 21;
/// Keeps other messages out of the range's first and last milliseconds.
const MARGIN: Duration = Duration::from_millis(20);

/// Sends the messages that a short search is to find, and gives their times in milliseconds.
pub async fn send_range(sender: &HoldfastSender, sent: &mut Tally) -> Result<Range<u64>> {
    sleep(MARGIN).await;
    let (mut bodies, mut confirmations) = (Bodies::new(SMALL), Vec::new());
    for _ in 0..RANGE_MESSAGES {
        let body = bodies.take();
        sent.add(&body);
        confirmations.push(sender.producer.send(body).await?);
    }
    let (mut first, mut last) = (u64::MAX, 0);
    for confirmation in confirmations {
        let time = confirmation.await?.timestamp.duration_since(UNIX_EPOCH)?.as_millis() as u64;
        (first, last) = (first.min(time), last.max(time));
    }
    sleep(MARGIN).await;
    Ok(first..last + 1)
}

pub async fn short_range(
    session: &Session,
    cluster: &Holdfast,
    queue: &str,
    range: Range<u64>,
    case: &str,
) -> Result<()> {
    let (destination, since_ms, until_ms) = (queue.into(), range.start, Some(range.end));
    let filter = Filter { destination, since_ms, until_ms, ..Default::default() };
    let (mut history, mut times) = (cluster.history().await?, Vec::new());
    for _ in 0..SEARCHES {
        let began = Instant::now();
        let found = count(&mut history, &filter).await?;
        times.push(milliseconds(began.elapsed()));
        ensure!(found == RANGE_MESSAGES, "the search found {found} of {RANGE_MESSAGES} messages");
    }
    session.record(SEARCH, case, quantile(&mut times, 0.5))
}

/// Confirm latency on another queue, first alone and then while the leader reads every message.
pub async fn sends_meanwhile(session: &Session, cluster: &Holdfast, queue: &str) -> Result<()> {
    let sender = cluster.sender("live", cluster.create("live").await?).await?;
    let (mut history, time) = (cluster.history().await?, session.options.seconds);
    let selector = "absent = 'header'".into();
    let filter = Filter { destination: queue.into(), selector, ..Default::default() };
    let searching = async {
        while count(&mut history, &filter).await? == 0 {}
        bail!("a selector that matches nothing found something")
    };

    let quiet = load::one_by_one(&sender, time).await?;
    let busy = tokio::select! {
        failure = searching => failure,
        times = load::one_by_one(&sender, time) => times,
    }?;
    for (case, mut times) in SEARCHING.into_iter().zip([quiet, busy]) {
        session.record(CONFIRM_P50, case, quantile(&mut times, 0.5))?;
        session.record(CONFIRM_P99, case, quantile(&mut times, 0.99))?;
    }
    Ok(())
}

async fn count(history: &mut HistoryClient<Channel>, filter: &Filter) -> Result<usize> {
    let request = SearchRequest { filter: Some(filter.clone()), ..Default::default() };
    let (mut responses, mut found) = (history.search(request).await?.into_inner(), 0);
    while let Some(response) = responses.message().await? {
        found += response.messages.len();
    }
    Ok(found)
}
