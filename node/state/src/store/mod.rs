//! RocksDB, as typed tables. It holds references and never bodies, and runs without its
//! write-ahead log: the journal is that.

mod database;
pub(crate) mod schema;
mod table;

pub use database::Database;
pub(crate) use table::{Key, Schema, Table};

/// A local failure. Another replica might not hit it, so the entry must not count as applied.
#[derive(Debug, thiserror::Error)]
pub enum StateError {
    /// The files are corrupt or incomplete.
    #[error("{0}")]
    Damaged(String),
    /// The state or an entry was written by a later version.
    #[error("{0} is from a newer version of Holdfast: upgrade this node")]
    Newer(String),
    /// The disk or the system failed.
    #[error("the state's storage failed: {0}")]
    Storage(String),
}

pub(crate) type Result<T, E = StateError> = std::result::Result<T, E>;

impl From<rocksdb::Error> for StateError {
    fn from(error: rocksdb::Error) -> Self {
        // RocksDB reports a lost file as an I/O error or a bad argument, depending on the file.
        let lost =
            ["No such file", "does not exist"].iter().any(|words| error.as_ref().contains(words));
        match error.kind() {
            rocksdb::ErrorKind::IOError if !lost => Self::Storage(error.into_string()),
            _ => Self::Damaged(error.into_string()),
        }
    }
}

impl From<prost::DecodeError> for StateError {
    fn from(error: prost::DecodeError) -> Self {
        Self::Damaged(error.to_string())
    }
}
