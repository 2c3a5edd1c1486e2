//! A small durable value, kept in two files so that neither a torn write nor damage to one loses it.
//!
//! ```text
//! preamble | CRC-32 of the rest | length u32 | sequence u64 | value
//! ```
//!
//! The copies are overwritten in place, which works on a full disk, and one after the other, so
//! that one is always whole. Both are written before `store` returns: a damaged copy can never
//! bring back an older value.

use std::path::Path;

use bytes::{Buf, BufMut};

use crate::{
    Error, Found,
    disk::{Access, File, Folder},
    preamble::{self, Preamble},
};

const FIELD_BYTES: usize = 16;
const HEADER_BYTES: usize = preamble::BYTES + FIELD_BYTES;

/// A durable value in the files `NAME.a` and `NAME.b`.
pub struct Register {
    folder: Folder,
    replicas: [Replica; 2],
    sequence: u64,
    mended: Option<String>,
    failure: Option<Error>,
}

struct Replica {
    name: String,
    file: Option<File>,
}

#[derive(Clone, PartialEq)]
struct Version {
    sequence: u64,
    value: Vec<u8>,
}

impl Register {
    /// Loads the value and mends a bad copy. `Missing` means that it was never stored, and
    /// `Damaged` that no copy is intact.
    pub fn open(folder: &Path, name: &str) -> Result<(Self, Found<Vec<u8>>), Error> {
        Self::open_in(Folder::make(folder)?, name)
    }

    /// Loads the value without writing anything.
    pub fn peek(folder: &Path, name: &str) -> Result<Found<Vec<u8>>, Error> {
        Self::peek_in(&Folder::existing(folder), name)
    }

    /// Replaces the value durably. After an error, the next `open` finds the old or the new one.
    pub fn store(&mut self, value: &[u8]) -> Result<(), Error> {
        self.reserve(value.len())?;
        self.sequence += 1;
        let bytes = encode(self.sequence, value);
        let stored = self.replicas.iter_mut().try_for_each(|it| it.write(&self.folder, &bytes));
        // One copy may now be torn, and another attempt could tear the other.
        stored.inspect_err(|error| self.failure = Some(Error::Poisoned(error.clone().into())))
    }

    /// The copy that `open` found damaged or missing, and wrote again.
    pub fn mended(&self) -> Option<&str> {
        self.mended.as_deref()
    }

    /// Makes room for a value, so that a full disk refuses it before any copy is touched.
    pub(crate) fn reserve(&self, value_bytes: usize) -> Result<(), Error> {
        self.failure.clone().map_or(Ok(()), Err)?;
        let size = (HEADER_BYTES + value_bytes) as u64;
        for file in self.replicas.iter().filter_map(|replica| replica.file.as_ref()) {
            if file.size()? < size {
                file.allocate(size)?;
            }
        }
        Ok(())
    }

    pub(crate) fn open_in(folder: Folder, name: &str) -> Result<(Self, Found<Vec<u8>>), Error> {
        let mut replicas = Replica::both(&folder, name, Access::Write)?;
        // The last holder may have died between a write and its sync.
        replicas.iter().flat_map(|replica| &replica.file).try_for_each(File::sync_for_reading)?;
        folder.sync()?;
        let found = [replicas[0].read()?, replicas[1].read()?];
        let newest = newest(found.clone());
        let (mut sequence, mut mended) = (0, None);
        if let Found::Here(version) = &newest {
            sequence = version.sequence;
            for (replica, found) in replicas.iter_mut().zip(found).filter(|it| it.1 != newest) {
                replica.write(&folder, &encode(sequence, &version.value))?;
                mended = found.here().is_none().then(|| replica.name.clone());
            }
        }
        let register = Self { folder, replicas, sequence, mended, failure: None };
        Ok((register, newest.and_then(|version| Found::Here(version.value))))
    }

    pub(crate) fn peek_in(folder: &Folder, name: &str) -> Result<Found<Vec<u8>>, Error> {
        let [a, b] = Replica::both(folder, name, Access::Read)?;
        Ok(newest([a.read()?, b.read()?]).and_then(|version| Found::Here(version.value)))
    }
}

impl Replica {
    fn both(folder: &Folder, name: &str, access: Access) -> Result<[Self; 2], Error> {
        let open = |name: String| Ok(Self { file: folder.find(&name, access)?, name });
        Ok([open(format!("{name}.a"))?, open(format!("{name}.b"))?])
    }

    fn read(&self) -> Result<Found<Version>, Error> {
        let Some(file) = &self.file else { return Ok(Found::Missing) };
        let intact = Preamble::REGISTER.begins(file)?;
        let fields = file.read_array::<FIELD_BYTES>(preamble::BYTES as u64)?;
        let Some(fields) = fields.filter(|_| intact) else { return Ok(Found::Damaged) };
        let mut rest = &fields[4..];
        let (length, sequence) = (rest.get_u32_le(), rest.get_u64_le());
        if u64::from(length) > file.size()? {
            return Ok(Found::Damaged);
        }
        Ok(match file.read(HEADER_BYTES as u64, length as usize)? {
            Some(value) if encode(sequence, &value)[preamble::BYTES..HEADER_BYTES] == fields => {
                Found::Here(Version { sequence, value: value.to_vec() })
            }
            _ => Found::Damaged,
        })
    }

    fn write(&mut self, folder: &Folder, bytes: &[u8]) -> Result<(), Error> {
        if let Some(file) = &self.file {
            file.write(0, bytes)?;
            return file.sync();
        }
        // A copy gets its name only when whole, so that a torn first write is not taken for damage.
        let draft = format!("{}.new", self.name);
        let file = folder.open(&draft, Access::Create)?;
        file.write(0, bytes)?;
        file.sync()?;
        folder.rename(&draft, &self.name)?;
        folder.sync()?;
        self.file = Some(folder.open(&self.name, Access::Write)?);
        Ok(())
    }
}

fn newest(found: [Found<Version>; 2]) -> Found<Version> {
    let damaged = found.contains(&Found::Damaged);
    match found.into_iter().filter_map(Found::here).max_by_key(|version| version.sequence) {
        Some(version) => Found::Here(version),
        None if damaged => Found::Damaged,
        None => Found::Missing,
    }
}

fn encode(sequence: u64, value: &[u8]) -> Vec<u8> {
    let mut checked = Vec::with_capacity(FIELD_BYTES + value.len());
    checked.put_u32_le(u32::try_from(value.len()).expect("a register's value is small"));
    checked.put_u64_le(sequence);
    checked.put_slice(value);
    let checksum = crc32fast::hash(&checked).to_le_bytes();
    [&Preamble::REGISTER.encode()[..], &checksum, &checked].concat()
}
