//! Reading a journal, history or archive folder with nothing else to go by, and making a data
//! folder from it. The source is never written to. Every call blocks.
//!
//! Each folder's segments are read alongside its outcome index, an entry at a time. All of those
//! streams are merged by entry, so a message that several files have is seen once.

mod bodies;
mod merge;
mod reader;
mod recover;
mod report;
mod selection;
mod source;
mod stays;

pub use reader::{Found, Outcome, Reader, SourceError};
pub use recover::{RecoverError, Recovered, recover};
pub use report::Report;
pub use selection::Selection;
