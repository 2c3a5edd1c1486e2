//! Measures Holdfast beside NATS JetStream and RabbitMQ, and against itself. Every cluster is
//! three processes on loopback. docs/performance.md has the method.

mod alone;
mod broker;
mod compare;
mod disk;
mod load;
mod metrics;
mod options;
mod report;
mod results;
mod session;
mod site;
mod usage;

use anyhow::{Result, ensure};
use clap::Parser;
use tokio::{runtime, task::LocalSet};

use crate::{
    broker::{Holdfast, Nats, RabbitMq},
    options::{Contender, Options, Row},
    results::Results,
    session::Session,
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<()> {
    let options = Options::parse();
    let mut results = Results::load(&options.out, options.fresh)?;
    for file in &options.merge {
        results.merge(Results::read(file)?);
    }
    if options.report_only {
        return report::write(&results, &options.out);
    }

    let mut runtime = match options.client_threads {
        1 => runtime::Builder::new_current_thread(),
        _ => runtime::Builder::new_multi_thread(),
    };
    let runtime = runtime.worker_threads(options.client_threads.into()).enable_all().build()?;
    let session = Session::begin(options, results)?;
    let outcome = LocalSet::new().block_on(&runtime, async {
        tokio::select! {
            () = measure(&session) => Ok(()),
            overrun = session.site.guard_disk() => Err(overrun),
        }
    });
    let failures = session.finish()?;
    outcome?;
    ensure!(failures.is_empty(), "some rows failed:\n{}", failures.join("\n"));
    Ok(())
}

async fn measure(session: &Session) {
    if session.options.wants(Row::Disk) {
        session.attempt("the raw disk", async { disk::measure(session) }).await;
    }
    // Holdfast is last, since its paced row runs at a rate that the peers set.
    for &contender in Contender::ALL.iter().filter(|each| session.options.brokers.contains(each)) {
        match contender {
            Contender::NatsUnsynced | Contender::Nats => {
                compare::measure::<Nats>(session, contender).await
            }
            Contender::Rabbitmq => compare::measure::<RabbitMq>(session, contender).await,
            Contender::Holdfast => compare::measure::<Holdfast>(session, contender).await,
        }
    }
    alone::measure(session).await;
}
