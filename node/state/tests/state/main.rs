//! The state machine on real RocksDB folders, driven entry by entry.

mod compaction;
mod configuration;
mod driver;
mod history;
mod journals;
mod logs;
mod producers;
mod queues;
mod replay;
mod selectors;
mod simulation;
mod topics;
mod traces;
