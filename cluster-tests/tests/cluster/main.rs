//! Tests of real clusters, a module for each topic. They share one binary so that they link once.

mod catch_up;
mod chaos;
mod client;
mod clocks;
mod command_line;
mod damage;
mod dev;
mod disks;
mod erasure;
mod failover;
mod grpc;
mod history;
mod history_dir;
mod leadership;
mod lines;
mod membership;
mod offline;
mod partitions;
mod reclaim;
mod selectors;
mod subscriptions;
