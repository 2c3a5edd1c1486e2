//! The names of the index's files, and finding them and the segments in folders.
//!
//! ```text
//! START.out         a table: the runs from entry START until the next table's, in order
//! START.outlog      a log: what the entries from START on did, until the tables have it
//! START-SALT.out    a companion: the runs in the segment of that name, outside the journal
//! ```

use std::{
    fs,
    ops::Range,
    path::{Path, PathBuf},
};

use holdfast_journal::LooseSegment;

use crate::{
    block::Pending,
    error::{Error, at},
};

const SORTED: &str = "out";
const LOG: &str = "outlog";

pub fn table_path(folder: &Path, start: u64) -> PathBuf {
    folder.join(format!("{start:020}.{SORTED}"))
}

pub fn log_path(folder: &Path, start: u64) -> PathBuf {
    folder.join(format!("{start:020}.{LOG}"))
}

pub fn companion_path(segment: &Path) -> PathBuf {
    segment.with_extension(SORTED)
}

/// What one folder holds. Each list rises.
#[derive(Default)]
pub struct Listing {
    pub folder: PathBuf,
    pub segments: Vec<LooseSegment>,
    tables: Vec<u64>,
    pub logs: Vec<PathBuf>,
    /// The segments that have a companion, whether they are there or not.
    pub accompanied: Vec<LooseSegment>,
    /// Files that were never put in place.
    pub drafts: Vec<PathBuf>,
    /// Links are not followed.
    subfolders: Vec<PathBuf>,
}

impl Listing {
    pub fn of(folder: &Path) -> Result<Self, Error> {
        let mut listing = Self { folder: folder.to_owned(), ..Self::default() };
        let entries = fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let mut entries = entries.map_err(at(folder))?;
        entries.sort_by_cached_key(fs::DirEntry::file_name);
        for entry in entries {
            let path = entry.path();
            let start = path.file_stem().and_then(|stem| stem.to_str()?.parse().ok());
            match (path.extension().and_then(|extension| extension.to_str()), start) {
                _ if entry.file_type().is_ok_and(|it| it.is_dir()) => listing.subfolders.push(path),
                (Some(SORTED), Some(start)) if path == table_path(folder, start) => {
                    listing.tables.push(start)
                }
                (Some(SORTED), _) => {
                    listing.accompanied.extend(LooseSegment::at(&path.with_extension("seg")))
                }
                (Some(LOG), Some(_)) => listing.logs.push(path),
                (Some(Pending::EXTENSION), _) => listing.drafts.push(path),
                _ => listing.segments.extend(LooseSegment::at(&path)),
            }
        }
        Ok(listing)
    }

    /// A folder and all those beneath it. It goes on past any that cannot be read.
    pub fn walk(root: &Path) -> impl Iterator<Item = Result<Self, Error>> + use<> {
        let mut waiting = vec![root.to_owned()];
        std::iter::from_fn(move || {
            let listing = Self::of(&waiting.pop()?);
            Some(listing.inspect(|it| waiting.extend(it.subfolders.iter().rev().cloned())))
        })
    }

    pub fn has_tables(&self) -> bool {
        !self.tables.is_empty()
    }

    /// The entries that each table answers for. Together they are all, so the first may have no file.
    pub fn table_spans(&self) -> Vec<Range<u64>> {
        let bounds = || self.tables.iter().copied().filter(|start| *start > 0);
        let ends = bounds().chain([u64::MAX]);
        [0].into_iter().chain(bounds()).zip(ends).map(|(start, end)| start..end).collect()
    }
}

/// Whether a rising list has this segment.
pub fn includes(list: &[LooseSegment], segment: &LooseSegment) -> bool {
    list.binary_search_by(|it| it.path().cmp(segment.path())).is_ok()
}
