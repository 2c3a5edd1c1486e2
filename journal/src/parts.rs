//! The content of a record: numbered parts, each with its own checksum, so that one can be read,
//! dropped or restored without the others. The encoding is the same on disk and between nodes:
//!
//! ```text
//! the parts' bytes | for each part: position u32, end u32, CRC-32 u32 | count u32
//! ```
//!
//! Numbers are little-endian. The table comes last so that parts can be written as they arrive.

use std::ops::Range;

use bytes::{BufMut, Bytes, BytesMut};

const ROW_BYTES: usize = 12;
const COUNT_BYTES: usize = 4;

/// Bytes that are not what a [`PartsBuilder`] wrote.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum PartsError {
    /// The table does not describe the bytes before it.
    #[error("the table of parts is malformed")]
    Malformed,
    /// The part at this position does not match its checksum.
    #[error("part {0} does not match its checksum")]
    Damaged(u32),
}

/// Encoded parts whose table is well formed. Cheap to clone.
#[derive(Clone, PartialEq, Eq)]
pub struct Parts {
    encoded: Bytes,
    table_start: usize,
}

#[derive(Clone, Copy)]
struct Row {
    position: u32,
    end: u32,
    checksum: u32,
}

/// The table on its own, so that a part can be read from disk without the others.
#[derive(Clone, Copy)]
pub(crate) struct Table<'a>(&'a [[u8; ROW_BYTES]]);

/// Where a part lies in the encoding.
pub(crate) struct Span {
    pub position: u32,
    pub bytes: Range<usize>,
    checksum: u32,
}

impl Parts {
    /// Checks the table. The parts themselves are checked as they are read.
    pub fn decode(encoded: Bytes) -> Result<Self, PartsError> {
        let (rest, count) =
            encoded.split_last_chunk::<COUNT_BYTES>().ok_or(PartsError::Malformed)?;
        let table_bytes = (u32::from_le_bytes(*count) as usize).saturating_mul(ROW_BYTES);
        let table_start = rest.len().checked_sub(table_bytes).ok_or(PartsError::Malformed)?;
        Table::decode(&encoded[table_start..], table_start)?;
        Ok(Self { encoded, table_start })
    }

    /// The whole encoding.
    pub fn encoded(&self) -> &Bytes {
        &self.encoded
    }

    /// The table and count. A checksum over these covers every part, through the parts' own.
    pub fn trailer(&self) -> &[u8] {
        &self.encoded[self.table_start..]
    }

    /// The position and length of each part, in rising order.
    pub fn lengths(&self) -> impl Iterator<Item = (u32, usize)> {
        self.table().lengths()
    }

    /// The part at a position, checked against its checksum; `None` if there is none.
    pub fn get(&self, position: u32) -> Result<Option<Bytes>, PartsError> {
        let Some(span) = self.table().find(position) else { return Ok(None) };
        let part = self.encoded.slice(span.bytes.clone());
        span.check(&part).map(|()| Some(part))
    }

    /// Checks every part against its checksum.
    pub fn verify(&self) -> Result<(), PartsError> {
        self.table().spans().try_for_each(|span| span.check(&self.encoded[span.bytes.clone()]))
    }

    fn table(&self) -> Table<'_> {
        Table(self.trailer().as_chunks().0)
    }
}

/// Positions must rise.
impl<T: AsRef<[u8]>> FromIterator<(u32, T)> for Parts {
    fn from_iter<I: IntoIterator<Item = (u32, T)>>(parts: I) -> Self {
        let mut builder = PartsBuilder::default();
        parts.into_iter().for_each(|(position, part)| builder.push(position, part.as_ref()));
        builder.finish()
    }
}

impl std::fmt::Debug for Parts {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} parts in {} bytes", self.table().0.len(), self.encoded.len())
    }
}

impl<'a> Table<'a> {
    /// Checks that the trailer describes exactly the `body_bytes` before it.
    pub fn decode(trailer: &'a [u8], body_bytes: usize) -> Result<Self, PartsError> {
        let table = Self(trailer.as_chunks().0);
        let rows = || table.0.iter().map(Row::decode);
        let ordered = rows().is_sorted_by(|before, after| {
            before.position < after.position && before.end <= after.end
        });
        let end = rows().next_back().map_or(0, |row| row.end as usize);
        if ordered && end == body_bytes { Ok(table) } else { Err(PartsError::Malformed) }
    }

    pub fn find(self, position: u32) -> Option<Span> {
        let at = match self.0.get(position as usize) {
            Some(row) if Row::decode(row).position == position => position as usize,
            _ => self.0.binary_search_by_key(&position, |row| Row::decode(row).position).ok()?,
        };
        Some(self.span(at))
    }

    pub fn lengths(self) -> impl Iterator<Item = (u32, usize)> {
        self.spans().map(|span| (span.position, span.bytes.len()))
    }

    fn spans(self) -> impl Iterator<Item = Span> {
        (0..self.0.len()).map(move |at| self.span(at))
    }

    fn span(self, at: usize) -> Span {
        let Row { position, end, checksum } = Row::decode(&self.0[at]);
        let start = at.checked_sub(1).map_or(0, |before| Row::decode(&self.0[before]).end);
        Span { position, bytes: start as usize..end as usize, checksum }
    }
}

impl Span {
    pub fn check(&self, part: &[u8]) -> Result<(), PartsError> {
        let intact = crc32fast::hash(part) == self.checksum;
        if intact { Ok(()) } else { Err(PartsError::Damaged(self.position)) }
    }
}

impl Row {
    fn decode(row: &[u8; ROW_BYTES]) -> Self {
        let field =
            |at: usize| u32::from_le_bytes([row[at], row[at + 1], row[at + 2], row[at + 3]]);
        Self { position: field(0), end: field(4), checksum: field(8) }
    }
}

/// Writes [`Parts`]. The caller keeps the total under 4 GiB.
#[derive(Default)]
pub struct PartsBuilder {
    bytes: BytesMut,
    rows: Vec<Row>,
}

impl PartsBuilder {
    /// A builder that will not reallocate for this many parts with this many bytes in all.
    pub fn with_capacity(parts: usize, bytes: usize) -> Self {
        Self {
            bytes: BytesMut::with_capacity(bytes + parts * ROW_BYTES + COUNT_BYTES),
            rows: Vec::with_capacity(parts),
        }
    }

    /// Adds a part. Positions must rise.
    pub fn push(&mut self, position: u32, part: &[u8]) {
        self.write(position, |bytes| bytes.put_slice(part));
    }

    /// Adds the part that `write` appends to the buffer. Positions must rise.
    pub fn write(&mut self, position: u32, write: impl FnOnce(&mut BytesMut)) {
        assert!(
            self.rows.last().is_none_or(|last| last.position < position),
            "positions must rise"
        );
        let start = self.bytes.len();
        write(&mut self.bytes);
        let end = u32::try_from(self.bytes.len()).expect("parts stay under 4 GiB");
        self.rows.push(Row { position, end, checksum: crc32fast::hash(&self.bytes[start..]) });
    }

    /// Ends the encoding.
    pub fn finish(mut self) -> Parts {
        let table_start = self.bytes.len();
        for row in &self.rows {
            for field in [row.position, row.end, row.checksum] {
                self.bytes.put_u32_le(field);
            }
        }
        self.bytes.put_u32_le(self.rows.len() as u32);
        Parts { encoded: self.bytes.freeze(), table_start }
    }
}
