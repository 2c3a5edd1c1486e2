//! The frame that precedes each record's parts. Numbers are little-endian.
//!
//! ```text
//! salt u64 | index u64 | synced u64 | label [u8; 32] | length u32 | trailer length u32 |
//! trailer CRC-32 | whole u8 | CRC-32 of the frame's offset and the fields before
//! ```
//!
//! The salt finds the next frame after damage. The offset keeps a copy of a frame, inside a
//! message for instance, from passing for the real one.

use std::io::IoSlice;

use bytes::{Buf, BufMut};

use super::{Layout, Place, SegmentId};
use crate::{
    Error, Label, Record,
    disk::File,
    preamble::{self, Preamble},
};

const CHECKED_BYTES: usize = Frame::BYTES - 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Frame {
    pub index: u64,
    /// Every record below this index was on disk before this frame could be seen there.
    pub synced: u64,
    pub label: Label,
    pub length: u32,
    pub trailer_length: u32,
    pub trailer_checksum: u32,
    /// No part of the record has been dropped.
    pub whole: bool,
}

/// Appends framed records to a segment file.
pub struct FrameWriter {
    pub id: SegmentId,
    pub file: File,
    /// Where the next frame goes.
    pub offset: u64,
}

/// What a record takes up in a segment.
pub fn framed_bytes(record: &Record) -> u64 {
    (Frame::BYTES + record.parts.encoded().len()) as u64
}

impl Frame {
    pub const BYTES: usize = 73;

    fn encode(&self, salt: u64, offset: u64) -> [u8; Self::BYTES] {
        let mut bytes = [0; Self::BYTES];
        let mut rest = &mut bytes[..];
        for field in [salt, self.index, self.synced] {
            rest.put_u64_le(field);
        }
        rest.put_slice(&self.label);
        for field in [self.length, self.trailer_length, self.trailer_checksum] {
            rest.put_u32_le(field);
        }
        rest.put_u8(self.whole.into());
        let checksum = checksum(&bytes, offset);
        bytes[CHECKED_BYTES..].copy_from_slice(&checksum);
        bytes
    }

    pub fn decode(bytes: &[u8; Self::BYTES], salt: u64, offset: u64) -> Option<Self> {
        let mut rest = &bytes[..];
        if rest.get_u64_le() != salt || bytes[CHECKED_BYTES..] != checksum(bytes, offset) {
            return None;
        }
        let (index, synced, mut label) = (rest.get_u64_le(), rest.get_u64_le(), [0; 32]);
        rest.copy_to_slice(&mut label);
        let frame = Self {
            index,
            synced,
            label,
            length: rest.get_u32_le(),
            trailer_length: rest.get_u32_le(),
            trailer_checksum: rest.get_u32_le(),
            whole: rest.get_u8() != 0,
        };
        (frame.trailer_length <= frame.length).then_some(frame)
    }
}

fn checksum(frame: &[u8; Frame::BYTES], offset: u64) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&offset.to_le_bytes());
    hasher.update(&frame[..CHECKED_BYTES]);
    hasher.finalize().to_le_bytes()
}

impl FrameWriter {
    pub fn new(id: SegmentId, file: File) -> Self {
        Self { id, file, offset: preamble::BYTES as u64 }
    }

    pub fn is_empty(&self) -> bool {
        self.offset == preamble::BYTES as u64
    }

    /// Writes the records, each with whether it is whole, in one call that copies no body. The
    /// result describes just these records, and the file up to them. See [`Frame::synced`].
    pub fn write<'a>(
        &mut self,
        records: impl Iterator<Item = (&'a Record, bool)> + Clone,
        synced: u64,
    ) -> Result<Layout, Error> {
        let (mut offset, mut places, mut frames) = (self.offset, Vec::new(), Vec::new());
        for (record, whole) in records.clone() {
            let trailer = record.parts.trailer();
            let too_large = Error::Unfit { index: record.index, reason: "is 4 GiB or larger" };
            let frame = Frame {
                index: record.index,
                // Never beyond its own record: a truncation may keep this frame and cut the next.
                synced: synced.min(record.index + 1),
                label: record.label,
                length: u32::try_from(record.parts.encoded().len()).or(Err(too_large))?,
                trailer_length: trailer.len() as u32,
                trailer_checksum: crc32fast::hash(trailer),
                whole,
            };
            frames.push(frame.encode(self.id.salt, offset));
            places.push(Place { index: record.index, offset });
            offset += framed_bytes(record);
        }
        let preamble = Preamble::SEGMENT.encode();
        let mut slices = Vec::with_capacity(1 + 2 * frames.len());
        slices.extend(self.is_empty().then(|| IoSlice::new(&preamble)));
        for (frame, (record, _)) in frames.iter().zip(records) {
            slices.extend([IoSlice::new(frame), IoSlice::new(record.parts.encoded())]);
        }
        self.file.write_vectored(if self.is_empty() { 0 } else { self.offset }, &mut slices)?;
        self.offset = offset;
        Ok(Layout::new(self.id, offset, places))
    }
}

impl Layout {
    /// Adds what [`FrameWriter::write`] has just written.
    pub fn extend(&mut self, written: Self) {
        (self.end, self.bytes) = (written.end, written.bytes);
        self.places.get_or_insert_default().extend(written.places.into_iter().flatten());
    }
}
