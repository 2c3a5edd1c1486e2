//! Every file of the index is a series of blocks, each of which can be read without the others:
//!
//! ```text
//! "HOLDFOUT" | CRC-32 of the rest | version u32 | length u32 | a Block, as protobuf
//! ```

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    mem,
    ops::Range,
    path::{Path, PathBuf},
};

use bytes::BufMut;
use prost::Message;

use crate::{
    error::{Error, at},
    row::Row,
};

const MAGIC: &[u8; 8] = b"HOLDFOUT";
const VERSION: u32 = 1;
/// What one damaged byte can put in doubt.
const BLOCK_BYTES: usize = 4 << 10;
/// No file that this crate writes comes near it.
const FILE_BYTES: u64 = 512 << 20;

/// Says that its rows with facts are all the runs that the entries from `first` until `end` have
/// in the folder. Any other part of those entries was refused, was a duplicate, or is dead.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Block {
    #[prost(uint64, tag = "1")]
    pub first: u64,
    #[prost(uint64, tag = "2")]
    pub end: u64,
    #[prost(message, repeated, tag = "3")]
    pub rows: Vec<Row>,
    /// The node has a `history-dir`, so what is only in history may be there.
    #[prost(bool, tag = "4")]
    pub history_elsewhere: bool,
}

impl Block {
    pub fn frame_into(&self, bytes: &mut Vec<u8>) {
        bytes.put_slice(MAGIC);
        bytes.put_u32_le(0);
        let checked = bytes.len();
        bytes.put_u32_le(VERSION);
        bytes.put_u32_le(self.encoded_len() as u32);
        self.encode_raw(bytes);
        let checksum = crc32fast::hash(&bytes[checked..]);
        bytes[checked - 4..checked].copy_from_slice(&checksum.to_le_bytes());
    }
}

/// What a file holds besides intact blocks.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Flaws {
    /// Something unreadable comes before a block.
    pub within: bool,
    /// Something unreadable ends the file, as after an append that was cut short.
    pub at_end: bool,
}

/// Hands over a file's intact blocks in order. A missing file has none.
pub fn read(path: &Path, mut take: impl FnMut(Block)) -> Result<Flaws, Error> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(FILE_BYTES).read_to_end(&mut bytes)) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(at(path)(error)),
        _ => {}
    }
    let (mut rest, mut flaws) = (&bytes[..], Flaws::default());
    while !rest.is_empty() {
        let frame = unframe(rest);
        if frame.is_some_and(|(version, ..)| version > VERSION) {
            return Err(Error::Newer(path.to_owned()));
        }
        let block =
            frame.and_then(|(_, encoded, after)| Some((Block::decode(encoded).ok()?, after)));
        match block.filter(|(block, _)| block.rows.iter().all(Row::is_plausible)) {
            Some((block, after)) => {
                flaws.within |= mem::take(&mut flaws.at_end);
                rest = after;
                take(block);
            }
            None => {
                flaws.at_end = true;
                rest = memchr::memmem::find(&rest[1..], MAGIC).map_or(&[], |at| &rest[1 + at..]);
            }
        }
    }
    Ok(flaws)
}

/// The version and content of the block that the bytes begin with, and what follows it.
fn unframe(bytes: &[u8]) -> Option<(u32, &[u8], &[u8])> {
    let (checksum, checked) = bytes.strip_prefix(MAGIC)?.split_first_chunk()?;
    let (version, rest) = checked.split_first_chunk()?;
    let (length, rest) = rest.split_first_chunk()?;
    let (encoded, after) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    let intact = crc32fast::hash(&checked[..8 + encoded.len()]) == u32::from_le_bytes(*checksum);
    intact.then_some((u32::from_le_bytes(*version), encoded, after))
}

/// The content of a file whose rows are in order, and complete for a range of entries.
pub struct Sorted {
    bytes: Vec<u8>,
    block: Block,
    block_bytes: usize,
}

impl Sorted {
    pub fn new(first: u64, history_elsewhere: bool) -> Self {
        let block = Block { first, history_elsewhere, ..Block::default() };
        Self { bytes: Vec::new(), block, block_bytes: 0 }
    }

    /// All of a file at once.
    pub fn of(indexes: Range<u64>, rows: impl IntoIterator<Item = Row>) -> Vec<u8> {
        let mut sorted = Self::new(indexes.start, false);
        rows.into_iter().for_each(|row| sorted.push(row));
        sorted.finish(indexes.end)
    }

    /// Whether it has reached a size, and could end before this row without dividing an entry.
    pub fn is_full(&self, bytes: usize, next: &Row) -> bool {
        self.bytes.len() >= bytes && self.ends_before(next)
    }

    pub fn push(&mut self, row: Row) {
        if self.block_bytes >= BLOCK_BYTES && self.ends_before(&row) {
            self.end_block(row.index);
        }
        self.block_bytes += row.encoded_len();
        self.block.rows.push(row);
    }

    pub fn finish(mut self, end: u64) -> Vec<u8> {
        self.end_block(end);
        self.bytes
    }

    fn ends_before(&self, row: &Row) -> bool {
        self.block.rows.last().is_some_and(|last| last.index < row.index)
    }

    fn end_block(&mut self, end: u64) {
        self.block.end = end;
        self.block.frame_into(&mut self.bytes);
        self.block.rows.clear();
        (self.block.first, self.block_bytes) = (end, 0);
    }
}

/// A synced file that waits under another name, and is removed unless it is put in place.
pub struct Pending {
    draft: PathBuf,
    path: PathBuf,
}

impl Pending {
    pub const EXTENSION: &str = "outnew";

    pub fn write(path: PathBuf, bytes: &[u8]) -> Result<Self, Error> {
        let pending = Self { draft: path.with_extension(Self::EXTENSION), path };
        let written = File::create(&pending.draft)
            .and_then(|mut file| file.write_all(bytes).and_then(|()| file.sync_data()));
        written.map_err(at(&pending.draft))?;
        Ok(pending)
    }

    /// Replaces whatever has its name, durably.
    pub fn put_in_place(self) -> Result<(), Error> {
        fs::rename(&self.draft, &self.path).map_err(at(&self.path))?;
        self.path.parent().map_or(Ok(()), sync)
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        // What this misses, the next check of the folder removes.
        _ = fs::remove_file(&self.draft);
    }
}

pub fn sync(path: &Path) -> Result<(), Error> {
    File::open(path).and_then(|file| file.sync_all()).map_err(at(path))
}

/// Removes a file if it is there.
pub fn remove(path: &Path) -> Result<(), Error> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(at(path)(error)),
        _ => Ok(()),
    }
}
