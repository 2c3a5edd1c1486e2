//! Files that wait to become segments. A sync into blocks that were written before needs no change
//! of metadata and is much faster, so used files are kept, and taken before fresh ones.

use std::{
    collections::VecDeque,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
};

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
    waiting: Mutex<VecDeque<Spare>>,
    /// A file has been recycled since the last scour.
    pub stale: AtomicBool,
}

pub struct Spare {
    name: String,
    /// It may hold the bytes of an old segment.
    used: bool,
}

impl Spares {
    /// Takes over the spare files among `names`, as far as they suit the options.
    pub fn open(folder: &Folder, options: &Options, names: &[String]) -> Result<Self, Error> {
        let mut kept = VecDeque::new();
        for name in names.iter().filter(|name| name.ends_with(EXTENSION)) {
            let size = folder.open(name, Access::Read)?.size()?;
            if size == options.segment_bytes && kept.len() < options.spare_segments {
                kept.push_back(Spare { name: name.clone(), used: true });
            } else {
                folder.remove(name)?;
            }
        }
        let Options { segment_bytes, spare_segments: limit, .. } = *options;
        let stale = AtomicBool::new(!kept.is_empty());
        Ok(Self { folder: folder.clone(), segment_bytes, limit, waiting: Mutex::new(kept), stale })
    }

    pub fn bytes(&self) -> u64 {
        self.waiting.lock().len() as u64 * self.segment_bytes
    }

    /// Gives a spare file this name, or makes a new one, and says whether it was used before. The
    /// name is not yet durable.
    pub fn take(&self, name: &str) -> Result<(File, bool), Error> {
        let spare = self.waiting.lock().pop_back();
        if let Some(spare) = spare {
            let (renamed, used) = (self.folder.rename(&spare.name, name), spare.used);
            if renamed.inspect_err(|_| self.waiting.lock().push_back(spare))? {
                return Ok((self.folder.open(name, Access::Write)?, used));
            }
        }
        let file = self.folder.open(name, Access::Create)?;
        if let Err(error) = file.allocate(self.segment_bytes) {
            // What room is left may still hold the acknowledgements that free the rest.
            tracing::warn!("{error}; the segment will grow as it is written");
            let _ = file.shorten(0);
        }
        Ok((file, false))
    }

    /// Makes a fresh file if none is waiting.
    pub fn prepare(&self) -> Result<(), Error> {
        if self.limit > 0 && self.waiting.lock().is_empty() {
            let name = self.new_name();
            self.fit(&name, Access::Create)?;
            self.waiting.lock().push_front(Spare { name, used: false });
        }
        Ok(())
    }

    /// Keeps a dead segment's file if it is worth keeping, and removes it otherwise.
    pub fn recycle(&self, name: &str, bytes: u64) -> Result<(), Error> {
        if bytes >= self.segment_bytes / 2 && self.waiting.lock().len() < self.limit {
            let spare = self.new_name();
            let renamed = self.folder.rename(name, &spare);
            if matches!(renamed, Ok(true)) && self.fit(&spare, Access::Write).is_ok() {
                self.waiting.lock().push_back(Spare { name: spare, used: true });
                self.stale.store(true, SeqCst);
                return Ok(());
            }
            self.folder.remove(&spare)?;
        }
        self.folder.remove(name)
    }

    /// Keeps the used files from becoming segments.
    pub fn withdraw_used(&self) -> Vec<Spare> {
        let mut waiting = self.waiting.lock();
        let fresh = waiting.partition_point(|spare| !spare.used);
        waiting.split_off(fresh).into()
    }

    /// Removes withdrawn files, and takes back those that it cannot.
    pub fn remove(&self, mut spares: Vec<Spare>) -> Result<(), Error> {
        while let Some(spare) = spares.last() {
            if let Err(error) = self.folder.remove(&spare.name) {
                self.waiting.lock().extend(spares);
                return Err(error);
            }
            spares.pop();
        }
        Ok(())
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
