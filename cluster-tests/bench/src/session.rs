//! One invocation: its options, its folder and its figures. Figures are saved as they come, so an
//! interrupted invocation keeps those that it had.

use std::{cell::RefCell, env, fs, time::Duration};

use anyhow::{Context, Result};
use tokio::time::timeout;

use crate::{
    metrics::Metric,
    options::{Options, Row},
    report,
    results::{Invocation, Results},
    site::Site,
    usage,
};

/// What one run may take beyond its timed part.
const RUN_ALLOWANCE: Duration = Duration::from_secs(600);

pub struct Session {
    pub options: Options,
    pub site: Site,
    id: String,
    results: RefCell<Results>,
}

impl Session {
    pub fn begin(options: Options, mut results: Results) -> Result<Self> {
        let logs = options.out.join("logs");
        if logs.exists() {
            fs::remove_dir_all(&logs)
                .with_context(|| format!("cannot clear {}", logs.display()))?;
        }
        let site = Site::create(&options.data, &logs)?;
        usage::allow_many_files()?;

        let mut arguments: Vec<String> = env::args().skip(1).collect();
        // Where the peers are installed says nothing about the figures.
        arguments.retain(|argument| !argument.starts_with("--peers="));
        let short_soak = options.wants(Row::Soak) && options.soak_seconds.as_secs() < 600;
        let invocation = Invocation {
            arguments: arguments.join(" "),
            machine: usage::machine()?,
            load_average: usage::load_average()?,
            trial: options.shrink > 1 || short_soak,
            ..Invocation::default()
        };
        let id = format!("{:.3}", jiff::Timestamp::now());
        results.invocations.insert(id.clone(), invocation);
        Ok(Self { options, site, id, results: RefCell::new(results) })
    }

    /// Runs a step under a time limit. A failure is noted for the report, and gives `None`.
    pub async fn attempt<T>(&self, what: &str, step: impl Future<Output = Result<T>>) -> Option<T> {
        let Options { runs, seconds, soak_seconds, .. } = self.options;
        let limit = (RUN_ALLOWANCE + 10 * seconds) * runs + soak_seconds;
        let outcome = timeout(limit, step).await.context("it ran out of time").flatten();
        outcome
            .inspect_err(|error| {
                let failure = format!("{what}: {error:#}");
                eprintln!("FAILED {failure}");
                self.amend(|invocation| invocation.failures.push(failure));
            })
            .ok()
    }

    pub fn record(&self, metric: &Metric, subject: &str, value: f64) -> Result<()> {
        eprintln!("{subject}: {}: {}", metric.label, report::figure(value));
        let mut results = self.results.borrow_mut();
        results.add(&self.id, metric, subject, value);
        results.save(&self.options.out)
    }

    pub fn record_version(&self, broker: &str, version: String) {
        self.amend(|invocation| drop(invocation.versions.insert(broker.into(), version)));
    }

    /// The latest median, from this invocation or an earlier one.
    pub fn median(&self, metric: &Metric, subject: &str) -> Option<f64> {
        self.results.borrow().series(metric, subject).map(|series| series.median())
    }

    /// Writes the report, and gives the failures.
    pub fn finish(self) -> Result<Vec<String>> {
        let mut results = self.results.into_inner();
        report::write(&results, &self.options.out)?;
        Ok(results.invocations.remove(&self.id).unwrap_or_default().failures)
    }

    fn amend(&self, change: impl FnOnce(&mut Invocation)) {
        change(self.results.borrow_mut().invocations.entry(self.id.clone()).or_default());
    }
}
