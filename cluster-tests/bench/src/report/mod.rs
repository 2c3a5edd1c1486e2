//! Writes the figures as Markdown, a chart and JSON.

mod chart;
mod tables;
mod targets;

use std::{fs, path::Path};

use anyhow::{Context, Result};

use crate::results::Results;

pub fn write(results: &Results, folder: &Path) -> Result<()> {
    results.save(folder)?;
    let tables = tables::render(results);
    for (name, text) in [("report.md", &tables), ("chart.svg", &chart::render(results))] {
        let file = folder.join(name);
        fs::write(&file, text).with_context(|| format!("cannot write {}", file.display()))?;
    }
    println!("{tables}");
    eprintln!("The report, the chart and the nodes' logs are in {}.", folder.display());
    Ok(())
}

/// Three digits or the whole number, with commas between thousands.
pub fn figure(value: f64) -> String {
    match value {
        0.0 => "0".into(),
        ..10.0 => format!("{value:.2}"),
        ..100.0 => format!("{value:.1}"),
        _ => {
            let mut digits = format!("{value:.0}");
            for position in (1..digits.len()).rev().skip(2).step_by(3) {
                digits.insert(position, ',');
            }
            digits
        }
    }
}
