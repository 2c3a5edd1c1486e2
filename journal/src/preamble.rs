//! The first 16 bytes of every file, the same in all versions: `kind [u8; 8] | version u32 | CRC-32`.
//! Its own checksum tells a newer format from a flipped bit.

use crate::{Error, disk::File};

pub const BYTES: usize = 16;
pub const VERSION: u32 = 1;

/// The kind of a file.
#[derive(Clone, Copy)]
pub struct Preamble(&'static [u8; 8]);

impl Preamble {
    pub const SEGMENT: Self = Self(b"HOLDFSEG");
    pub const INDEX: Self = Self(b"HOLDFIDX");
    pub const REGISTER: Self = Self(b"HOLDFREG");

    pub fn encode(self) -> [u8; BYTES] {
        self.with_version(VERSION)
    }

    pub fn with_version(self, version: u32) -> [u8; BYTES] {
        let mut bytes = [0; BYTES];
        bytes[..8].copy_from_slice(self.0);
        bytes[8..12].copy_from_slice(&version.to_le_bytes());
        let checksum = crc32fast::hash(&bytes[..12]);
        bytes[12..].copy_from_slice(&checksum.to_le_bytes());
        bytes
    }

    /// Whether the file begins with an intact preamble. A newer one is an error.
    pub fn begins(self, file: &File) -> Result<bool, Error> {
        let Some(bytes) = file.read_array::<BYTES>(0)? else { return Ok(false) };
        let version = u32::from_le_bytes([bytes[8], bytes[9], bytes[10], bytes[11]]);
        if version > VERSION && bytes == self.with_version(version) {
            return Err(Error::NewerFormat { path: file.path().to_owned(), version });
        }
        Ok(bytes == self.encode())
    }
}
