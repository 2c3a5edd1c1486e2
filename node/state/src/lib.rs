//! The replicated state machine, on RocksDB. No sockets, clocks or randomness: what it stores
//! follows from the entries alone, however they were batched and whenever they were flushed.
//!
//! [`Machine::apply`] turns an entry into changes and [`Effect`]s. A [`View`] reads one moment of
//! the state while the machine moves on.

mod catalog;
mod changes;
mod claims;
mod compaction;
mod configure;
mod consumers;
mod describe;
mod digest;
mod dispatch;
mod duplicates;
mod effect;
pub mod entry;
mod erase;
mod history;
mod lanes;
mod logs;
mod machine;
mod outcomes;
mod peek;
mod placing;
mod producers;
mod proof;
mod released;
mod replay;
mod retention;
mod rules;
mod run;
mod runs;
mod scan;
mod send;
mod sessions;
mod spans;
mod store;
mod sweep;
mod usage;
mod view;

/// The log's commands and the stored values, generated from `proto/`.
pub mod format {
    include!(concat!(env!("OUT_DIR"), "/holdfast.state.rs"));
}

pub use claims::{Bookmark, Offer};
pub use compaction::Survey;
pub use effect::{Effect, Reply, Slice};
pub use lanes::Lane;
pub use logs::LogReader;
pub use machine::{Content, Entry, Machine};
pub use outcomes::RunOutcome;
pub use peek::Peek;
pub use proof::Proof;
pub use rules::parse_edit;
pub use run::Standing;
pub use scan::{Hit, Scan, Subject};
pub use store::{Database, StateError};
pub use usage::{DAY_MS, Growth, time_to_fill};
pub use view::View;
