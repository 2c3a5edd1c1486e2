//! The state machine on real RocksDB folders, driven entry by entry.

mod configuration;
mod driver;
mod journals;
mod producers;
mod queues;
mod simulation;
mod topics;
