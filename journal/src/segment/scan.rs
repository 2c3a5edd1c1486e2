//! Walks the frames of a segment without its index, going on past whatever does not parse.

use std::ops::Range;

use bytes::Bytes;

use super::{Frame, Place, SegmentId, Stored};
use crate::{Error, Found, disk::File, preamble};

/// Enough to cover many small records in one read, and little of a large one's body.
const WINDOW_BYTES: usize = 32 * 1024;

/// Yields each intact frame, in rising order of index.
pub struct Scanner<'a> {
    file: &'a File,
    salt: u64,
    indexes: Range<u64>,
    offset: u64,
    size: u64,
    window_start: u64,
    window: Bytes,
}

/// An intact frame. The parts behind it have not been checked.
#[derive(Debug, Clone, Copy)]
pub struct Seen {
    pub frame: Frame,
    pub offset: u64,
}

impl Seen {
    pub fn place(&self) -> Place {
        Place { index: self.frame.index, offset: self.offset }
    }

    /// Where the record's parts lie in the file.
    pub fn parts(&self) -> Range<u64> {
        let start = self.offset + Frame::BYTES as u64;
        start..start + u64::from(self.frame.length)
    }
}

impl<'a> Scanner<'a> {
    /// Scans the first `size` bytes for records below `end`.
    pub fn new(file: &'a File, id: SegmentId, end: u64, size: u64) -> Self {
        let (offset, window) = (preamble::BYTES as u64, Bytes::new());
        Self { file, salt: id.salt, indexes: id.start..end, offset, size, window_start: 0, window }
    }

    /// Skips what lies before this offset.
    pub fn starting_at(self, offset: u64) -> Self {
        Self { offset, ..self }
    }

    /// Reads the record behind the frame that was just yielded.
    pub fn load(&self, seen: &Seen) -> Result<Found<Stored>, Error> {
        let Range { start, end } = seen.parts();
        let within = |offset: u64| (offset - self.window_start) as usize;
        if within(end) <= self.window.len() {
            return Ok(Stored::decode(&seen.frame, self.window.slice(within(start)..within(end))));
        }
        Stored::read(self.file, self.size, seen)
    }

    fn advance(&mut self) -> Result<Option<Seen>, Error> {
        let salt = self.salt.to_le_bytes();
        loop {
            let left = self.size.saturating_sub(self.offset);
            if left < Frame::BYTES as u64 {
                return Ok(None);
            }
            let ahead = self.window.get((self.offset - self.window_start) as usize..);
            let Some((ahead, bytes)) = ahead.and_then(|it| Some((it, it.first_chunk()?))) else {
                let length = left.min(WINDOW_BYTES as u64) as usize;
                let Some(window) = self.file.read(self.offset, length)? else { return Ok(None) };
                (self.window_start, self.window) = (self.offset, window);
                continue;
            };
            let frame = Frame::decode(bytes, self.salt, self.offset);
            if let Some(frame) = frame.filter(|frame| self.indexes.contains(&frame.index)) {
                let seen = Seen { frame, offset: self.offset };
                (self.indexes.start, self.offset) = (frame.index + 1, seen.parts().end);
                return Ok(Some(seen));
            }
            // Without a match, keep the last bytes: the salt may straddle two windows.
            let next = memchr::memmem::find(&ahead[1..], &salt);
            self.offset += 1 + next.unwrap_or(ahead.len() - salt.len()) as u64;
        }
    }
}

impl Iterator for Scanner<'_> {
    type Item = Result<Seen, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.advance().transpose()
    }
}
