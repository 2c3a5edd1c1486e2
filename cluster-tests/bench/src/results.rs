//! The figures of any number of invocations, as kept in results.json.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::metrics::Metric;

const FILE: &str = "results.json";

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Results {
    /// By starting time.
    pub invocations: BTreeMap<String, Invocation>,
    /// By metric, then by broker or case.
    figures: BTreeMap<String, BTreeMap<String, Series>>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Invocation {
    pub arguments: String,
    pub machine: String,
    /// Before it began.
    pub load_average: f64,
    /// Its rows of Holdfast alone were smaller than their labels say.
    pub trial: bool,
    pub versions: BTreeMap<String, String>,
    pub failures: Vec<String>,
}

/// One value for each run, and at least one.
#[derive(Debug, Serialize, Deserialize)]
pub struct Series {
    pub invocation: String,
    samples: Vec<f64>,
}

impl Series {
    pub fn median(&self) -> f64 {
        quantile(&mut self.samples.clone(), 0.5)
    }

    pub fn range(&self) -> (f64, f64) {
        let mut samples = self.samples.clone();
        (quantile(&mut samples, 0.0), quantile(&mut samples, 1.0))
    }
}

/// Interpolates between neighbours. There must be a sample.
pub fn quantile(samples: &mut [f64], share: f64) -> f64 {
    samples.sort_unstable_by(f64::total_cmp);
    let rank = share * (samples.len() - 1) as f64;
    let (below, above) = (samples[rank.floor() as usize], samples[rank.ceil() as usize]);
    below + (above - below) * rank.fract()
}

impl Results {
    pub fn load(folder: &Path, fresh: bool) -> Result<Self> {
        let file = folder.join(FILE);
        if fresh || !file.exists() { Ok(Self::default()) } else { Self::read(&file) }
    }

    pub fn read(file: &Path) -> Result<Self> {
        let parse = || {
            let text = fs::read_to_string(file)?;
            let results: Self = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
            ensure!(results.all().all(|series| !series.samples.is_empty()), "a figure is empty");
            Ok(results)
        };
        parse().with_context(|| format!("cannot read results from {}", file.display()))
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        let (file, draft) = (folder.join(FILE), folder.join("results.draft"));
        let text = serde_json::to_string_pretty(self)? + "\n";
        fs::create_dir_all(folder)
            .and_then(|()| fs::write(&draft, text))
            .and_then(|()| fs::rename(&draft, &file))
            .with_context(|| format!("cannot write {}", file.display()))
    }

    /// Where both have a figure, the later invocation's stays.
    pub fn merge(&mut self, other: Self) {
        self.invocations.extend(other.invocations);
        for (metric, subjects) in other.figures {
            let own = self.figures.entry(metric).or_default();
            for (subject, series) in subjects {
                if own.get(&subject).is_none_or(|kept| kept.invocation < series.invocation) {
                    own.insert(subject, series);
                }
            }
        }
    }

    /// Adds a run's value. An invocation's first replaces those of any other.
    pub fn add(&mut self, invocation: &str, metric: &Metric, subject: &str, value: f64) {
        let subjects = self.figures.entry(metric.key.into()).or_default();
        match subjects.get_mut(subject) {
            Some(series) if series.invocation == invocation => series.samples.push(value),
            _ => {
                let series = Series { invocation: invocation.into(), samples: vec![value] };
                subjects.insert(subject.into(), series);
            }
        }
    }

    pub fn series(&self, metric: &Metric, subject: &str) -> Option<&Series> {
        self.figures.get(metric.key)?.get(subject)
    }

    /// The latest invocation and those that still have a figure here, oldest first.
    pub fn sources(&self) -> impl Iterator<Item = (&String, &Invocation)> {
        let latest = self.invocations.keys().next_back();
        self.invocations.iter().filter(move |(id, _)| {
            latest == Some(id) || self.all().any(|series| series.invocation == **id)
        })
    }

    fn all(&self) -> impl Iterator<Item = &Series> {
        self.figures.values().flat_map(BTreeMap::values)
    }
}
