//! Gives disk back: replaces purged segments by one that holds only the parts still wanted.

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
};

use super::{Store, change::Plan};
use crate::{
    Error, Found, PartsBuilder, Record,
    history::Shelf,
    segment::{Draft, Opened, Segment, framed_bytes},
};

/// What a rewrite did.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Rewritten {
    pub freed_bytes: u64,
    /// The index and position of each part that was to be kept, but was damaged or missing.
    pub lost: Vec<(u64, u32)>,
}

/// While one exists, no rewrite begins or commits.
#[derive(Debug)]
pub struct Pin(Arc<AtomicU64>);

impl Drop for Pin {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

impl Store {
    pub fn pin(&self) -> Pin {
        self.pins.fetch_add(1, SeqCst);
        Pin(self.pins.clone())
    }

    pub fn rewrite(
        &self,
        indexes: Range<u64>,
        keep: &BTreeMap<u64, Vec<u32>>,
        throttle: impl FnMut(u64),
    ) -> Result<Rewritten, Error> {
        self.rewrite_to(None, indexes, keep, throttle)
    }

    /// The copy may be slow, so it holds no lock. Instead the commit checks that nothing changed.
    pub(super) fn rewrite_to(
        &self,
        shelf: Option<&Shelf>,
        indexes: Range<u64>,
        keep: &BTreeMap<u64, Vec<u32>>,
        mut throttle: impl FnMut(u64),
    ) -> Result<Rewritten, Error> {
        let folder = shelf.map_or(&self.folder, |shelf| &shelf.folder);
        let sources = self.rewritable(&indexes)?;
        let (mut draft, mut lost) = (None, Vec::new());
        for source in &sources {
            let mut wanted = keep.range(source.indexes()).peekable();
            let opened = wanted.peek().map(|_| self.open_source(source));
            let opened = opened.transpose()?.flatten();
            for (index, positions) in wanted {
                if let Some(record) = thin(opened.as_ref(), *index, positions, &mut lost)? {
                    let bytes = framed_bytes(&record);
                    Draft::push(&mut draft, folder, record, false)?;
                    throttle(bytes);
                }
            }
        }
        let draft = draft.map(Draft::finish).transpose()?;
        let after = draft.as_ref().map_or(0, Draft::bytes);
        let mut plan = Plan::default();
        match (draft, shelf) {
            (Some(draft), Some(shelf)) => plan.staged.push(self.shelve(draft, shelf)?),
            (draft, _) => plan.drafts.extend(draft),
        }

        let _shape = self.shape.lock();
        let current = self.rewritable(&indexes)?;
        if !current.iter().map(Arc::as_ptr).eq(sources.iter().map(Arc::as_ptr)) {
            return Err(Error::Changed);
        }
        let Some(end) = sources.last().map(|last| last.indexes().end) else {
            return Ok(Rewritten::default());
        };
        let before: u64 = sources.iter().map(|source| source.bytes()).sum();
        let freed_bytes = before.saturating_sub(after);
        plan.remove = sources;
        self.change(plan, |_| (), |tail| tail.forget_below(end))?;
        Ok(Rewritten { freed_bytes, lost })
    }

    /// The sealed segments that lie within the range, if they may be rewritten now.
    fn rewritable(&self, indexes: &Range<u64>) -> Result<Vec<Arc<Segment>>, Error> {
        if self.pins.load(SeqCst) > 0 {
            return Err(Error::Pinned);
        }
        let mut sources = self.segments.lock().overlapping(indexes);
        sources.retain(|it| indexes.start <= it.id.start && it.indexes().end <= indexes.end);
        match sources.last().map(|last| last.indexes().end) {
            Some(end) if end > self.tail.lock().extent.unpurged() => {
                Err(Error::OutOfRange { index: end - 1, reason: "above the purge point" })
            }
            _ => Ok(sources),
        }
    }
}

/// A record with just these parts, or `None` if none of them is intact.
fn thin(
    source: Option<&Opened>,
    index: u64,
    positions: &[u32],
    lost: &mut Vec<(u64, u32)>,
) -> Result<Option<Record>, Error> {
    let mut positions = positions.to_vec();
    positions.sort_unstable();
    positions.dedup();
    let seen = source.map(|source| source.frame(index)).transpose()?.and_then(Found::here);
    let Some((source, seen)) = source.zip(seen) else {
        lost.extend(positions.into_iter().map(|position| (index, position)));
        return Ok(None);
    };
    let mut builder = None;
    for (position, part) in positions.iter().zip(source.parts_of(&seen, &positions)?) {
        match part.here() {
            Some(part) => builder.get_or_insert_with(PartsBuilder::default).push(*position, &part),
            None => lost.push((index, *position)),
        }
    }
    Ok(builder.map(|builder| Record { index, label: seen.frame.label, parts: builder.finish() }))
}
