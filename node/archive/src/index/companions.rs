//! Gives each segment in `history-dir` its own copy of its rows, so that the folder can be read alone.

use std::ops::Range;

use crate::{
    Error,
    block::{self, Flaws, Pending, Sorted},
    listing::{Listing, companion_path, includes},
    sheet::Sheet,
};

/// Removes the companions that have no segment, and writes those that are missing or, with
/// `check`, damaged.
pub fn align(
    listing: &Listing,
    check: bool,
    mut read: impl FnMut(&Range<u64>) -> Result<Sheet, Error>,
) -> Result<(), Error> {
    listing.drafts.iter().try_for_each(|draft| block::remove(draft))?;
    for left in listing.accompanied.iter().filter(|it| !includes(&listing.segments, it)) {
        block::remove(&companion_path(left.path()))?;
    }
    for segment in &listing.segments {
        let path = companion_path(segment.path());
        if includes(&listing.accompanied, segment)
            && (!check || block::read(&path, drop)? == Flaws::default())
        {
            continue;
        }
        let indexes = segment.indexes()?;
        let rows = read(&indexes)?.rows.into_values().map(|mut row| {
            row.remark(|_, mark| if mark.is_live() { mark.filed() } else { mark });
            row
        });
        Pending::write(path, &Sorted::of(indexes, rows))?.put_in_place()?;
    }
    Ok(())
}
