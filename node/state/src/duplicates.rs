//! Callers' duplicate ids, each remembered for its destination's window.

use holdfast_client::proto::{Code, Failure, MessageId, exception::Reason};
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    Machine,
    format::{DuplicateId, DuplicateKeys, timer::Subject},
    store::Result,
};

impl Machine {
    /// Why a message with this id is not to be stored, if it is not. `transaction` is its own, or 0.
    pub(crate) fn check_duplicate(
        &self,
        destination: u64,
        id: &str,
        transaction: u64,
    ) -> Result<Option<Reason>> {
        // Two ids with one hash displace each other, which can let a duplicate in but drops nothing.
        let known = self.duplicate_ids.get(&[destination, xxh3_64(id.as_bytes())])?;
        let known = known.filter(|known| known.id == id && known.until_ms > self.cluster.now_ms);
        Ok(known.map(|known| match known.transaction {
            // To call it a duplicate would lose it if the other were rolled back.
            other @ 1.. if other != transaction => Reason::Refusal(Failure::new(
                Code::Conflict,
                format!("the duplicate id {id:?} is in transaction {other}, which is undecided: try again"),
            )),
            _ => Reason::DuplicateOf(known.original.unwrap_or_default()),
        }))
    }

    /// Remembers an id until its window is started, and returns its hash.
    pub(crate) fn remember_id(
        &mut self,
        destination: u64,
        id: String,
        original: MessageId,
        transaction: u64,
    ) -> u64 {
        let hash = xxh3_64(id.as_bytes());
        let known = DuplicateId { id, original: Some(original), until_ms: u64::MAX, transaction };
        self.duplicate_ids.put([destination, hash], known);
        hash
    }

    /// The ids' messages are stored for good.
    pub(crate) fn start_windows(&mut self, keys: DuplicateKeys) -> Result<()> {
        let known = self.catalog.contains(keys.destination);
        let window_ms =
            if known { self.catalog.rules(keys.destination).duplicate_window_ms } else { 0 };
        for &hash in &keys.hashes {
            if let Some(known) = self.duplicate_ids.get_mut(&[keys.destination, hash])? {
                (known.until_ms, known.transaction) =
                    (self.cluster.now_ms.saturating_add(window_ms), 0);
            }
        }
        self.set_timer(window_ms, Subject::Duplicates(keys));
        Ok(())
    }

    /// The ids' messages were rolled back.
    pub(crate) fn forget_ids(&mut self, keys: &DuplicateKeys) {
        keys.hashes.iter().for_each(|&hash| self.duplicate_ids.remove(&[keys.destination, hash]));
    }

    pub(crate) fn forget_expired_ids(&mut self, keys: &DuplicateKeys) -> Result<()> {
        for &hash in &keys.hashes {
            let key = [keys.destination, hash];
            if self
                .duplicate_ids
                .get(&key)?
                .is_some_and(|known| known.until_ms <= self.cluster.now_ms)
            {
                self.duplicate_ids.remove(&key);
            }
        }
        Ok(())
    }
}
