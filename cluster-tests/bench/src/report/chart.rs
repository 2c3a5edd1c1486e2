//! The comparison as an SVG: a panel for each row, a bar for each median, a whisker for its range.

use super::{
    figure,
    targets::{COMPARISONS, Comparison},
};
use crate::{
    options::Contender,
    results::{Results, Series},
};

const COLUMNS: usize = 3;
const PANEL_WIDTH: usize = 340;
const PANEL_HEIGHT: usize = 140;
const BARS_LEFT: f64 = 110.0;
const LONGEST_BAR: f64 = 160.0;

pub fn render(results: &Results) -> String {
    let panels: Vec<_> = COMPARISONS.iter().filter_map(|row| panel(results, row)).collect();
    let width = COLUMNS * PANEL_WIDTH;
    let height = panels.len().div_ceil(COLUMNS) * PANEL_HEIGHT + 10;
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {width} {height}' width='{width}' \
         font-family='sans-serif' font-size='12' fill='#222'>\n\
         <title>Holdfast beside NATS JetStream and RabbitMQ</title>\n\
         <rect width='{width}' height='{height}' fill='#fff'/>\n"
    );
    for (number, panel) in panels.iter().enumerate() {
        let (x, y) = (number % COLUMNS * PANEL_WIDTH, number / COLUMNS * PANEL_HEIGHT);
        svg += &format!("<g transform='translate({x} {y})'>\n{panel}</g>\n");
    }
    svg + "</svg>\n"
}

fn panel(results: &Results, row: &Comparison) -> Option<String> {
    let measured = |of: Contender| Some((of, results.series(row.metric, of.name())?));
    let bars: Vec<_> = Contender::ALL.into_iter().rev().filter_map(measured).collect();
    let scale = LONGEST_BAR / bars.iter().map(|(_, series)| series.range().1).reduce(f64::max)?;
    let (label, better) = (row.metric.label, if row.more_is_better() { "more" } else { "less" });
    let mut svg = format!(
        "<text x='12' y='24' font-weight='bold'>{label}</text>\n\
         <text x='12' y='39' font-size='11' fill='#666'>{better} is better</text>\n"
    );
    for ((contender, series), top) in bars.into_iter().zip((48..).step_by(21)) {
        svg += &bar(contender, series, scale, top);
    }
    Some(svg)
}

fn bar(contender: Contender, series: &Series, scale: f64, top: usize) -> String {
    let colour = match contender {
        Contender::Holdfast => "#1f6fb2",
        Contender::Nats | Contender::Rabbitmq => "#98a2ab",
        Contender::NatsUnsynced => "#d8dde1",
    };
    let (name, median, (lowest, highest)) = (contender.name(), series.median(), series.range());
    let (from, to) = (BARS_LEFT + lowest * scale, BARS_LEFT + highest * scale);
    let (length, value, middle, baseline) = (median * scale, figure(median), top + 8, top + 12);
    format!(
        "<text x='12' y='{baseline}'>{name}</text>\
         <rect x='{BARS_LEFT}' y='{top}' width='{length:.1}' height='16' fill='{colour}'/>\
         <path d='M{from:.1} {middle}H{to:.1}' stroke='#222'/>\
         <text x='{to:.1}' dx='5' y='{baseline}'>{value}</text>\n"
    )
}
