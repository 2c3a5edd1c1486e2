//! `snoop`: watches what destinations accept, through a private subscription to the topic SNOOP.

use std::time::Duration;

use futures::{StreamExt, stream};
use holdfast_client::{Admin, Consumer, Delivery, Error, Failure, Kind, Start, names, settings};

use super::{
    fault::Fault,
    filter::WHERE_HELP,
    interrupt, message_json,
    output::note,
    printer::{Printer, source},
    session::{Session, positive_duration},
};

/// The hint costs a call for each matching destination, so it is not given among more than this.
const CHECKED_DESTINATIONS: usize = 1000;
const CONCURRENT_CHECKS: usize = 16;

#[derive(clap::Args)]
pub struct Options {
    /// A destination, or a pattern such as 'orders.#'
    #[arg(value_parser = parse_pattern)]
    pattern: String,
    /// Stop after this many messages
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    /// Stop after this long with nothing to show
    #[arg(long, value_name = "DURATION", value_parser = positive_duration)]
    idle: Option<Duration>,
    #[arg(long = "where", value_name = "SELECTOR", help = WHERE_HELP)]
    selector: Option<String>,
}

fn parse_pattern(text: &str) -> Result<String, Failure> {
    names::check_name_or_pattern(text).map(|()| text.into())
}

pub async fn run(session: &Session, options: Options) -> Result<(), Fault> {
    let (client, pattern) = (session.client()?, &options.pattern);
    let builder = client.consumer(names::SNOOP).kind(Kind::Topic).start(Start::Latest);
    let builder = builder.selector(options.selector.clone().unwrap_or_default());
    let mut consumer = builder.stream_large_bodies().attach().await?;
    note(format!("Watching {pattern}."));
    if none_snooped(&client.admin(), pattern).await {
        note(format!(
            "No destination that matches has snoop on. Try: holdfast policy set '{pattern}' --snoop on"
        ));
    }
    let watched =
        watch(&mut consumer, &options, Printer::new(client, session.json), session.json).await;
    // Its acks matter to nobody.
    let _ = consumer.close().await;
    watched
}

/// False if that is not certain.
async fn none_snooped(admin: &Admin, pattern: &str) -> bool {
    let Ok(all) = admin.list(Kind::Unspecified, pattern).await else { return false };
    let all: Vec<_> = all.into_iter().filter(|each| each.name != names::SNOOP).collect();
    let checks = stream::iter(&all).map(|each| admin.show(Kind::Unspecified, &each.name));
    let off = checks.buffer_unordered(CONCURRENT_CHECKS).all(async |shown| {
        shown.is_ok_and(|shown| {
            !shown.settings.iter().any(|it| it.name == settings::SNOOP.name && it.value == "on")
        })
    });
    all.len() <= CHECKED_DESTINATIONS && off.await
}

async fn watch(
    consumer: &mut Consumer,
    options: &Options,
    mut printer: Printer,
    json: bool,
) -> Result<(), Fault> {
    let (interrupted, mut printed) = (interrupt::watch()?, 0);
    while options.count != Some(printed) {
        let next = next_match(consumer, &options.pattern);
        let next = tokio::time::timeout(options.idle.unwrap_or(Duration::MAX), next);
        let Some(Ok(next)) = interrupted.run_until_cancelled(next).await else { break };
        let Some(delivery) = next? else { break };
        let destination = source(&delivery).unwrap_or_default();
        let whole = if json {
            printer.print(destination, &delivery).await?
        } else {
            let label = format!(
                "{}  {:<10}  {destination}  ",
                message_json::timestamp(&delivery),
                delivery.id().to_string()
            );
            printer.print_after(&label, &delivery).await?
        };
        printed += u64::from(whole);
        delivery.ack();
    }
    Ok(())
}

async fn next_match(consumer: &mut Consumer, pattern: &str) -> Result<Option<Delivery>, Error> {
    loop {
        match consumer.receive().await {
            Ok(Some(other))
                if !source(&other).is_some_and(|name| names::matches(pattern, name)) =>
            {
                other.ack();
                // With a backlog there might be no other wait at which to time out or be interrupted.
                tokio::task::coop::consume_budget().await;
            }
            Err(Error::Missed { .. }) => note("warning: some messages were missed"),
            next => return next,
        }
    }
}
