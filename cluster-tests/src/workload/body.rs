//! Bodies that follow from their labels, so that a consumer can tell if a single bit is wrong.

use holdfast_client::limits::MESSAGE_BYTES;

use crate::history::Label;

/// The 65,536 bodies from this sequence number on are too large to travel in one piece.
pub(super) const LARGE: u64 = 1 << 31;

pub(super) fn make(label: Label) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(u64::from(label.producer) << 32 ^ label.sequence);
    let longest = if random.u32(..500) == 0 { 200_000 } else { 1500 };
    let least = if label.sequence >> 16 == LARGE >> 16 { MESSAGE_BYTES } else { 0 };
    let mut filler = vec![0; least + random.usize(..longest)];
    random.fill(&mut filler);
    [&label.producer.to_le_bytes()[..], &label.sequence.to_le_bytes(), &filler].concat()
}

/// The label of a body that is intact.
pub(super) fn read(body: &[u8]) -> Option<Label> {
    let (producer, rest) = body.split_first_chunk()?;
    let sequence = u64::from_le_bytes(*rest.first_chunk()?);
    let label = Label { producer: u32::from_le_bytes(*producer), sequence };
    (make(label) == body).then_some(label)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_changed_bit_is_noticed_wherever_it_is() {
        let label = Label { producer: 3, sequence: 7 };
        assert_eq!(read(&make(label)), Some(label));
        for at in 0..make(label).len() {
            let mut body = make(label);
            body[at] ^= 1;
            assert_eq!(read(&body), None, "byte {at}");
        }
    }
}
