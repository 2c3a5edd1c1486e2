//! One segment file: its name, its records and its index.
//!
//! A segment is appended to by one process, once. After a seal, a restart or a truncation, writing
//! goes on under a new salt, so no leftover of an earlier write can ever parse as a later record.

mod draft;
mod frame;
mod index;
mod reader;
mod scan;

use std::ops::Range;

use parking_lot::Mutex;

pub use self::{
    draft::Draft,
    frame::{Frame, FrameWriter, framed_bytes},
    reader::{Opened, Stored},
    scan::{Scanner, Seen},
};
use crate::{
    Error,
    disk::{Access, File, Folder},
    history::Shelf,
    preamble,
};

/// The name of a segment. Holding the salt here means that no damage inside the file can lose it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct SegmentId {
    /// No record in the segment has a lower index.
    pub start: u64,
    pub salt: u64,
}

/// What a file with a segment's name holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Segment,
    Index,
    /// A segment that is being made, and is garbage unless a change has committed it.
    Draft,
    /// A finished segment of a catch-up that has not been adopted.
    Staged,
    /// A stub that stands for a segment in the history folder.
    Moved,
    /// A stub that is garbage unless a change has committed it.
    Moving,
}

/// Where a record's frame begins.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Place {
    pub index: u64,
    pub offset: u64,
}

pub struct Segment {
    pub id: SegmentId,
    pub layout: Mutex<Layout>,
    /// Where its files are, if they have been moved to the history folder.
    pub shelf: Option<Shelf>,
}

#[derive(Debug, Clone)]
pub struct Layout {
    /// Every record has a lower index. Above `start`, even if no record can be read.
    pub end: u64,
    /// The size of the file once it is trimmed.
    pub bytes: u64,
    /// The index, until it has been written to its own file.
    pub places: Option<Vec<Place>>,
}

impl Kind {
    const ALL: [Self; 6] =
        [Self::Segment, Self::Index, Self::Draft, Self::Staged, Self::Moved, Self::Moving];

    pub fn is_stub(self) -> bool {
        matches!(self, Self::Moved | Self::Moving)
    }

    fn extension(self) -> &'static str {
        match self {
            Self::Segment => "seg",
            Self::Index => "idx",
            Self::Draft => "draft",
            Self::Staged => "staged",
            Self::Moved => "moved",
            Self::Moving => "moving",
        }
    }
}

impl SegmentId {
    pub fn name(self, kind: Kind) -> String {
        format!("{:020}-{:016x}.{}", self.start, self.salt, kind.extension())
    }

    /// `None` for any name that `name` would not have made.
    pub fn parse(name: &str) -> Option<(Self, Kind)> {
        let (start, salt) = name.split_once('.')?.0.split_once('-')?;
        let id = Self { start: start.parse().ok()?, salt: u64::from_str_radix(salt, 16).ok()? };
        let kind = Kind::ALL.into_iter().find(|kind| id.name(*kind) == name)?;
        (id.start < u64::MAX).then_some((id, kind))
    }

    /// Removes a file and its index.
    pub fn remove(self, folder: &Folder, kind: Kind) -> Result<(), Error> {
        folder.remove(&self.name(kind))?;
        folder.remove(&self.name(Kind::Index))
    }
}

impl Layout {
    pub fn new(id: SegmentId, bytes: u64, places: Vec<Place>) -> Self {
        let end = places.last().map_or(id.start, |place| place.index) + 1;
        Self { end, bytes, places: Some(places) }
    }

    pub fn empty(id: SegmentId) -> Self {
        Self::new(id, preamble::BYTES as u64, Vec::new())
    }

    /// Takes the layout from the index file if that is intact and describes a file of this size.
    pub fn load(folder: &Folder, id: SegmentId, size: u64) -> Result<Option<Self>, Error> {
        let index = index::Index::open(folder, id, size, Access::Read)?;
        Ok(index.map(|index| Self { end: index.end, bytes: size, places: None }))
    }

    /// Finds the records by reading the segment itself.
    pub fn scan(file: &File, id: SegmentId, end: u64) -> Result<Self, Error> {
        let size = file.size()?;
        let places = Scanner::new(file, id, end, size).map(|seen| seen.map(|seen| seen.place()));
        Ok(Self::new(id, size, places.collect::<Result<_, _>>()?))
    }
}

impl Segment {
    pub fn new(id: SegmentId, layout: Layout) -> Self {
        Self { id, layout: Mutex::new(layout), shelf: None }
    }

    /// The folder that has its files, given the journal's own.
    pub fn folder<'a>(&'a self, journal: &'a Folder) -> &'a Folder {
        self.shelf.as_ref().map_or(journal, |shelf| &shelf.folder)
    }

    pub fn indexes(&self) -> Range<u64> {
        self.id.start..self.layout.lock().end
    }

    pub fn bytes(&self) -> u64 {
        self.layout.lock().bytes
    }

    /// Trims a sealed segment and moves its index from memory to disk. Neither is synced: an
    /// index that a crash tears or leaves behind is noticed and rebuilt.
    pub fn settle(&self, folder: &Folder, kind: Kind) -> Result<(), Error> {
        let Layout { end, bytes, places } = self.layout.lock().clone();
        let Some(places) = places else { return Ok(()) };
        let folder = self.folder(folder);
        if let Some(file) = folder.find(&self.id.name(kind), Access::Write)? {
            file.shorten(bytes)?;
        }
        index::write(folder, self.id, end, bytes, &places)?;
        self.layout.lock().places = None;
        Ok(())
    }

    /// What is left of this segment without the records from `end` on.
    pub fn cut(&self, folder: &Folder, end: u64) -> Result<Self, Error> {
        let (mut bytes, mut places) = (preamble::BYTES as u64, Vec::new());
        if let Some(file) = folder.find(&self.id.name(Kind::Segment), Access::Read)? {
            let size = file.size()?.min(self.bytes());
            // The index would not tell where the last record that stays ends.
            for seen in Scanner::new(&file, self.id, u64::MAX, size) {
                let seen = seen?;
                if seen.frame.index >= end {
                    break;
                }
                bytes = seen.parts().end.min(size);
                places.push(seen.place());
            }
        }
        Ok(Self::new(self.id, Layout::new(self.id, bytes, places)))
    }
}
