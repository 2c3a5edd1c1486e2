//! A message in the application's hands, and the ways to settle it.

use std::{fmt, ops::Deref, sync::Arc};

use super::{Settlement, Shared, inbox::Arrival, settlements::Verdict};
use crate::Envelope;

/// A received message. It is this consumer's until it is settled, which any task may do, or until
/// the consumer closes. Dropping it settles nothing.
#[must_use = "a delivery counts against the prefetch until it is acked or nacked"]
pub struct Delivery {
    pub(super) arrival: Arrival,
    pub(super) shared: Arc<Shared>,
}

impl Delivery {
    /// Says that the message is done with. It never comes back once the [`Settlement`] resolves.
    pub fn ack(self) -> Settlement {
        self.settle(Verdict::Ack)
    }

    /// Returns the message, to be delivered again to this consumer or another.
    pub fn nack(self) -> Settlement {
        self.settle(Verdict::Nack)
    }

    /// Gives the message up, and moves it to its destination's dead-letter queue.
    pub fn reject(self) -> Settlement {
        self.settle(Verdict::Reject)
    }

    pub(super) fn settle(self, verdict: Verdict) -> Settlement {
        self.shared.change(|inbox| inbox.settle(&self.arrival, verdict))
    }
}

impl Deref for Delivery {
    type Target = Envelope;

    fn deref(&self) -> &Envelope {
        &self.arrival.envelope
    }
}

impl fmt::Debug for Delivery {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Delivery").field(&self.arrival.envelope).finish()
    }
}
