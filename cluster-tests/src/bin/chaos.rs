//! A long chaos run. `make chaos` starts it.

use std::time::Duration;

use clap::Parser;
use holdfast_client::units::parse_duration;
use holdfast_cluster_tests::{chaos, harness::prerequisites};

/// Strikes a three-node compose cluster with faults under load, and checks what its clients saw.
#[derive(Parser)]
struct Arguments {
    /// Decides the faults and their spacing [default: random]
    #[arg(long)]
    seed: Option<u64>,
    /// How long to go on
    #[arg(long, default_value = "20m", value_parser = parse_duration)]
    duration: Duration,
}

fn main() {
    let Arguments { seed, duration } = Arguments::parse();
    if prerequisites::docker() {
        println!("{}", chaos::run(seed.unwrap_or_else(|| fastrand::u64(..1_000_000)), duration));
    }
}
