//! Receiving. One task per consumer fills an inbox from the cluster, and carries the
//! application's acks back.

mod assembly;
mod claim;
mod cursor;
mod delivery;
mod driver;
mod inbox;
mod options;
mod settlements;

use std::{fmt, sync::Arc, task::Poll};

pub(crate) use claim::Claim;
pub use delivery::Delivery;
pub use options::{ConsumerBuilder, Start, Subscription};
use parking_lot::Mutex;
pub use settlements::Settlement;
use tokio::{sync::Notify, task::JoinHandle};

use self::{assembly::Assembler, inbox::Inbox};
use crate::Error;

/// Receives messages from a queue or from a subscription to a topic.
///
/// It follows the cluster through a failover with nothing redelivered. After a longer outage the
/// cluster takes its unsettled messages back: they come again, marked as redelivered, and acks of
/// the earlier deliveries fail. Dropping the consumer closes it in the background.
pub struct Consumer {
    shared: Arc<Shared>,
    driver: JoinHandle<()>,
    destination: String,
    /// Absent if the application streams large bodies itself.
    assembler: Option<Assembler>,
}

struct Shared {
    inbox: Mutex<Inbox>,
    /// Wakes the driver.
    work: Notify,
    /// Wakes a receive.
    arrived: Notify,
}

impl Shared {
    /// Changes the inbox, and wakes the driver if that gave it something to send.
    fn change<T>(&self, change: impl FnOnce(&mut Inbox) -> T) -> T {
        let mut inbox = self.inbox.lock();
        let was_due = inbox.settlements.is_due();
        let result = change(&mut inbox);
        let wake = !was_due && inbox.settlements.is_due();
        drop(inbox);
        if wake {
            self.work.notify_one();
        }
        result
    }
}

impl Consumer {
    /// The name or pattern that it receives from.
    pub fn destination(&self) -> &str {
        &self.destination
    }

    /// Waits for the next message, or gives `None` once the [limit](ConsumerBuilder::limit) is
    /// reached. Safe to cancel.
    ///
    /// The consumer carries on after [`Error::Missed`]. Any other error is its end.
    pub async fn receive(&mut self) -> Result<Option<Delivery>, Error> {
        loop {
            if let Poll::Ready(next) = self.poll() {
                return next;
            }
            self.shared.arrived.notified().await;
        }
    }

    /// Like [`Consumer::receive`], but also gives `None` if no message has arrived yet. A large
    /// body goes on arriving between calls.
    pub fn try_receive(&mut self) -> Result<Option<Delivery>, Error> {
        match self.poll() {
            Poll::Ready(next) => next,
            Poll::Pending => Ok(None),
        }
    }

    fn poll(&mut self) -> Poll<Result<Option<Delivery>, Error>> {
        if let Some(assembler) = self.assembler.as_mut().filter(|it| !it.is_idle()) {
            return assembler.poll().map_ok(Some);
        }
        let delivery = |arrival| Delivery { arrival, shared: self.shared.clone() };
        match (self.shared.change(Inbox::take), &mut self.assembler) {
            (Poll::Ready(Ok(Some(large))), Some(assembler)) if large.envelope.is_streamed() => {
                assembler.start(delivery(large));
                Poll::Pending
            }
            (next, _) => next.map_ok(|next| next.map(delivery)),
        }
    }

    /// Waits for the outcome of every ack and nack so far, and gives the first failure since the
    /// last flush. It always takes a round trip, which brings every delivery made before it.
    pub async fn flush(&self) -> Result<(), Error> {
        if let Some(barrier) = self.shared.change(Inbox::barrier) {
            // A failure that matters is also recorded below, where an earlier one may precede it.
            let _ = barrier.await;
        }
        self.take_failure()
    }

    /// Flushes and detaches. Messages that were never received return as if they had not been
    /// delivered; those received but not settled return marked as redelivered.
    pub async fn close(mut self) -> Result<(), Error> {
        self.stop();
        (&mut self.driver).await.map_err(|_| Error::shut_down())?;
        self.take_failure()
    }

    fn take_failure(&self) -> Result<(), Error> {
        self.shared.inbox.lock().settlements.first_failure.take().map_or(Ok(()), Err)
    }

    fn stop(&mut self) {
        if let Some(assembler) = &mut self.assembler {
            assembler.release();
        }
        self.shared.change(Inbox::close);
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        self.stop();
    }
}

impl fmt::Debug for Consumer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Consumer").finish_non_exhaustive()
    }
}
