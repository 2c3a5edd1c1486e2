//! Reads a stopped node's journal, a killed one's too, without writing anything.

use std::{ops::Range, path::Path, sync::Arc};

use bytes::Bytes;

use crate::{
    Bounds, Error, Found, Record, Recovery, Register,
    disk::{Access, Folder},
    history::{Contents, History},
    ledger, preamble, recovery,
    segment::{Kind, Opened, Scanner, Segment},
};

/// A journal as its next start would find it.
pub struct Inspection {
    pub bounds: Bounds,
    pub recovery: Recovery,
    /// In rising order.
    pub segments: Vec<SegmentReport>,
    folder: Folder,
    files: Vec<(Arc<Segment>, Kind)>,
}

/// The result of reading all of one segment.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SegmentReport {
    pub file: String,
    pub indexes: Range<u64>,
    pub bytes: u64,
    /// How many records have an intact frame.
    pub records: u64,
    /// Those of them that do not match their checksums.
    pub damaged: Vec<u64>,
    /// Offsets of bytes that should be records and do not parse.
    pub unreadable: Vec<Range<u64>>,
    /// The first bytes of the file are damaged, which loses nothing.
    pub header_damaged: bool,
}

/// Checks every record in a journal folder and in its history folder, going on past damage.
pub fn inspect(folder: &Path) -> Result<Inspection, Error> {
    Inspection::of(Folder::existing(folder), Folder::existing)
}

impl Inspection {
    pub(crate) fn of(
        folder: Folder,
        history_at: impl FnOnce(&Path) -> Folder,
    ) -> Result<Self, Error> {
        let names = folder.list()?;
        let ledger = recovery::ledger(Register::peek_in(&folder, ledger::NAME)?, &names, false);
        let mut history = Contents::default();
        if recovery::needs_history(&names, &ledger.change) {
            let root = history_at(&History::last_path(&folder, &names)?);
            history = History::new(root, &folder, &names).contents(true)?;
        }
        let survey = recovery::survey(&folder, &names, &history.segments, ledger)?;
        let report = |(segment, kind): &(Arc<Segment>, Kind)| {
            report(&folder, segment, *kind, survey.bad_preambles.contains(&segment.id))
        };
        let segments = survey.segments.iter().map(report).collect::<Result<_, _>>()?;
        let bounds = survey.ledger.extent.bounds(survey.ledger.extent.synced);
        Ok(Self { bounds, recovery: survey.recovery, segments, folder, files: survey.segments })
    }

    /// As [`Journal::read`](crate::Journal::read).
    pub fn read(&self, index: u64) -> Result<Found<Record>, Error> {
        self.open(index)?.map_or(Ok(Found::Missing), |opened| opened.read(index))
    }

    /// As [`Journal::read_parts`](crate::Journal::read_parts).
    pub fn read_parts(&self, index: u64, positions: &[u32]) -> Result<Vec<Found<Bytes>>, Error> {
        let missing = || Ok(vec![Found::Missing; positions.len()]);
        self.open(index)?.map_or_else(missing, |opened| opened.read_parts(index, positions))
    }

    fn open(&self, index: u64) -> Result<Option<Opened>, Error> {
        let at = self.files.partition_point(|(segment, _)| segment.indexes().end <= index);
        match self.files.get(at) {
            Some((segment, kind)) if segment.id.start <= index => {
                Opened::new(&self.folder, segment.clone(), *kind, Access::Read)
            }
            _ => Ok(None),
        }
    }
}

fn report(
    folder: &Folder,
    segment: &Segment,
    kind: Kind,
    header_damaged: bool,
) -> Result<SegmentReport, Error> {
    let (name, indexes, bytes) = (segment.id.name(kind), segment.indexes(), segment.bytes());
    let file = segment.folder(folder).open(&name, Access::Read)?;
    let name = if segment.shelf.is_some() { file.path().display().to_string() } else { name };
    let mut scanner = Scanner::new(&file, segment.id, indexes.end, bytes);
    let (mut records, mut damaged, mut unreadable) = (0, Vec::new(), Vec::new());
    let mut offset = preamble::BYTES as u64;
    while let Some(seen) = scanner.next().transpose()? {
        records += 1;
        unreadable.extend((offset < seen.offset).then_some(offset..seen.offset));
        offset = seen.parts().end;
        if scanner.load(&seen)?.here().is_none_or(|it| it.record.parts.verify().is_err()) {
            damaged.push(seen.frame.index);
        }
    }
    unreadable.extend((offset < bytes).then_some(offset..bytes));
    Ok(SegmentReport { file: name, indexes, bytes, records, damaged, unreadable, header_damaged })
}
