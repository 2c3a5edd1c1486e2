//! Making and reading the name of an XA branch.

use std::str::FromStr;

use bytes::Bytes;

use crate::{Code, Failure, Xid, limits};

impl Xid {
    /// From a format id, a global transaction id and a branch qualifier.
    pub fn new(format: i32, global: impl Into<Bytes>, branch: impl Into<Bytes>) -> Self {
        Self { format, global: global.into(), branch: branch.into() }
    }

    pub(super) fn check(&self) -> Result<(), Failure> {
        let (bytes, limit) = (self.global.len().max(self.branch.len()), limits::XID_BYTES);
        if bytes > limit {
            let cause = format!("a part of the XID has {bytes} bytes, and the limit is {limit}");
            return Err(Failure::new(Code::Invalid, cause));
        }
        Ok(())
    }
}

/// Reads what `Display` writes.
impl FromStr for Xid {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        let read = || match text.trim().split(':').collect::<Vec<_>>()[..] {
            [format, global, branch] => {
                Some(Self::new(format.parse().ok()?, from_hex(global)?, from_hex(branch)?))
            }
            _ => None,
        };
        let xid = read().ok_or_else(|| {
            let form = "FORMAT:GLOBAL:BRANCH, with the last two in hexadecimal, such as 1:6f72:01";
            Failure::new(Code::Invalid, format!("{text:?} is not an XID: give {form}"))
        })?;
        xid.check().map(|()| xid)
    }
}

fn from_hex(text: &str) -> Option<Vec<u8>> {
    let digit = |digit: &u8| char::from(*digit).to_digit(16);
    let byte = |pair: &[u8]| Some((digit(&pair[0])? * 16 + digit(pair.get(1)?)?) as u8);
    text.as_bytes().chunks(2).map(byte).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_xid_reads_back_as_it_is_written() {
        for xid in [Xid::new(-7, vec![0, 10, 255], ""), Xid::new(1, "order", vec![1; 64])] {
            assert_eq!(xid.to_string().parse(), Ok(xid));
        }
        let long = format!("1:{}:", "00".repeat(65));
        for text in ["", "7", "1:ab", "1:abc:", "1:+1:", "1:é:", "x:ab:cd", "1:ab:cd:ef", &long] {
            assert!(text.parse::<Xid>().is_err(), "{text:?}");
        }
    }
}
