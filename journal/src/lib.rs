//! Segment files. Knows bytes and indexes; nothing of Raft or messages.

mod parts;

pub use parts::{Parts, PartsBuilder, PartsError};
