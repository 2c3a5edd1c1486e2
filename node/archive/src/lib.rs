//! Messages outside the state: what a folder of segments needs in order to be understood alone.
//!
//! The log holds commands, and only the state knows which were refused and what became of the
//! rest. So a running node's [`Index`] exports that beside its segments, and copies what has left
//! history to the archive before reclaim drops it. [`offline`] reads any such folder.
//!
//! `docs/storage.md` describes the files.

mod archive;
mod block;
mod error;
mod index;
mod listing;
pub mod offline;
mod row;
mod sheet;

pub use error::Error;
pub use index::{Cut, Folders, Index};
