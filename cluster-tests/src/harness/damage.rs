//! Does to a node's files what bad disks and careless hands do.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

/// A way of damaging one file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Damage {
    /// Flips one bit of what was written.
    FlipBit,
    /// Cuts it off somewhere within what was written.
    Truncate,
    /// Removes it.
    Delete,
}

impl Damage {
    /// Every way.
    pub const ALL: [Self; 3] = [Self::FlipBit, Self::Truncate, Self::Delete];

    /// Damages the file, which must not be empty.
    pub fn apply(self, file: &Path, random: &mut fastrand::Rng) {
        let mut bytes = fs::read(file).expect("cannot read the file to damage");
        // Zeros at the end are preallocated space, where damage would prove nothing.
        let at = random.usize(..=bytes.iter().rposition(|byte| *byte != 0).unwrap_or(0));
        let damaged = match self {
            Self::FlipBit => {
                bytes[at] ^= 1 << random.u8(..8);
                overwrite(file, at, bytes[at])
            }
            Self::Truncate => open(file).and_then(|file| file.set_len(at as u64)),
            Self::Delete => fs::remove_file(file),
        };
        damaged.expect("cannot damage the file");
    }
}

/// Flips a bit wherever a node's segments hold this text. They must hold it.
#[track_caller]
pub fn flip_bit_in(data_dir: &Path, text: &str) {
    let places = places_of(data_dir, text);
    assert!(!places.is_empty(), "no segment holds {text:?}");
    for (file, at) in places {
        overwrite(&file, at, text.as_bytes()[0] ^ 1).expect("cannot damage the file");
    }
}

/// The segments that hold this text, with its first place in each.
pub fn places_of(data_dir: &Path, text: &str) -> Vec<(PathBuf, usize)> {
    let segments = files(data_dir).into_iter().filter(|file| is_segment(file));
    let find = |file: PathBuf| {
        let at = memchr::memmem::find(&fs::read(&file).ok()?, text.as_bytes())?;
        Some((file, at))
    };
    segments.filter_map(find).collect()
}

/// Whether it is one of a journal's segments.
pub fn is_segment(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension == "seg")
}

/// Every file below a folder that is not empty, by name. The node may be changing them.
pub fn files(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        match entry.metadata() {
            Ok(metadata) if metadata.is_dir() => found.extend(files(&entry.path())),
            Ok(metadata) if metadata.len() > 0 => found.push(entry.path()),
            _ => {}
        }
    }
    found.sort();
    found
}

fn overwrite(file: &Path, at: usize, byte: u8) -> std::io::Result<()> {
    std::os::unix::fs::FileExt::write_all_at(&open(file)?, &[byte], at as u64)
}

fn open(file: &Path) -> std::io::Result<File> {
    File::options().write(true).open(file)
}
