//! The index beside a sealed segment. It is searched on disk, so memory does not grow with the
//! number of records, and it holds nothing that a scan of the segment cannot rebuild.
//!
//! ```text
//! preamble | row (end, size of the segment) | row (number of records, 0) | rows (index, offset)
//! row: u64 | u64 | CRC-32 of the salt, the row's number and both values
//! ```

use bytes::Buf;

use super::{Kind, Place, SegmentId};
use crate::{
    Error, Found,
    disk::{Access, File, Folder},
    preamble::{self, Preamble},
};

const ROW_BYTES: usize = 20;
const HEADER_ROWS: u64 = 2;

pub struct Index {
    file: File,
    id: SegmentId,
    records: u64,
    pub end: u64,
}

pub fn write(
    folder: &Folder,
    id: SegmentId,
    end: u64,
    segment_bytes: u64,
    places: &[Place],
) -> Result<(), Error> {
    let header = [(end, segment_bytes), (places.len() as u64, 0)];
    let rows = header.into_iter().chain(places.iter().map(|place| (place.index, place.offset)));
    let mut bytes = Preamble::INDEX.encode().to_vec();
    bytes.extend((0..).zip(rows).flat_map(|(number, row)| encode_row(id, number, row)));
    // Emptying the old file in place would fault a reader that has it mapped.
    let name = id.name(Kind::Index);
    folder.remove(&name)?;
    folder.open(&name, Access::Create)?.write(0, &bytes)
}

impl Index {
    /// `None` if the file is missing, short, damaged at its start, or for a segment of another size.
    pub fn open(
        folder: &Folder,
        id: SegmentId,
        size: u64,
        access: Access,
    ) -> Result<Option<Self>, Error> {
        let Some(file) = folder.find(&id.name(Kind::Index), access)? else { return Ok(None) };
        if !Preamble::INDEX.begins(&file)? {
            return Ok(None);
        }
        let header = read_row(&file, id, 0)?.zip(read_row(&file, id, 1)?);
        let Some(((end, segment_bytes), (records, _))) = header else { return Ok(None) };
        let index = Self { file, id, records, end };
        Ok((segment_bytes == size && index.has_its_size()?).then_some(index))
    }

    pub fn has_its_size(&self) -> Result<bool, Error> {
        Ok(self.file.size()? == row_offset(self.records.saturating_add(HEADER_ROWS)))
    }

    /// The offset of a record. `Damaged` speaks of the index, not the record.
    pub fn find(&self, index: u64) -> Result<Found<u64>, Error> {
        // Indexes rise by at least one a row, so the first probe hits unless records were dropped.
        let mut rows = 0..self.records.min(index.saturating_sub(self.id.start) + 1);
        let mut probe = rows.end.saturating_sub(1);
        while !rows.is_empty() {
            match read_row(&self.file, self.id, HEADER_ROWS + probe)? {
                None => return Ok(Found::Damaged),
                Some((found, offset)) if found == index => return Ok(Found::Here(offset)),
                Some((found, _)) if found < index => rows.start = probe + 1,
                Some(_) => rows.end = probe,
            }
            probe = rows.start.midpoint(rows.end);
        }
        Ok(Found::Missing)
    }
}

fn row_offset(number: u64) -> u64 {
    number.saturating_mul(ROW_BYTES as u64).saturating_add(preamble::BYTES as u64)
}

fn encode_row(id: SegmentId, number: u64, row: (u64, u64)) -> [u8; ROW_BYTES] {
    let checked = [id.salt, number, row.0, row.1].map(u64::to_le_bytes);
    let mut bytes = [0; ROW_BYTES];
    bytes[..16].copy_from_slice(checked[2..].as_flattened());
    bytes[16..].copy_from_slice(&crc32fast::hash(checked.as_flattened()).to_le_bytes());
    bytes
}

fn read_row(file: &File, id: SegmentId, number: u64) -> Result<Option<(u64, u64)>, Error> {
    Ok(file.read_array::<ROW_BYTES>(row_offset(number))?.and_then(|bytes| {
        let mut rest = &bytes[..];
        let row = (rest.get_u64_le(), rest.get_u64_le());
        (encode_row(id, number, row) == bytes).then_some(row)
    }))
}
