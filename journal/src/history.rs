//! A second folder, perhaps on another file system, for purged segments that are seldom read.
//!
//! ```text
//! journal/ID.owner            the path of the history folder, for offline tools
//! journal/START-SALT.moved    empty: this segment is in the history folder
//! history/ID.owner            empty: tells the folder from another's, and from a bare mount point
//! history/DAY/START-SALT.seg  and its index
//! ```
//!
//! The stubs say which segments count. A file is whole and durable here before its stub is
//! committed, and is removed only after its stub. So a commit never touches this folder, and no
//! failure here can stop the journal; all that one leaves is a file without a stub.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::PathBuf,
};

use crate::{
    Error,
    disk::{Access, Folder},
    segment::{Kind, SegmentId},
};

const OWNER: &str = ".owner";
const MAX_PATH_BYTES: u64 = 4096;

/// The subfolder that a moved segment is in.
#[derive(Clone)]
pub struct Shelf {
    pub day: String,
    pub folder: Folder,
}

/// What a history folder holds.
#[derive(Default)]
pub struct Contents {
    pub segments: BTreeMap<SegmentId, Shelf>,
    pub days: BTreeSet<String>,
}

pub struct History {
    root: Folder,
    journal: Folder,
    /// The name of the file that both folders have.
    owner: String,
}

impl History {
    /// Pairs a history folder with a journal folder that has these names. Writes nothing.
    pub fn new(root: Folder, journal: &Folder, names: &[String]) -> Self {
        let new_owner = || format!("{:016x}{OWNER}", journal.salt());
        let owner = owner_among(names).cloned().unwrap_or_else(new_owner);
        Self { root, journal: journal.clone(), owner }
    }

    /// Where the history folder last was.
    pub fn last_path(journal: &Folder, names: &[String]) -> Result<PathBuf, Error> {
        let recorded = owner_among(names).map(|owner| read_path(journal, owner)).transpose()?;
        Ok(recorded.flatten().unwrap_or_else(|| "another folder".into()))
    }

    /// Fails if the folder is another's, or if it is needed and away.
    pub fn contents(&self, needed: bool) -> Result<Contents, Error> {
        if !self.is_there() {
            self.check_vacant()?;
            return if needed { Err(self.away()) } else { Ok(Contents::default()) };
        }
        let mut contents = Contents::default();
        for day in self.root.list()?.into_iter().filter(|name| is_day(name)) {
            let shelf = self.shelf(&day);
            for name in shelf.folder.list()? {
                if let Some((id, Kind::Segment)) = SegmentId::parse(&name) {
                    contents.segments.insert(id, shelf.clone());
                }
            }
            contents.days.insert(day);
        }
        Ok(contents)
    }

    /// Notes in the journal's folder where this one is.
    pub fn record(&self) -> Result<(), Error> {
        let path = std::path::absolute(self.root.path()).unwrap_or(self.root.path().into());
        if read_path(&self.journal, &self.owner)?.as_ref() != Some(&path) {
            let file = self.journal.open(&self.owner, Access::Create)?;
            file.write(0, path.as_os_str().as_bytes())?;
            file.sync()?;
        }
        self.journal.sync()
    }

    /// Makes sure that the folder is there, and takes it if it is vacant and not yet `needed`.
    pub fn claim(&self, needed: bool) -> Result<(), Error> {
        if !self.is_there() {
            if needed {
                return Err(self.away());
            }
            self.check_vacant()?;
            self.root.clone().made()?.open(&self.owner, Access::Create)?;
        }
        self.root.sync()
    }

    pub fn is_there(&self) -> bool {
        self.root.open(&self.owner, Access::Read).is_ok()
    }

    pub fn away(&self) -> Error {
        Error::HistoryAway { history: self.root.path().into(), journal: self.journal.path().into() }
    }

    pub fn shelf(&self, day: &str) -> Shelf {
        Shelf { day: day.into(), folder: self.root.child(day) }
    }

    fn check_vacant(&self) -> Result<(), Error> {
        let foreign = |name: &String| is_day(name) || name.ends_with(OWNER) && *name != self.owner;
        // A folder that cannot be listed cannot be claimed either, which is reported then.
        match self.root.list().unwrap_or_default().iter().any(foreign) {
            true => Err(Error::ForeignHistory(self.root.path().into())),
            false => Ok(()),
        }
    }
}

/// The segments that a journal folder with these names has moved.
pub fn stubs(names: &[String]) -> impl Iterator<Item = SegmentId> {
    let files = names.iter().filter_map(|name| SegmentId::parse(name));
    files.filter(|(_, kind)| *kind == Kind::Moved).map(|(id, _)| id)
}

/// Whether the name is like `2026-12-25`. Other subfolders, such as `lost+found`, are left alone.
pub fn is_day(name: &str) -> bool {
    let shape = name.bytes().map(|byte| if byte.is_ascii_digit() { b'0' } else { byte });
    shape.eq(*b"0000-00-00")
}

fn owner_among(names: &[String]) -> Option<&String> {
    names.iter().find(|name| name.ends_with(OWNER))
}

fn read_path(journal: &Folder, owner: &str) -> Result<Option<PathBuf>, Error> {
    let Some(file) = journal.find(owner, Access::Read)? else { return Ok(None) };
    let bytes = file.read(0, file.size()?.min(MAX_PATH_BYTES) as usize)?;
    Ok(bytes.map(|bytes| OsStr::from_bytes(&bytes).into()))
}
