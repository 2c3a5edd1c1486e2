//! Tests of real clusters, a module for each topic. They share one binary so that they link once.

mod catch_up;
mod chaos;
mod clocks;
mod damage;
mod disks;
mod failover;
mod leadership;
mod lines;
mod membership;
mod partitions;
mod reclaim;
