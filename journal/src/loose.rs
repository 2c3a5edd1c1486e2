//! Segments on their own, outside any journal: to read a folder that has no ledger, and to write
//! an archive.

use std::{
    collections::VecDeque,
    ops::Range,
    path::{Path, PathBuf},
};

use crate::{
    Error, Parts, Record, Salvage,
    disk::{Access, File, Folder},
    preamble::{self, Preamble},
    segment::{Draft, Kind, Layout, Scanner, SegmentId},
};

/// How much is read ahead, beyond one record.
const STEP_BYTES: u64 = 256 << 10;

/// A segment file anywhere. Nothing is ever written to it.
#[derive(Clone)]
pub struct LooseSegment {
    path: PathBuf,
    folder: Folder,
    id: SegmentId,
}

/// A stretch of a segment.
#[derive(Debug)]
pub enum Stretch {
    Record(Salvage),
    /// Offsets of bytes that should be records and do not parse.
    Unreadable(Range<u64>),
}

/// All of a segment, in order. It ends after an error.
pub struct Stretches {
    file: File,
    id: SegmentId,
    size: u64,
    /// Otherwise its end may be preallocated or torn, which is no damage.
    sealed: bool,
    /// The offset and the lowest index of the next record; `None` at the end.
    next: Option<(u64, u64)>,
    ready: VecDeque<Stretch>,
}

impl LooseSegment {
    /// `None` unless the file has a segment's name.
    pub fn at(path: &Path) -> Option<Self> {
        let (id, kind) = SegmentId::parse(path.file_name()?.to_str()?)?;
        let folder = Folder::existing(path.parent()?);
        (kind == Kind::Segment).then(|| Self { path: path.to_owned(), folder, id })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// No record in it has a lower index.
    pub fn start(&self) -> u64 {
        self.id.start
    }

    /// The indexes that its records lie within.
    pub fn indexes(&self) -> Result<Range<u64>, Error> {
        let file = self.open()?;
        let indexed = Layout::load(&self.folder, self.id, file.size()?)?;
        Ok(self.id.start..indexed.map_or_else(|| Layout::scan(&file, self.id, u64::MAX), Ok)?.end)
    }

    /// Reads it from the start, going on past damage.
    pub fn stretches(&self) -> Result<Stretches, Error> {
        let file = self.open()?;
        Preamble::SEGMENT.begins(&file)?;
        let size = file.size()?;
        let sealed = Layout::load(&self.folder, self.id, size)?.is_some();
        let next = Some((preamble::BYTES as u64, self.id.start));
        Ok(Stretches { file, id: self.id, size, sealed, next, ready: VecDeque::new() })
    }

    fn open(&self) -> Result<File, Error> {
        self.folder.open(&self.id.name(Kind::Segment), Access::Read)
    }
}

impl Stretches {
    fn step(&mut self, (first, start): (u64, u64)) -> Result<(), Error> {
        let id = SegmentId { start, ..self.id };
        let mut scanner = Scanner::new(&self.file, id, u64::MAX, self.size).starting_at(first);
        let mut offset = first;
        while let Some(seen) = scanner.next().transpose()? {
            let skipped = offset..seen.offset;
            self.ready.extend((!skipped.is_empty()).then_some(Stretch::Unreadable(skipped)));
            let (index, label, whole) = (seen.frame.index, seen.frame.label, seen.frame.whole);
            self.ready.push_back(Stretch::Record(match scanner.load(&seen)?.here() {
                Some(stored) => stored.record.salvage(whole),
                None => {
                    let parts = Parts::from_iter(None::<(u32, &[u8])>);
                    Salvage { record: Record { index, label, parts }, damaged: None, whole }
                }
            }));
            offset = seen.parts().end;
            if offset - first >= STEP_BYTES {
                self.next = Some((offset, index + 1));
                return Ok(());
            }
        }
        if self.sealed && offset < self.size {
            self.ready.push_back(Stretch::Unreadable(offset..self.size));
        }
        Ok(())
    }
}

impl Iterator for Stretches {
    type Item = Result<Stretch, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ready.is_empty()
            && let Some(next) = self.next.take()
            && let Err(error) = self.step(next)
        {
            return Some(Err(error));
        }
        self.ready.pop_front().map(Ok)
    }
}

/// A loose segment in the making. It leaves nothing behind unless it is committed.
pub struct LooseDraft {
    path: PathBuf,
    folder: Folder,
    draft: Option<Draft>,
}

impl LooseDraft {
    /// Makes the folder if need be, and clears it of the drafts that a crash has left.
    pub fn new(path: &Path) -> Result<Self, Error> {
        let folder = Folder::make(path)?;
        for name in folder.list()? {
            if let Some((id, Kind::Draft)) = SegmentId::parse(&name) {
                id.remove(&folder, Kind::Draft)?;
            }
        }
        Ok(Self { path: path.to_owned(), folder, draft: None })
    }

    /// Adds some parts of a record. Indexes must rise.
    pub fn push(&mut self, record: Record) -> Result<(), Error> {
        Draft::push(&mut self.draft, &self.folder, record, false)
    }

    /// Where it will be once it is committed; `None` while it is empty.
    pub fn destination(&self) -> Option<PathBuf> {
        Some(self.path.join(self.draft.as_ref()?.segment.id.name(Kind::Segment)))
    }

    /// Gives it a segment's name, durably.
    pub fn commit(self) -> Result<(), Error> {
        let Some(draft) = self.draft.map(Draft::finish).transpose()? else { return Ok(()) };
        let id = draft.segment.id;
        if !self.folder.rename(&id.name(Kind::Draft), &id.name(Kind::Segment))? {
            return Err(Error::Changed);
        }
        draft.keep();
        self.folder.sync()
    }
}
