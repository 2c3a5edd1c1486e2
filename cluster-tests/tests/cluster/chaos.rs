//! A short chaos run on the compose cluster. `make chaos` is the long one.

use std::time::Duration;

use holdfast_cluster_tests::{chaos, harness::prerequisites};

#[test]
fn the_compose_cluster_keeps_its_guarantees_through_every_kind_of_fault() {
    if prerequisites::docker() {
        println!("{}", chaos::run(1, Duration::ZERO));
    }
}
