//! The index's log: one block for each batch of entries, and one file between flushes of the state.

use std::{
    fs::File,
    io::Write,
    mem,
    path::{Path, PathBuf},
};

use holdfast_state::{Machine, StateError};

use super::Folders;
use crate::{
    Error,
    block::{self, Block},
    listing::{Listing, log_path},
    row::Row,
    sheet::Sheet,
};

pub struct Log {
    folder: PathBuf,
    /// What has been noted and not appended.
    block: Block,
    file: Option<File>,
    cut: Cut,
}

/// The log between two flushes. Its content is in memory too, so a failed write costs only what a
/// crash would then put in doubt.
#[derive(Default)]
pub struct Cut {
    pub(super) sheet: Sheet,
    pub(super) files: Vec<PathBuf>,
}

impl Log {
    /// A log whose first entry is `next`.
    pub fn new(folders: &Folders, next: u64) -> Self {
        let history_elsewhere = folders.history.is_some();
        let block = Block { first: next, end: next, rows: Vec::new(), history_elsewhere };
        Self { folder: folders.journal.clone(), block, file: None, cut: Cut::default() }
    }

    /// Returns what an earlier process logged before this log's first entry. Its files stay until
    /// the next flush, by when replay has regenerated the rest of them.
    pub fn take_over(&mut self) -> Result<Sheet, Error> {
        let (mut sheet, next) = (Sheet::default(), self.block.first);
        self.cut.files = Listing::of(&self.folder)?.logs;
        for path in &self.cut.files {
            block::read(path, |block| {
                if block.first < next {
                    sheet.add_block(block);
                }
            })?;
        }
        Ok(sheet.within(&(0..next)))
    }

    pub fn note(&mut self, machine: &Machine) -> Result<(), StateError> {
        self.block.end = machine.progress().index() + 1;
        machine.visit_outcomes(|outcome| self.block.rows.push(Row::of(outcome)))
    }

    pub fn append(&mut self) {
        if self.block.first == self.block.end {
            return;
        }
        let next = Block { first: self.block.end, rows: Vec::new(), ..self.block };
        let block = mem::replace(&mut self.block, next);
        if let Err(error) = self.write(&block) {
            tracing::debug!("cannot append to the outcome index: {error}");
        }
        self.cut.sheet.add_block(block);
    }

    fn write(&mut self, block: &Block) -> std::io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => {
                let path = log_path(&self.folder, block.first);
                let file = File::options().append(true).create(true).open(&path)?;
                self.cut.files.push(path);
                self.file.insert(file)
            }
        };
        let mut bytes = Vec::with_capacity(256);
        block.frame_into(&mut bytes);
        file.write_all(&bytes)
    }

    pub fn cut(&mut self) -> Cut {
        self.file = None;
        // One that an earlier process began at the next entry is about to be appended to.
        let next = log_path(&self.folder, self.block.first);
        let files = self.cut.files.extract_if(.., |path| *path < next).collect();
        Cut { sheet: mem::take(&mut self.cut.sheet), files }
    }
}

impl Cut {
    /// Makes it durable if it can. The state must be flushed regardless, or a full disk would stay full.
    pub fn sync(&self) {
        let folder = self.files.first().and_then(|path| path.parent());
        let mut paths = self.files.iter().map(PathBuf::as_path).chain(folder);
        if let Err(error) = paths.try_for_each(|path: &Path| block::sync(path)) {
            tracing::warn!("cannot sync the outcome index: {error}");
        }
    }
}
