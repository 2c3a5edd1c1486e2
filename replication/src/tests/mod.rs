//! Whole clusters in one process, on loopback, over a small state machine. Faults that need real
//! processes, disks or networks are in `cluster-tests`.

mod catch_up;
mod cluster;
mod disk;
mod leadership;
mod machine;
mod membership;
mod repair;
mod storage_suite;
