//! Decides, without writing, what a folder holds and what must be cut from it.
//!
//! The *promised* records are those below the highest synced point that survives, be it the marker
//! in the ledger or the field in a frame. Someone may have been told that they are on disk.
//!
//! | The record is           | and it is               | so it is                          |
//! | ----------------------- | ----------------------- | --------------------------------- |
//! | purged                  | in any state            | left unread, for the scrub        |
//! | promised                | intact                  | kept                              |
//! | promised                | damaged or missing      | reported, and never cut           |
//! | not promised            | intact, after no break  | kept, and synced                  |
//! | not promised            | damaged or missing      | a torn write: cut                 |
//! | not promised            | intact, after a break   | part of that write: cut           |

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use crate::{
    Error, Found,
    disk::{Access, File, Folder},
    history::Shelf,
    ledger::{Change, Extent, Ledger},
    preamble::Preamble,
    segment::{Kind, Layout, Scanner, Segment, SegmentId, Stored},
};

/// What opening a journal found.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Recovery {
    /// Records above the purge point that were promised and are now damaged or missing. They
    /// count as part of the journal until they are restored or truncated.
    pub damaged: Vec<Range<u64>>,
    /// The purge point and the marker are lost, so more may have been promised than is known.
    /// This is reported at every start until [`accept_bounds`](crate::Journal::accept_bounds).
    pub bounds_lost: bool,
    /// A write that was never known to be synced was incomplete, and is cut.
    pub torn: bool,
    /// Files that were damaged but lost nothing, and are whole again.
    pub mended: Vec<String>,
}

/// The decision.
pub struct Survey {
    /// The ledger as it should be, with the change that cuts the torn tail.
    pub ledger: Ledger,
    /// The segments that remain after that change, with the kind of file that holds each.
    pub segments: Vec<(Arc<Segment>, Kind)>,
    pub bad_preambles: Vec<SegmentId>,
    pub recovery: Recovery,
}

/// The records above the purge point, as the scans find them.
#[derive(Default)]
struct Evidence {
    intact: Vec<Range<u64>>,
    promised: u64,
    /// The end of the last frame, intact or not.
    seen: u64,
}

/// The stored ledger. A lost one is replaced by what the names of the segments tell.
pub fn ledger(stored: Found<Vec<u8>>, names: &[String], may_be_new: bool) -> Ledger {
    let never_stored = stored == Found::Missing;
    stored.here().and_then(|bytes| Ledger::decode(&bytes).ok()).unwrap_or_else(|| {
        let first = segment_files(names, &Change::default()).into_keys().next();
        let start = first.map_or(0, |id| id.start);
        Ledger {
            extent: Extent { purged: None, start, synced: start },
            bounds_lost: !(may_be_new && never_stored && first.is_none()),
            ..Ledger::default()
        }
    })
}

/// The segments as they are once the change is carried out.
pub fn segment_files(names: &[String], change: &Change) -> BTreeMap<SegmentId, Kind> {
    let files = names.iter().filter_map(|name| SegmentId::parse(name));
    files
        .filter(|(id, kind)| match kind {
            Kind::Segment | Kind::Moved => !change.remove.contains(id),
            Kind::Draft | Kind::Staged | Kind::Moving => change.add.contains(id),
            Kind::Index => false,
        })
        .collect()
}

/// Whether any of those segments is in the history folder.
pub fn needs_history(names: &[String], change: &Change) -> bool {
    segment_files(names, change).into_values().any(Kind::is_stub)
}

/// `shelves` tells where the segments in the history folder are.
pub fn survey(
    journal: &Folder,
    names: &[String],
    shelves: &BTreeMap<SegmentId, Shelf>,
    mut ledger: Ledger,
) -> Result<Survey, Error> {
    let pending = std::mem::take(&mut ledger.change);
    let start = ledger.extent.start;
    let mut evidence = Evidence { promised: ledger.extent.synced, ..Evidence::default() };
    let (mut segments, mut bad_preambles) = (Vec::new(), Vec::new());
    // A stub without its file stays, so that the file counts again if somebody puts it back.
    let present = |(id, kind): &(SegmentId, Kind)| !kind.is_stub() || shelves.contains_key(id);
    let mut files = segment_files(names, &pending).into_iter().filter(present).peekable();
    while let Some((id, kind)) = files.next() {
        // Segments overlap only if a ledger was lost in the middle of a change.
        let limit = files.peek().map_or(u64::MAX, |(next, _)| next.start);
        if limit == id.start {
            ledger.change.remove.push(id);
            continue;
        }
        let shelf = shelves.get(&id).filter(|_| kind.is_stub()).cloned();
        let (folder, kind) =
            shelf.as_ref().map_or((journal, kind), |it| (&it.folder, Kind::Segment));
        let file = folder.open(&id.name(kind), Access::Read)?;
        if !Preamble::SEGMENT.begins(&file)? {
            bad_preambles.push(id);
        }
        let cut = pending.cut.filter(|(cut, _)| *cut == id).map_or(u64::MAX, |(_, size)| size);
        let size = file.size()?.min(cut);
        let layout = match Layout::load(folder, id, size)? {
            Some(layout) if layout.end <= start.min(limit) => layout,
            _ => evidence.scan(&file, id, start..limit, size)?,
        };
        segments.push((Arc::new(Segment { shelf, ..Segment::new(id, layout) }), kind));
    }

    let end = evidence.end();
    ledger.extent.synced = end;
    for (segment, _) in segments.extract_if(.., |(segment, _)| segment.id.start >= end) {
        ledger.change.remove.push(segment.id);
    }
    if let Some((last, _)) = segments.last_mut().filter(|(last, _)| last.indexes().end > end) {
        *last = Arc::new(last.cut(journal, end)?);
        ledger.change.cut = Some((last.id, last.bytes()));
    }
    bad_preambles.retain(|id| !ledger.change.remove.contains(id));
    let recovery = Recovery {
        damaged: evidence.gaps(start..end),
        bounds_lost: ledger.bounds_lost,
        torn: evidence.seen > end,
        mended: Vec::new(),
    };
    Ok(Survey { ledger, segments, bad_preambles, recovery })
}

impl Evidence {
    /// Scans a segment, checking the parts of the records in `unpurged`.
    fn scan(
        &mut self,
        file: &File,
        id: SegmentId,
        unpurged: Range<u64>,
        size: u64,
    ) -> Result<Layout, Error> {
        let mut scanner = Scanner::new(file, id, unpurged.end, size);
        let (mut places, mut bytes) = (Vec::new(), size);
        while let Some(seen) = scanner.next().transpose()? {
            let index = seen.frame.index;
            places.push(seen.place());
            bytes = seen.parts().end.min(size);
            self.promised = self.promised.max(seen.frame.synced);
            self.seen = index + 1;
            if unpurged.contains(&index)
                && scanner.load(&seen)?.and_then(Stored::verified).here().is_some()
            {
                match self.intact.last_mut() {
                    Some(run) if run.end == index => run.end += 1,
                    _ => self.intact.push(index..index + 1),
                }
            }
        }
        Ok(Layout::new(id, bytes, places))
    }

    /// The end of the journal: the promised records, and the intact ones that follow unbroken.
    fn end(&self) -> u64 {
        let run = self.intact.iter().find(|run| run.contains(&self.promised));
        run.map_or(self.promised, |run| run.end)
    }

    fn gaps(&self, within: Range<u64>) -> Vec<Range<u64>> {
        let runs = || self.intact.iter().take_while(|run| run.start < within.end);
        let starts = [within.start].into_iter().chain(runs().map(|run| run.end));
        let ends = runs().map(|run| run.start).chain([within.end]);
        starts.zip(ends).map(|(start, end)| start..end).filter(|gap| !gap.is_empty()).collect()
    }
}
