//! The replicated state machine, on RocksDB. No sockets, clocks or randomness: what it stores
//! follows from the entries alone, however they were batched and whenever they were flushed.
//!
//! [`Machine::apply`] turns an entry into changes and [`Effect`]s. A [`View`] reads one moment of
//! the state while the machine moves on.

mod catalog;
mod changes;
mod configure;
mod consumers;
mod describe;
mod digest;
mod dispatch;
mod duplicates;
mod effect;
pub mod entry;
mod machine;
mod peek;
mod producers;
mod retention;
mod rules;
mod runs;
mod send;
mod sessions;
mod spans;
mod store;
mod sweep;
mod view;

/// The log's commands and the stored values, generated from `proto/`.
pub mod format {
    include!(concat!(env!("OUT_DIR"), "/holdfast.state.rs"));
}

pub use effect::{Effect, Reply, Slice};
pub use machine::{Content, Entry, Machine};
pub use peek::Peek;
pub use rules::parse_edit;
pub use store::{Database, StateError};
pub use view::View;
