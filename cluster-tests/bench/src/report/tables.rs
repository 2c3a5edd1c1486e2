//! The Markdown report. A row that has not been measured is left out.

use super::{
    figure,
    targets::{COMPARISONS, CONTRASTS, SHARE_OF_DISK, Target},
};
use crate::{
    metrics::{DISK_RATE, DISK_SYNC, FRESH_FILES, Metric, PACED_RATE, REUSED_FILES, SEND},
    options::Contender,
    results::{Results, Series},
};

type Row = Vec<String>;

pub fn render(results: &Results) -> String {
    let brokers = Contender::ALL.map(Contender::name).join(" | ");
    let comparison =
        format!("Workload | {brokers} | Ratio to the better synced peer | Must | Goal");
    let sections = [
        ("Beside the peers", comparison.as_str(), comparison_rows(results)),
        ("The raw disk", "Measure | Into | Disk | Holdfast's sends over it | Goal", disk(results)),
        ("Against itself", "Measure | Cases | First | Second | Ratio | Must", contrasts(results)),
        (
            "Invocations",
            "Mark | Began | Arguments | Versions | Machine | Load before | Failures",
            invocations(results),
        ),
    ];
    let mut text = String::from(
        "# Benchmark\n\nMedians, with the lowest and highest run in brackets. \
         All nodes and the client shared one machine and one disk.\n\n![Chart](chart.svg)\n",
    );
    for (title, heading, rows) in sections.iter().filter(|(_, _, rows)| !rows.is_empty()) {
        let rule = "| --- ".repeat(heading.split('|').count());
        text += &format!("\n## {title}\n\n| {heading} |\n{rule}|\n");
        for row in rows {
            let cells: Vec<_> = row.iter().map(|cell| escape(cell)).collect();
            text += &format!("| {} |\n", cells.join(" | "));
        }
    }
    text
}

fn comparison_rows(results: &Results) -> Vec<Row> {
    let figures = |metric: &Metric| {
        let series = Contender::ALL.map(|contender| results.series(metric, contender.name()));
        let cells = series.map(|series| cell(results, series));
        let row = [metric.label.to_owned()].into_iter().chain(cells);
        series.iter().any(Option::is_some).then(|| row.collect::<Row>())
    };
    let rows = COMPARISONS.iter().filter_map(|comparison| {
        let median =
            |of: Contender| results.series(comparison.metric, of.name()).map(Series::median);
        let better = if comparison.more_is_better() { f64::max } else { f64::min };
        let peer = Contender::SYNCED_PEERS.into_iter().filter_map(median).reduce(better);
        let own = median(Contender::Holdfast);
        let ratio = ratio(own, peer);
        let mut row = figures(comparison.metric)?;
        row.push(times(ratio));
        row.extend([comparison.must, comparison.goal].map(|target| verdict(target, ratio, own)));
        Some(row)
    });
    let paced_rate = figures(PACED_RATE).map(|row| [row, vec![String::new(); 3]].concat());
    rows.chain(paced_rate).collect()
}

fn disk(results: &Results) -> Vec<Row> {
    let sends = results.series(SEND, Contender::Holdfast.name()).map(Series::median);
    let rows = [
        (DISK_RATE, FRESH_FILES, sends, None),
        (DISK_RATE, REUSED_FILES, sends, Some(SHARE_OF_DISK)),
        (DISK_SYNC, REUSED_FILES, None, None),
    ];
    let rows = rows.into_iter().filter_map(|(metric, files, sends, goal)| {
        let disk = results.series(metric, files)?;
        let share = ratio(sends, Some(disk.median()));
        let goal = goal.map(|goal| verdict(goal, share, sends)).unwrap_or_default();
        Some(vec![metric.label.into(), files.into(), cell(results, Some(disk)), times(share), goal])
    });
    rows.collect()
}

fn contrasts(results: &Results) -> Vec<Row> {
    let rows = CONTRASTS.iter().filter_map(|&(metric, cases, target)| {
        let (first, second) = (results.series(metric, cases[0]), results.series(metric, cases[1])?);
        let value = Some(second.median());
        let ratio = ratio(value, first.map(Series::median));
        let trial = results.invocations.get(&second.invocation).is_some_and(|source| source.trial);
        let verdict = match target {
            _ if trial => "a trial, below full size".into(),
            Some(target) => verdict(target, ratio, value),
            None => String::new(),
        };
        let cases = cases.join("; ").trim_start_matches("; ").into();
        let (first, second) = (cell(results, first), cell(results, Some(second)));
        Some(vec![metric.label.into(), cases, first, second, times(ratio), verdict])
    });
    rows.collect()
}

fn invocations(results: &Results) -> Vec<Row> {
    let rows = results.sources().zip(1..).map(|((began, source), mark)| {
        let versions = source.versions.iter().map(|(name, version)| format!("{name} {version}"));
        vec![
            format!("{mark}"),
            began.clone(),
            source.arguments.clone(),
            versions.collect::<Vec<_>>().join(", "),
            source.machine.clone(),
            figure(source.load_average),
            source.failures.join("; "),
        ]
    });
    rows.collect()
}

/// A median and its range, marked with its invocation if the report has several.
fn cell(results: &Results, series: Option<&Series>) -> String {
    let Some(series) = series else { return String::new() };
    let (mut text, (lowest, highest)) = (figure(series.median()), series.range());
    if lowest < highest {
        text += &format!(" ({}–{})", figure(lowest), figure(highest));
    }
    if results.sources().count() > 1
        && let Some(position) = results.sources().position(|(id, _)| *id == series.invocation)
    {
        text += &format!(" [{}]", position + 1);
    }
    text
}

fn ratio(value: Option<f64>, base: Option<f64>) -> Option<f64> {
    Some(value? / base?).filter(|ratio| ratio.is_finite())
}

fn times(ratio: Option<f64>) -> String {
    ratio.map(|ratio| figure(ratio) + "×").unwrap_or_default()
}

fn verdict(target: Target, ratio: Option<f64>, value: Option<f64>) -> String {
    match value.and_then(|value| target.is_met(ratio, value)) {
        Some(true) => format!("{target}: met"),
        Some(false) => format!("{target}: **missed**"),
        None => target.to_string(),
    }
}

fn escape(cell: &str) -> String {
    cell.replace(char::is_control, " ").replace('|', "\\|")
}
