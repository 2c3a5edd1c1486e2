//! What the journal stores, and what a read finds.

use bytes::Bytes;

use crate::{Error, Parts};

/// Bytes that the caller attaches to a record. The journal only compares them.
pub type Label = [u8; 32];

/// One entry of the journal.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Record {
    pub index: u64,
    pub label: Label,
    pub parts: Parts,
}

/// The purge point: the last record that may be thinned or dropped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Purged {
    pub index: u64,
    pub label: Label,
}

/// A record without its content.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Outline {
    pub label: Label,
    /// The position and length of each part that is stored, in rising order.
    pub lengths: Vec<(u32, usize)>,
}

/// What is intact of a record.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Salvage {
    /// The record with only its intact parts.
    pub record: Record,
    /// The positions of the others. `None` if the table of parts is lost, and all parts with it.
    pub damaged: Option<Vec<u32>>,
    /// The record was stored with all its parts, so none exists beyond the intact and the damaged.
    pub whole: bool,
}

/// The outcome of a checksummed read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Found<T> {
    /// It matches its checksum.
    Here(T),
    /// It was never stored, was dropped, or was lost without a trace.
    Missing,
    /// It is there but does not match its checksum.
    Damaged,
}

impl<T> Found<T> {
    /// The value, if it was found intact.
    pub fn here(self) -> Option<T> {
        match self {
            Self::Here(value) => Some(value),
            Self::Missing | Self::Damaged => None,
        }
    }

    pub(crate) fn try_then<U>(
        self,
        next: impl FnOnce(T) -> Result<Found<U>, Error>,
    ) -> Result<Found<U>, Error> {
        match self {
            Self::Here(value) => next(value),
            Self::Missing => Ok(Found::Missing),
            Self::Damaged => Ok(Found::Damaged),
        }
    }

    pub(crate) fn and_then<U>(self, next: impl FnOnce(T) -> Found<U>) -> Found<U> {
        match self {
            Self::Here(value) => next(value),
            Self::Missing => Found::Missing,
            Self::Damaged => Found::Damaged,
        }
    }
}

impl Record {
    pub(crate) fn part(&self, position: u32) -> Found<Bytes> {
        match self.parts.get(position) {
            Ok(part) => part.map_or(Found::Missing, Found::Here),
            Err(_) => Found::Damaged,
        }
    }

    /// The parts that match their checksums.
    pub(crate) fn intact_parts(&self) -> impl Iterator<Item = (u32, Bytes)> {
        self.parts.lengths().filter_map(|(at, _)| Some((at, self.part(at).here()?)))
    }

    pub(crate) fn salvage(self, whole: bool) -> Salvage {
        let positions = self.parts.lengths().map(|(position, _)| position);
        let damaged: Vec<_> = positions.filter(|at| self.parts.get(*at).is_err()).collect();
        let parts = if damaged.is_empty() { self.parts } else { self.intact_parts().collect() };
        Salvage { record: Self { parts, ..self }, damaged: Some(damaged), whole }
    }

    /// Refuses a record from a peer that would carry its damage onto this disk.
    pub(crate) fn verify(&self) -> Result<(), Error> {
        let reason = "does not match its checksums";
        self.parts.verify().map_err(|_| Error::Unfit { index: self.index, reason })
    }
}

/// The index that follows. Ranges are half-open, so the highest number cannot be an index.
pub(crate) fn after(index: u64) -> Result<u64, Error> {
    index.checked_add(1).ok_or(Error::OutOfRange { index, reason: "beyond the highest index" })
}
