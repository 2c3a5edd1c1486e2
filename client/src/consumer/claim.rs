//! A delivery whose ack awaits a transaction's outcome.

use super::{Delivery, Settlement, settlements::Verdict};
use crate::{Error, limits};

/// Keeps nothing of the message but its place.
#[derive(Debug)]
pub(crate) struct Claim {
    delivery: Delivery,
    bytes: u64,
}

impl Delivery {
    pub(crate) fn claim(mut self) -> Claim {
        let bytes = self.message().0.size() as u64;
        self.arrival.envelope.hollow();
        Claim { delivery: self, bytes }
    }
}

impl Claim {
    pub fn consumer_id(&self) -> u64 {
        self.delivery.arrival.consumer_id
    }

    pub fn tag(&self) -> u64 {
        self.delivery.arrival.tag
    }

    /// The part of its consumer's prefetch that it takes up, by count or by bytes. Refused if the
    /// consumer no longer holds it.
    pub fn share_of_prefetch(&self) -> Result<f64, Error> {
        let inbox = self.delivery.shared.inbox.lock();
        inbox.check_held(&self.delivery.arrival)?;
        let prefetch_bytes = match inbox.options.prefetch_bytes {
            0 => limits::DEFAULT_PREFETCH_BYTES,
            bytes => bytes,
        };
        let by_count = 1.0 / f64::from(inbox.options.prefetch);
        Ok(by_count.max(self.bytes as f64 / prefetch_bytes as f64))
    }

    /// Whether its consumer has any use for the outcome, once the cluster has the ack.
    pub fn awaits_outcome(&self) -> bool {
        self.delivery.shared.inbox.lock().has_cursor()
    }

    pub fn committed(self) {
        self.delivery.shared.inbox.lock().committed(&self.delivery.arrival);
    }

    /// The cluster ignores this if the transaction had taken the ack.
    pub fn nack(self) -> Option<Settlement> {
        self.give_back(Verdict::Nack)
    }

    /// A message that the cluster has already taken back is no failure for the consumer to report.
    pub(super) fn give_back(self, verdict: Verdict) -> Option<Settlement> {
        let Delivery { arrival, shared } = self.delivery;
        shared.change(|inbox| {
            inbox.check_held(&arrival).ok().map(|()| inbox.settle(&arrival, verdict))
        })
    }
}
