//! Reads records, or single parts of them, by index. Nothing leaves without its checksum checked.

use std::{ops::Range, sync::Arc};

use bytes::Bytes;

use super::{Frame, Kind, Layout, Scanner, Seen, Segment, index::Index};
use crate::{
    Error, Found, Outline, Parts, PartsBuilder, Record, Salvage,
    disk::{Access, File, Folder},
    parts::{Span, Table},
    preamble,
};

/// A segment with its files open.
pub struct Opened {
    pub segment: Arc<Segment>,
    folder: Folder,
    file: File,
    size: u64,
    index: Option<Index>,
}

/// A record whose frame and table are intact. Its parts have not been checked.
pub struct Stored {
    pub record: Record,
    pub whole: bool,
}

impl Stored {
    pub(super) fn read(file: &File, size: u64, seen: &Seen) -> Result<Found<Self>, Error> {
        if seen.parts().end > size {
            return Ok(Found::Damaged);
        }
        let encoded = file.read(seen.parts().start, seen.frame.length as usize)?;
        Ok(encoded.map_or(Found::Damaged, |encoded| Self::decode(&seen.frame, encoded)))
    }

    pub(super) fn decode(frame: &Frame, encoded: Bytes) -> Found<Self> {
        match Parts::decode(encoded) {
            Ok(parts) if crc32fast::hash(parts.trailer()) == frame.trailer_checksum => {
                let record = Record { index: frame.index, label: frame.label, parts };
                Found::Here(Self { record, whole: frame.whole })
            }
            _ => Found::Damaged,
        }
    }

    /// The record, if it has all its parts and they are intact.
    pub fn verified(self) -> Found<Record> {
        match self.record.parts.verify() {
            Err(_) => Found::Damaged,
            Ok(()) if self.whole => Found::Here(self.record),
            Ok(()) => Found::Missing,
        }
    }
}

impl Opened {
    /// `None` if the file is gone.
    pub fn new(
        folder: &Folder,
        segment: Arc<Segment>,
        kind: Kind,
        access: Access,
    ) -> Result<Option<Self>, Error> {
        let folder = segment.folder(folder).clone();
        let Some(file) = folder.find(&segment.id.name(kind), access)? else { return Ok(None) };
        let size = file.size()?;
        let on_disk = segment.layout.lock().places.is_none();
        let index = if on_disk { Index::open(&folder, segment.id, size, access)? } else { None };

        Ok(Some(Self { segment, folder, file, size, index }))
    }

    /// Whether the index is open and both files are as long as they were. Touching a mapped page
    /// that someone has truncated away would kill the process.
    pub fn is_current(&self) -> Result<bool, Error> {
        let Some(index) = &self.index else { return Ok(false) };
        Ok(self.file.size()? == self.size && index.has_its_size()?)
    }

    pub fn read(&self, index: u64) -> Result<Found<Record>, Error> {
        self.frame(index)?.try_then(|seen| Ok(self.load(&seen)?.and_then(Stored::verified)))
    }

    pub fn outline(&self, index: u64) -> Result<Found<Outline>, Error> {
        let outline = |seen| Ok(self.outline_of(&seen)?.map_or(Found::Damaged, Found::Here));
        self.frame(index)?.try_then(outline)
    }

    /// Visits every record, and returns how many bytes belong to none that could be read.
    pub fn outlines(&self, mut visit: impl FnMut(u64, Outline)) -> Result<u64, Error> {
        let size = self.size.min(self.segment.bytes());
        let mut unaccounted = size.saturating_sub(preamble::BYTES as u64);
        for seen in Scanner::new(&self.file, self.segment.id, u64::MAX, size) {
            let seen = seen?;
            if let Some(outline) = self.outline_of(&seen)? {
                unaccounted = unaccounted.saturating_sub(seen.parts().end - seen.offset);
                visit(seen.frame.index, outline);
            }
        }
        Ok(unaccounted)
    }

    fn outline_of(&self, seen: &Seen) -> Result<Option<Outline>, Error> {
        let label = seen.frame.label;
        self.with_table(seen, |table| Ok(Outline { label, lengths: table.lengths().collect() }))
    }

    pub fn salvage(&self, index: u64) -> Result<Option<Salvage>, Error> {
        let Some(seen) = self.frame(index)?.here() else { return Ok(None) };
        let Frame { label, whole, .. } = seen.frame;
        Ok(Some(match self.load(&seen)?.here() {
            Some(stored) => stored.record.salvage(whole),
            None => {
                let record = Record { index, label, parts: PartsBuilder::default().finish() };
                Salvage { record, damaged: None, whole }
            }
        }))
    }

    pub fn read_parts(&self, index: u64, positions: &[u32]) -> Result<Vec<Found<Bytes>>, Error> {
        match self.frame(index)? {
            Found::Here(seen) => self.parts_of(&seen, positions),
            Found::Missing => Ok(vec![Found::Missing; positions.len()]),
            Found::Damaged => Ok(vec![Found::Damaged; positions.len()]),
        }
    }

    pub fn frame(&self, index: u64) -> Result<Found<Seen>, Error> {
        let Some(offset) = self.locate(index)? else { return Ok(Found::Missing) };
        let bytes = self.file.read_array(offset)?;
        let frame = bytes.and_then(|bytes| Frame::decode(&bytes, self.segment.id.salt, offset));
        let frame = frame.filter(|frame| frame.index == index);
        Ok(frame.map_or(Found::Damaged, |frame| Found::Here(Seen { frame, offset })))
    }

    /// Reads the table, and then only as much of the record as was asked for.
    pub fn parts_of(&self, seen: &Seen, positions: &[u32]) -> Result<Vec<Found<Bytes>>, Error> {
        let parts = self.with_table(seen, |table| self.parts_in(seen, table, positions))?;
        Ok(parts.unwrap_or_else(|| vec![Found::Damaged; positions.len()]))
    }

    fn load(&self, seen: &Seen) -> Result<Found<Stored>, Error> {
        Stored::read(&self.file, self.size, seen)
    }

    /// `None` if the table is damaged.
    fn with_table<T>(
        &self,
        seen: &Seen,
        then: impl FnOnce(Table<'_>) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        let Frame { length, trailer_length, trailer_checksum, .. } = seen.frame;
        let (end, body_bytes) = (seen.parts().end, (length - trailer_length) as usize);
        if end > self.size {
            return Ok(None);
        }
        let trailer = self.file.read(end - u64::from(trailer_length), trailer_length as usize)?;
        let trailer = trailer.filter(|trailer| crc32fast::hash(trailer) == trailer_checksum);
        trailer.as_ref().and_then(|it| Table::decode(it, body_bytes).ok()).map(then).transpose()
    }

    fn parts_in(
        &self,
        seen: &Seen,
        table: Table<'_>,
        positions: &[u32],
    ) -> Result<Vec<Found<Bytes>>, Error> {
        let read = |bytes: &Range<usize>| {
            self.file.read(seen.parts().start + bytes.start as u64, bytes.len())
        };
        let spans: Vec<_> = positions.iter().map(|position| table.find(*position)).collect();
        let wanted = || spans.iter().flatten().map(|span| &span.bytes);
        let hull = wanted().map(|bytes| bytes.start).min().unwrap_or(0)
            ..wanted().map(|bytes| bytes.end).max().unwrap_or(0);
        // Neighbours share one read, unless the parts would hold on to mostly unwanted bytes.
        let dense = wanted().map(|bytes| bytes.len()).sum::<usize>() * 2 >= hull.len();
        let shared = if dense { read(&hull)? } else { None };
        let part = |span: &Span| {
            let bytes = match &shared {
                Some(all) => {
                    Some(all.slice(span.bytes.start - hull.start..span.bytes.end - hull.start))
                }
                None => read(&span.bytes)?,
            };
            Ok(bytes.filter(|bytes| span.check(bytes).is_ok()).map_or(Found::Damaged, Found::Here))
        };
        spans.iter().map(|span| span.as_ref().map_or(Ok(Found::Missing), part)).collect()
    }

    /// The offset of a record's frame. A bad index is rebuilt in memory, where upkeep finds it.
    fn locate(&self, index: u64) -> Result<Option<u64>, Error> {
        let search = |layout: &Layout| {
            let places = layout.places.as_ref()?;
            let at = places.binary_search_by_key(&index, |place| place.index);
            Some(at.ok().map(|at| places[at].offset))
        };
        if let Some(offset) = search(&self.segment.layout.lock()) {
            return Ok(offset);
        }
        let found = match &self.index {
            Some(file) => Some(file.find(index)?),
            None => {
                // It may have moved from memory to disk since the segment was opened.
                let size = self.file.size()?;
                let file = Index::open(&self.folder, self.segment.id, size, Access::Read)?;
                file.map(|file| file.find(index)).transpose()?
            }
        };
        match found {
            Some(Found::Here(offset)) => return Ok(Some(offset)),
            Some(Found::Missing) => return Ok(None),
            Some(Found::Damaged) | None => {}
        }
        let end = self.segment.indexes().end;
        let rebuilt = Layout { end, ..Layout::scan(&self.file, self.segment.id, end)? };
        let offset = search(&rebuilt).flatten();
        *self.segment.layout.lock() = rebuilt;
        Ok(offset)
    }
}
