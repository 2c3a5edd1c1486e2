//! Callers' duplicate ids, each remembered for its destination's window.

use holdfast_client::proto::MessageId;
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    Machine,
    format::{DuplicateId, DuplicateKeys},
    store::Result,
};

impl Machine {
    /// The earlier message with this id, if it is still within its window.
    pub(crate) fn original_of(&self, destination: u64, id: &str) -> Result<Option<MessageId>> {
        // Two ids with one hash displace each other, which can let a duplicate in but drops nothing.
        let known = self.duplicate_ids.get(&[destination, xxh3_64(id.as_bytes())])?;
        Ok(known
            .filter(|known| known.id == id && known.until_ms > self.cluster.now_ms)
            .and_then(|known| known.original))
    }

    /// Remembers an id, and returns the hash to give to a timer.
    pub(crate) fn remember_id(
        &mut self,
        destination: u64,
        id: String,
        original: MessageId,
        window_ms: u64,
    ) -> u64 {
        let hash = xxh3_64(id.as_bytes());
        let until_ms = self.cluster.now_ms.saturating_add(window_ms);
        self.duplicate_ids
            .put([destination, hash], DuplicateId { id, original: Some(original), until_ms });
        hash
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
