//! What can go wrong with the files of this crate.

use std::{
    io,
    path::{Path, PathBuf},
};

use holdfast_state::StateError;

/// Why the index or the archive could not be read or written.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("{} was written by a newer version of Holdfast", .0.display())]
    Newer(PathBuf),
    /// The next upkeep rebuilds that part from the state.
    #[error("part of the outcome index is damaged or missing")]
    Incomplete,
    #[error("cannot write to the archive, so expired history stays on this disk: {0}")]
    Archive(Box<Error>),
    #[error(transparent)]
    Segment(#[from] holdfast_journal::Error),
    #[error(transparent)]
    State(#[from] StateError),
}

/// Names the file in an error.
pub fn at(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::File { path: path.to_owned(), cause }
}
