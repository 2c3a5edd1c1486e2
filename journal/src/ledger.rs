//! What the journal keeps apart from its segments, in one [`Register`](crate::Register): the purge
//! point, the marker of what is synced, and the change of files that is under way.

use std::ops::Range;

use bytes::{Buf, BufMut, TryGetError};

use crate::{Purged, segment::SegmentId};

pub const NAME: &str = "ledger";

/// The ends of the journal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Bounds {
    pub purged: Option<Purged>,
    /// The first record above the purge point, if there is one.
    pub first: Option<u64>,
    /// The last record, even if it is damaged or missing; else the purge point.
    pub last: Option<u64>,
    /// The last record that is on disk; else the purge point.
    pub synced: Option<u64>,
}

/// The promised records: those that are synced and not purged.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Extent {
    pub purged: Option<Purged>,
    pub start: u64,
    /// Exclusive, and never below `start`. On disk this is the marker.
    pub synced: u64,
}

/// A change to the set of segments. Storing it commits it. No segment id is ever used twice, so
/// carrying it out again after a crash is harmless however far it had got.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Change {
    pub remove: Vec<SegmentId>,
    /// Drafts and staged files that become segments.
    pub add: Vec<SegmentId>,
    /// A segment, and the size to shorten it to.
    pub cut: Option<(SegmentId, u64)>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Ledger {
    pub extent: Extent,
    /// An earlier ledger was lost, and the caller has not yet accepted that.
    pub bounds_lost: bool,
    /// The indexes that the last adoption replaced, by which a repeated one is recognised.
    pub adopted: Range<u64>,
    pub change: Change,
}

impl Extent {
    /// The bounds of a journal whose records, synced or not, end before `end`.
    pub fn bounds(&self, end: u64) -> Bounds {
        let last_before =
            |end: u64| (self.start..end).next_back().or(self.purged.map(|purged| purged.index));
        Bounds {
            purged: self.purged,
            first: (self.start..end).next(),
            last: last_before(end),
            synced: last_before(self.synced),
        }
    }

    /// Moves the purge point, but never back. The caller has checked that an index follows it.
    pub fn purge(&mut self, purged: Purged) {
        if self.purged.is_none_or(|old| old.index < purged.index) {
            let vacant = self.purged.is_none() && self.start == self.synced;
            self.start = purged.index + 1;
            self.synced = if vacant { self.start } else { self.synced.max(self.start) };
            self.purged = Some(purged);
        }
    }

    /// The first index that is not purged.
    pub fn unpurged(&self) -> u64 {
        self.purged.map_or(0, |purged| purged.index + 1)
    }
}

impl Ledger {
    pub fn encode(&self) -> Vec<u8> {
        let Self { extent, bounds_lost, adopted, change } = self;
        let mut bytes = vec![u8::from(*bounds_lost), u8::from(extent.purged.is_some())];
        if let Some(purged) = extent.purged {
            bytes.put_u64_le(purged.index);
            bytes.put_slice(&purged.label);
        }
        for number in [extent.start, extent.synced, adopted.start, adopted.end] {
            bytes.put_u64_le(number);
        }
        let (cut, size) = change.cut.unzip();
        for ids in [&change.remove[..], &change.add, cut.as_slice()] {
            bytes.put_u64_le(ids.len() as u64);
            for id in ids {
                bytes.put_u64_le(id.start);
                bytes.put_u64_le(id.salt);
            }
        }
        bytes.put_u64_le(size.unwrap_or(0));
        bytes
    }

    pub fn decode(mut bytes: &[u8]) -> Result<Self, TryGetError> {
        let bounds_lost = bytes.try_get_u8()? != 0;
        let mut purged = None;
        if bytes.try_get_u8()? != 0 {
            let point = purged.insert(Purged { index: bytes.try_get_u64_le()?, label: [0; 32] });
            bytes.try_copy_to_slice(&mut point.label)?;
        }
        let mut number = || bytes.try_get_u64_le();
        let extent = Extent { purged, start: number()?, synced: number()? };
        let adopted = number()?..number()?;
        let mut ids = || -> Result<Vec<_>, TryGetError> {
            (0..number()?).map(|_| Ok(SegmentId { start: number()?, salt: number()? })).collect()
        };
        let (remove, add, cut) = (ids()?, ids()?, ids()?.pop());
        let change = Change { remove, add, cut: cut.zip(Some(number()?)) };
        Ok(Self { extent, bounds_lost, adopted, change })
    }
}
