//! A disk that promises only what POSIX does. A power cut keeps, drops or garbles each unsynced
//! sector and keeps or drops each unsynced change of names, all independently. A failed sync loses
//! writes while the cache goes on showing them, as on Linux.

use std::{
    collections::BTreeMap,
    io::{self, IoSlice},
    ops::Range,
    path::Path,
    sync::Arc,
};

use parking_lot::{Mutex, MutexGuard};
use rustix::io::Errno;

use crate::disk::{Access, Disk, Folder, Handle};

/// Small, so that small records tear.
const SECTOR_BYTES: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Open,
    Create,
    Read,
    Write,
    Allocate,
    Resize,
    Sync,
    Rename,
    Remove,
    SyncFolder,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// The step fails, and so does every later one until the restart.
    Crash,
    /// The step fails once.
    Error,
    /// From this step on, whatever may need space fails, until `full` is cleared.
    Full,
}

/// One folder of the disk. A file's name in the state is its path, and folders are only prefixes.
#[derive(Clone)]
pub struct MemoryDisk {
    state: Arc<Mutex<State>>,
    prefix: String,
}

pub const HISTORY: &str = "history/";

#[derive(Default)]
pub struct State {
    random: fastrand::Rng,
    inodes: Vec<Inode>,
    names: BTreeMap<String, usize>,
    durable_names: BTreeMap<String, usize>,
    /// For each unsynced change, the name that it removes and the one that it adds.
    renames: Vec<(Option<String>, Option<String>, usize)>,
    /// Every step so far.
    pub steps: Vec<Step>,
    pub bytes_read: usize,
    pub bytes_written: usize,
    /// What is to happen at the step with this number.
    pub fault: Option<(usize, Fault)>,
    /// Every step of this kind fails.
    pub failing: Option<Step>,
    /// What every change to the history folder fails with; `NOENT` is for reads too.
    pub history_fault: Option<Errno>,
    pub full: bool,
    pub crashed: bool,
}

#[derive(Default)]
struct Inode {
    cached: Vec<u8>,
    durable: Vec<u8>,
    unsynced: Vec<Edit>,
    bad_bytes: Range<usize>,
}

enum Edit {
    Write(usize, Vec<u8>),
    Resize(usize),
}

struct MemoryFile {
    disk: MemoryDisk,
    inode: usize,
    writable: bool,
}

impl MemoryDisk {
    pub fn new(seed: u64) -> Self {
        let state = State { random: fastrand::Rng::with_seed(seed), ..State::default() };
        Self { state: Arc::new(Mutex::new(state)), prefix: String::new() }
    }

    pub fn folder(&self) -> Folder {
        Folder::new(Arc::new(self.clone()), Path::new("journal"))
    }

    pub fn history(&self) -> Folder {
        self.folder().child(HISTORY.trim_end_matches('/'))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Whether any file has these bytes.
    pub fn holds(&self, bytes: &[u8]) -> bool {
        let found = |name: &String| memchr::memmem::find(&self.content(name), bytes).is_some();
        self.names("").iter().any(found)
    }

    /// Fails if this folder is out of reach, or may not be changed.
    fn reach(&self, change: bool) -> io::Result<()> {
        match self.state().history_fault.filter(|_| self.prefix.starts_with(HISTORY)) {
            Some(errno) if change || errno == Errno::NOENT => Err(errno.into()),
            _ => Ok(()),
        }
    }

    fn path(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    /// Arms a fault for the step that many steps from now.
    pub fn fail_in(&self, steps: usize, fault: Fault) {
        let mut state = self.state();
        state.fault = Some((state.steps.len() + steps, fault));
    }

    pub fn cut_power(&self) {
        let State { random, inodes, names, durable_names, renames, crashed, .. } =
            &mut *self.state();
        for (from, to, inode) in renames.drain(..) {
            if random.bool() {
                if from.is_some() {
                    durable_names.retain(|_, other| *other != inode);
                }
                durable_names.extend(to.map(|name| (name, inode)));
            }
        }
        names.clone_from(durable_names);
        for inode in inodes {
            inode.write_back_some(random);
            inode.cached.clone_from(&inode.durable);
        }
        *crashed = false;
    }

    /// The names that end with this, sorted.
    pub fn names(&self, ending: &str) -> Vec<String> {
        self.state().names.keys().filter(|name| name.ends_with(ending)).cloned().collect()
    }

    pub fn content(&self, name: &str) -> Vec<u8> {
        let state = self.state();
        state.inodes[state.names[name]].cached.clone()
    }

    /// Changes a file durably, from outside.
    pub fn edit(&self, name: &str, edit: impl FnOnce(&mut Vec<u8>)) {
        let State { inodes, names, .. } = &mut *self.state();
        let inode = &mut inodes[names[name]];
        edit(&mut inode.cached);
        inode.unsynced.clear();
        inode.durable.clone_from(&inode.cached);
    }

    /// Removes a file durably, from outside.
    pub fn delete(&self, name: &str) {
        let mut state = self.state();
        let inode = state.names.remove(name).expect("the file exists");
        state.durable_names.retain(|_, other| *other != inode);
        state.renames.retain(|rename| rename.2 != inode);
    }

    /// Makes reads that touch these bytes fail.
    pub fn wear_out(&self, name: &str, bytes: Range<usize>) {
        let State { inodes, names, .. } = &mut *self.state();
        inodes[names[name]].bad_bytes = bytes;
    }
}

impl State {
    fn step(&mut self, step: Step) -> io::Result<()> {
        let due = self.fault.take_if(|(number, _)| *number <= self.steps.len()).map(|due| due.1);
        self.steps.push(step);
        self.crashed |= due == Some(Fault::Crash);
        self.full |= due == Some(Fault::Full);
        if self.crashed || due == Some(Fault::Error) || self.failing == Some(step) {
            // On a read, EIO would mean a bad sector.
            return Err(if step == Step::Read { Errno::NOMEM } else { Errno::IO }.into());
        }
        let needs_space = matches!(step, Step::Create | Step::Allocate);
        if self.full && needs_space { Err(Errno::NOSPC.into()) } else { Ok(()) }
    }

    fn unlink(&mut self, name: &str) -> io::Result<usize> {
        self.names.remove(name).ok_or(io::ErrorKind::NotFound.into())
    }
}

impl Edit {
    fn apply(&self, bytes: &mut Vec<u8>) {
        match self {
            Self::Resize(size) => bytes.resize(*size, 0),
            Self::Write(offset, new) => {
                bytes.resize(bytes.len().max(offset + new.len()), 0);
                bytes[*offset..][..new.len()].copy_from_slice(new);
            }
        }
    }
}

impl Inode {
    fn edit(&mut self, edit: Edit) {
        edit.apply(&mut self.cached);
        self.unsynced.push(edit);
    }

    fn write_back_some(&mut self, random: &mut fastrand::Rng) {
        let percent_kept = [0, 50, 90, 100][random.usize(..4)];
        for edit in self.unsynced.drain(..) {
            let Edit::Write(offset, bytes) = edit else {
                if random.u8(..100) < percent_kept {
                    edit.apply(&mut self.durable);
                }
                continue;
            };
            for (at, sector) in (offset..).step_by(SECTOR_BYTES).zip(bytes.chunks(SECTOR_BYTES)) {
                let mut sector = sector.to_vec();
                if random.u8(..100) >= percent_kept {
                    if random.u8(..4) > 0 {
                        continue;
                    }
                    random.fill(&mut sector);
                }
                Edit::Write(at, sector).apply(&mut self.durable);
            }
        }
    }
}

impl Disk for MemoryDisk {
    fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn Handle>> {
        self.reach(matches!(access, Access::Write | Access::Create))?;
        let (name, mut state) = (&self.path(name), self.state());
        let create = access == Access::Create;
        state.step(if create { Step::Create } else { Step::Open })?;
        if create && !state.names.contains_key(name) {
            let inode = state.inodes.len();
            state.inodes.push(Inode::default());
            state.names.insert(name.to_owned(), inode);
            state.renames.push((None, Some(name.to_owned()), inode));
        }
        let inode = *state.names.get(name).ok_or(io::ErrorKind::NotFound)?;
        if create {
            state.inodes[inode].edit(Edit::Resize(0));
        }
        let writable = create || access == Access::Write;
        Ok(Box::new(MemoryFile { disk: self.clone(), inode, writable }))
    }

    fn list(&self) -> io::Result<Vec<String>> {
        self.reach(false)?;
        self.state().step(Step::Open)?;
        let paths = self.names("");
        let names =
            paths.iter().filter_map(|path| path.strip_prefix(&self.prefix)?.split('/').next());
        let mut names: Vec<_> = names.map(str::to_owned).collect();
        names.dedup();
        Ok(names)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.reach(true)?;
        let (from, to, mut state) = (&self.path(from), &self.path(to), self.state());
        state.step(Step::Rename)?;
        let inode = state.unlink(from)?;
        state.names.insert(to.to_owned(), inode);
        state.renames.push((Some(from.to_owned()), Some(to.to_owned()), inode));
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.reach(true)?;
        let (name, mut state) = (&self.path(name), self.state());
        state.step(Step::Remove)?;
        let inode = state.unlink(name)?;
        state.renames.push((Some(name.to_owned()), None, inode));
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        self.reach(false)?;
        let state = &mut *self.state();
        state.step(Step::SyncFolder)?;
        let here =
            |path: &String| path.strip_prefix(&self.prefix).is_some_and(|it| !it.contains('/'));
        state.durable_names.retain(|path, _| !here(path));
        state.durable_names.extend(state.names.clone().into_iter().filter(|(path, _)| here(path)));
        state.renames.retain(|(from, to, _)| !from.iter().chain(to).any(here));
        Ok(())
    }

    fn child(&self, name: &str) -> Arc<dyn Disk> {
        Arc::new(Self { state: self.state.clone(), prefix: self.path(name) + "/" })
    }

    fn make(&self) -> io::Result<()> {
        self.reach(true)?;
        self.state().step(Step::Create)
    }

    fn remove_self(&self) -> io::Result<()> {
        self.state().step(Step::Remove)
    }

    fn salt(&self) -> u64 {
        self.state().random.u64(..)
    }
}

impl MemoryFile {
    fn resize_with(&self, step: Step, size: impl FnOnce(usize) -> usize) -> io::Result<()> {
        assert!(self.writable);
        let mut state = self.disk.state();
        state.step(step)?;
        let inode = &mut state.inodes[self.inode];
        inode.edit(Edit::Resize(size(inode.cached.len())));
        Ok(())
    }
}

impl Handle for MemoryFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.disk.state().inodes[self.inode].cached.len() as u64)
    }

    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let mut state = self.disk.state();
        state.step(Step::Read)?;
        state.bytes_read += buffer.len();
        let Inode { cached, bad_bytes, .. } = &state.inodes[self.inode];
        let wanted = offset as usize..(offset as usize).saturating_add(buffer.len());
        if wanted.start < bad_bytes.end && bad_bytes.start < wanted.end {
            return Err(Errno::IO.into());
        }
        buffer.copy_from_slice(cached.get(wanted).ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn write(&self, offset: u64, slices: &mut [IoSlice<'_>]) -> io::Result<()> {
        assert!(self.writable);
        let state = &mut *self.disk.state();
        let mut bytes = slices.iter().map(|slice| &**slice).collect::<Vec<_>>().concat();
        let alive = !state.crashed;
        let mut result = state.step(Step::Write);
        let inode = &mut state.inodes[self.inode];
        let room = inode.cached.len().saturating_sub(offset as usize);
        if result.is_err() {
            bytes.truncate(if alive { state.random.usize(..=bytes.len()) } else { 0 });
        } else if state.full && bytes.len() > room {
            bytes.truncate(room);
            result = Err(Errno::NOSPC.into());
        }
        state.bytes_written += bytes.len();
        if !bytes.is_empty() {
            inode.edit(Edit::Write(offset as usize, bytes));
        }
        result
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        self.resize_with(Step::Allocate, |old| old.max(size as usize))
    }

    fn resize(&self, size: u64) -> io::Result<()> {
        self.resize_with(Step::Resize, |_| size as usize)
    }

    fn sync(&self) -> io::Result<()> {
        let state = &mut *self.disk.state();
        let result = state.step(Step::Sync);
        let inode = &mut state.inodes[self.inode];
        if result.is_ok() {
            inode.unsynced.drain(..).for_each(|edit| edit.apply(&mut inode.durable));
        } else if !state.crashed {
            // The data is lost, but not the size.
            inode.write_back_some(&mut state.random);
            inode.unsynced.push(Edit::Resize(inode.cached.len()));
        }
        result
    }

    fn uncache(&self) -> io::Result<()> {
        let inode = &mut self.disk.state().inodes[self.inode];
        if inode.unsynced.is_empty() {
            inode.cached.clone_from(&inode.durable);
        }
        Ok(())
    }
}
