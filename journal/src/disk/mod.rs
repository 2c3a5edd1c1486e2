//! All access to the disk. [`Disk`] and [`Handle`] are the seam where tests inject failures and
//! crashes; [`Folder`] and [`File`] wrap them so that every error names its file.

mod system;

use std::{
    io::{self, IoSlice},
    path::{Path, PathBuf},
    sync::Arc,
};

use bytes::Bytes;

use crate::Error;

const BLOCK_BYTES: u64 = 4096;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    /// Reads come from a memory map. Only for files that no longer change.
    Map,
    Write,
    /// Like `Write`, on a new or emptied file.
    Create,
}

/// One folder. A change of names is durable only after `sync`.
pub trait Disk: Send + Sync {
    fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn Handle>>;
    fn list(&self) -> io::Result<Vec<String>>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// A subfolder, which need not exist.
    fn child(&self, name: &str) -> Arc<dyn Disk>;
    /// Makes this folder durably, unless it is there.
    fn make(&self) -> io::Result<()>;
    /// Fails unless this folder is empty.
    fn remove_self(&self) -> io::Result<()>;
    /// An unpredictable number. It comes from here so that a simulation can replay it.
    fn salt(&self) -> u64;
}

/// An open file. A change is durable only after `sync`.
pub trait Handle: Send + Sync {
    fn size(&self) -> io::Result<u64>;
    /// Fails with `UnexpectedEof` unless it can fill the buffer.
    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;
    fn write(&self, offset: u64, slices: &mut [IoSlice<'_>]) -> io::Result<()>;
    /// Reserves space up to this size without writing it.
    fn allocate(&self, size: u64) -> io::Result<()>;
    fn resize(&self, size: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// Drops the cached pages, so that reads show what is on the device.
    fn uncache(&self) -> io::Result<()>;
}

#[derive(Clone)]
pub struct Folder {
    disk: Arc<dyn Disk>,
    path: Arc<Path>,
}

pub struct File {
    handle: Box<dyn Handle>,
    path: PathBuf,
}

impl Folder {
    pub fn new(disk: Arc<dyn Disk>, path: &Path) -> Self {
        Self { disk, path: path.into() }
    }

    /// A folder of the real file system.
    pub fn existing(path: &Path) -> Self {
        Self::new(Arc::new(system::SystemDisk(path.to_owned())), path)
    }

    /// Like `existing`, but makes the folder durably if it is not there.
    pub fn make(path: &Path) -> Result<Self, Error> {
        Self::existing(path).made()
    }

    pub fn made(self) -> Result<Self, Error> {
        self.disk.make().map_err(|cause| failed("create", &self.path, cause))?;
        Ok(self)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn child(&self, name: &str) -> Self {
        Self::new(self.disk.child(name), &self.path.join(name))
    }

    /// An empty folder that stays does no harm, so this cannot fail.
    pub fn remove_if_empty(&self) {
        let _ = self.disk.remove_self();
    }

    pub fn open(&self, name: &str, access: Access) -> Result<File, Error> {
        let path = self.path.join(name);
        match self.disk.open(name, access) {
            Ok(handle) => Ok(File { handle, path }),
            Err(cause) => Err(failed("open", &path, cause)),
        }
    }

    /// Opens a file that may not be there.
    pub fn find(&self, name: &str, access: Access) -> Result<Option<File>, Error> {
        unless_missing(self.open(name, access))
    }

    /// The names of the files, sorted.
    pub fn list(&self) -> Result<Vec<String>, Error> {
        let mut names = self.disk.list().map_err(|cause| failed("list", &self.path, cause))?;
        names.sort_unstable();
        Ok(names)
    }

    /// The names of the files in a folder that may not be there.
    pub fn list_if_there(&self) -> Result<Vec<String>, Error> {
        Ok(unless_missing(self.list())?.unwrap_or_default())
    }

    /// Renames a file, and says whether it was there.
    pub fn rename(&self, from: &str, to: &str) -> Result<bool, Error> {
        let renamed = self.disk.rename(from, to);
        unless_missing(renamed.map_err(|cause| failed("rename", &self.path.join(from), cause)))
            .map(|done| done.is_some())
    }

    /// Removes a file if it is there.
    pub fn remove(&self, name: &str) -> Result<(), Error> {
        let removed = self.disk.remove(name);
        unless_missing(removed.map_err(|cause| failed("remove", &self.path.join(name), cause)))
            .map(drop)
    }

    pub fn sync(&self) -> Result<(), Error> {
        self.disk.sync().map_err(|cause| failed("sync", &self.path, cause))
    }

    pub fn salt(&self) -> u64 {
        self.disk.salt()
    }
}

impl File {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn size(&self) -> Result<u64, Error> {
        self.named("measure", self.handle.size())
    }

    /// `None` if the file ends before the last byte. The caller bounds the length.
    pub fn read(&self, offset: u64, length: usize) -> Result<Option<Bytes>, Error> {
        let mut bytes = vec![0; length];
        Ok(self.fill(offset, &mut bytes)?.then(|| bytes.into()))
    }

    pub fn read_array<const N: usize>(&self, offset: u64) -> Result<Option<[u8; N]>, Error> {
        let mut bytes = [0; N];
        Ok(self.fill(offset, &mut bytes)?.then_some(bytes))
    }

    /// A block that the device cannot read comes back as zeros. Checksums then reject whatever it
    /// held, so a bad sector is repaired like any other damage and spares its neighbours.
    fn fill(&self, offset: u64, buffer: &mut [u8]) -> Result<bool, Error> {
        let bad_sector = Some(rustix::io::Errno::IO.raw_os_error());
        match self.handle.read(offset, buffer) {
            Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => Ok(false),
            Err(cause) if cause.raw_os_error() == bad_sector => {
                let in_block = (BLOCK_BYTES - offset % BLOCK_BYTES) as usize;
                if buffer.len() <= in_block {
                    buffer.fill(0);
                    return Ok(true);
                }
                let split = in_block + (buffer.len() - in_block) / 2 / 4096 * 4096;
                let (front, back) = buffer.split_at_mut(split);
                Ok(self.fill(offset, front)? && self.fill(offset + split as u64, back)?)
            }
            result => self.named("read", result).map(|()| true),
        }
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), Error> {
        self.write_vectored(offset, &mut [IoSlice::new(bytes)])
    }

    pub fn write_vectored(&self, offset: u64, slices: &mut [IoSlice<'_>]) -> Result<(), Error> {
        self.named("write", self.handle.write(offset, slices))
    }

    pub fn allocate(&self, size: u64) -> Result<(), Error> {
        self.named("allocate space for", self.handle.allocate(size))
    }

    /// Cuts off whatever lies beyond this size.
    pub fn shorten(&self, size: u64) -> Result<(), Error> {
        if self.size()? > size { self.named("shorten", self.handle.resize(size)) } else { Ok(()) }
    }

    pub fn sync(&self) -> Result<(), Error> {
        self.named("sync", self.handle.sync())
    }

    /// Makes what later reads return durable. A sync alone does not: after a failed one, Linux
    /// keeps serving the pages that it could not write and calls them clean.
    pub fn sync_for_reading(&self) -> Result<(), Error> {
        self.sync()?;
        self.named("drop the cache of", self.handle.uncache())
    }

    fn named<T>(&self, action: &'static str, result: io::Result<T>) -> Result<T, Error> {
        result.map_err(|cause| failed(action, &self.path, cause))
    }
}

fn failed(action: &'static str, path: &Path, cause: io::Error) -> Error {
    Error::Disk { action, path: path.to_owned(), cause: Arc::new(cause) }
}

fn unless_missing<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::Disk { cause, .. }) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
