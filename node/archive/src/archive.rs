//! The archive: what has left history, as ordinary segments with companions, in a subfolder for
//! each day (UTC) on which messages were accepted.
//!
//! A crash after a segment is written and before the index says so repeats that segment. Readers
//! show a message once however many segments have it.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use holdfast_journal::{Label, LooseDraft, Record};
use holdfast_replication::ReadParts;
use jiff::{Timestamp, tz::TimeZone};

use crate::{
    Error,
    block::{self, Pending, Sorted},
    listing::companion_path,
    row::Row,
};

const SEGMENT_BYTES: usize = 64 << 20;

/// A segment in the making, and its companion's rows.
struct Piece {
    folder: PathBuf,
    draft: LooseDraft,
    rows: Vec<Row>,
    bytes: usize,
}

/// Durably stores the filed messages of these rows, which are in order.
pub fn store(root: &Path, rows: &[Row], read: &ReadParts) -> Result<(), Error> {
    let mut piece: Option<Piece> = None;
    for of_entry in rows.chunk_by(|one, other| one.index == other.index) {
        let (index, facts) = (of_entry[0].index, of_entry[0].facts.as_ref());
        let folder = root.join(day(facts.map_or(0, |facts| facts.time_ms)));
        if let Some(done) = piece.take_if(|it| it.folder != folder || it.bytes >= SEGMENT_BYTES) {
            done.commit()?;
        }
        // Before any reading, so that an unwritable archive costs little each time.
        let piece = match &mut piece {
            Some(piece) => piece,
            None => piece.insert(Piece::new(folder)?),
        };
        let filed = of_entry.iter().flat_map(Row::messages).filter(|(_, mark)| mark.is_filed());
        let positions = Vec::from_iter(filed.map(|(at, _)| at).collect::<BTreeSet<_>>());
        let parts = positions.iter().zip(read(index, &positions));
        let parts: Vec<_> = parts.filter_map(|(at, part)| Some((*at, part?))).collect();
        if parts.len() < positions.len() {
            tracing::warn!(
                "{} messages of entry {index} cannot be archived: this node has no good copy",
                positions.len() - parts.len()
            );
        }
        if !parts.is_empty() {
            let record =
                Record { index, label: Label::default(), parts: parts.into_iter().collect() };
            piece.bytes += record.parts.encoded().len();
            piece.draft.push(record)?;
            piece.rows.extend_from_slice(of_entry);
        }
    }
    piece.map_or(Ok(()), Piece::commit)
}

impl Piece {
    fn new(folder: PathBuf) -> Result<Self, Error> {
        Ok(Self { draft: LooseDraft::new(&folder)?, folder, rows: Vec::new(), bytes: 0 })
    }

    /// The companion goes first, so that no segment is ever without one.
    fn commit(self) -> Result<(), Error> {
        let (Some(segment), Some(first), Some(last)) =
            (self.draft.destination(), self.rows.first(), self.rows.last())
        else {
            return Ok(());
        };
        let companion = companion_path(&segment);
        Pending::write(companion.clone(), &Sorted::of(first.index..last.index + 1, self.rows))?
            .put_in_place()?;
        let committed = self.draft.commit();
        if committed.is_err() && !segment.exists() {
            block::remove(&companion)?;
        }
        Ok(committed?)
    }
}

fn day(time_ms: u64) -> String {
    let time = i64::try_from(time_ms).ok().and_then(|it| Timestamp::from_millisecond(it).ok());
    TimeZone::UTC.to_datetime(time.unwrap_or_default()).date().to_string()
}
