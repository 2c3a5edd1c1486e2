//! Files that wait to become segments. A sync into blocks that were written before needs no change
//! of metadata and is much faster, so used files are kept, and taken before fresh ones.

use std::collections::VecDeque;

use parking_lot::Mutex;

use crate::{
    Error, Options,
    disk::{Access, File, Folder},
};

const EXTENSION: &str = ".spare";

pub struct Spares {
    folder: Folder,
    segment_bytes: u64,
    limit: usize,
    /// Fresh files first, used ones last.
    names: Mutex<VecDeque<String>>,
}

impl Spares {
    /// Takes over the spare files among `names`, as far as they suit the options.
    pub fn open(folder: &Folder, options: &Options, names: &[String]) -> Result<Self, Error> {
        let mut kept = VecDeque::new();
        for name in names.iter().filter(|name| name.ends_with(EXTENSION)) {
            let size = folder.open(name, Access::Read)?.size()?;
            if size == options.segment_bytes && kept.len() < options.spare_segments {
                kept.push_back(name.clone());
            } else {
                folder.remove(name)?;
            }
        }
        let Options { segment_bytes, spare_segments: limit, .. } = *options;
        Ok(Self { folder: folder.clone(), segment_bytes, limit, names: Mutex::new(kept) })
    }

    pub fn bytes(&self) -> u64 {
        self.names.lock().len() as u64 * self.segment_bytes
    }

    /// Gives a spare file this name, or makes a new one. The name is not yet durable.
    pub fn take(&self, name: &str) -> Result<File, Error> {
        let spare = self.names.lock().pop_back();
        if let Some(spare) = spare {
            let renamed = self.folder.rename(&spare, name);
            if renamed.inspect_err(|_| self.names.lock().push_back(spare))? {
                return self.folder.open(name, Access::Write);
            }
        }
        let file = self.folder.open(name, Access::Create)?;
        if let Err(error) = file.allocate(self.segment_bytes) {
            // What room is left may still hold the acknowledgements that free the rest.
            tracing::warn!("{error}; the segment will grow as it is written");
            let _ = file.shorten(0);
        }
        Ok(file)
    }

    /// Makes a fresh file if none is waiting.
    pub fn prepare(&self) -> Result<(), Error> {
        if self.limit > 0 && self.names.lock().is_empty() {
            let name = self.new_name();
            self.fit(&name, Access::Create)?;
            self.names.lock().push_front(name);
        }
        Ok(())
    }

    /// Keeps a dead segment's file if it is worth keeping, and removes it otherwise.
    pub fn recycle(&self, name: &str, bytes: u64) -> Result<(), Error> {
        if bytes >= self.segment_bytes / 2 && self.names.lock().len() < self.limit {
            let spare = self.new_name();
            let renamed = self.folder.rename(name, &spare);
            if matches!(renamed, Ok(true)) && self.fit(&spare, Access::Write).is_ok() {
                self.names.lock().push_back(spare);
                return Ok(());
            }
        }
        self.folder.remove(name)
    }

    /// Brings a file to the size of a segment, or removes it.
    fn fit(&self, name: &str, access: Access) -> Result<(), Error> {
        let fitted = self.folder.open(name, access).and_then(|file| {
            file.shorten(self.segment_bytes)?;
            file.allocate(self.segment_bytes)
        });
        fitted.or_else(|error| self.folder.remove(name).and(Err(error)))
    }

    fn new_name(&self) -> String {
        format!("{:016x}{EXTENSION}", self.folder.salt())
    }
}
