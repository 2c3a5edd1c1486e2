//! Sending. The application adds messages to a ledger, and one task per producer carries the
//! ledger's batches to the cluster.

mod confirmation;
mod driver;
mod ledger;
mod stream;

use std::{fmt, sync::Arc};

pub(crate) use confirmation::Outcome;
pub use confirmation::{Confirmation, Receipt};
use parking_lot::Mutex;
use prost::Message as _;
use tokio::{
    sync::{Notify, watch},
    task::JoinHandle,
};

use self::ledger::{Ledger, Window};
use crate::{
    Error, Kind, Message,
    connection::{Need, Retry, Router},
    names,
};

/// The options of a [`Producer`].
#[derive(Debug, Clone)]
#[must_use]
pub struct ProducerBuilder {
    router: Arc<Router>,
    destination: String,
    kind: Kind,
    window: Window,
}

impl ProducerBuilder {
    pub(crate) fn new(router: Arc<Router>, destination: String) -> Self {
        let window = Window { messages: 10_000, bytes: 16 << 20 };
        Self { router, destination, kind: Kind::Unspecified, window }
    }

    /// Insists on a queue or a topic. Otherwise either will do, and a new destination is a queue.
    pub fn kind(mut self, kind: Kind) -> Self {
        self.kind = kind;
        self
    }

    /// The most messages that may be unconfirmed at once. 10,000 by default.
    pub fn in_flight(mut self, messages: usize) -> Self {
        self.window.messages = messages.max(1);
        self
    }

    /// Sends wait while this many bytes are unconfirmed. 16 MiB by default.
    pub fn in_flight_bytes(mut self, bytes: usize) -> Self {
        self.window.bytes = bytes.max(1);
        self
    }

    /// Makes the producer, once a node can serve it.
    pub async fn open(self) -> Result<Producer, Error> {
        names::check_destination(&self.destination)?;
        let mut retry = Retry::new(&self.router);
        retry.route(Need::Service).await?;
        let shared = Arc::new(Shared {
            ledger: Mutex::new(Ledger::new(self.destination.clone(), self.kind, self.window)),
            work: Notify::new(),
            room: Notify::new(),
            blocked: watch::Sender::new(false),
        });
        Ok(Producer {
            driver: tokio::spawn(driver::run(shared.clone(), retry)),
            shared,
            options: self,
        })
    }
}

/// Sends messages to one destination, in order, and each at most once however often it has to
/// resend them. Tasks may share it.
///
/// A message that fails does not stop those after it. One whose outcome is unknown is stored
/// before them or never. Dropping the producer lets what it holds finish in the background.
pub struct Producer {
    shared: Arc<Shared>,
    driver: JoinHandle<()>,
    options: ProducerBuilder,
}

struct Shared {
    ledger: Mutex<Ledger>,
    /// Wakes the driver.
    work: Notify,
    /// Wakes sends that wait for room.
    room: Notify,
    blocked: watch::Sender<bool>,
}

impl Shared {
    fn set_blocked(&self, blocked: bool) {
        self.blocked.send_if_modified(|was| std::mem::replace(was, blocked) != blocked);
    }
}

impl Producer {
    /// Queues a message, waiting only for room among those in flight. It is on disk on a majority
    /// of nodes when the [`Confirmation`] resolves.
    ///
    /// Fails only for a message that is past a fixed limit. If cancelled, it has queued nothing.
    pub async fn send(&self, message: impl Into<Message>) -> Result<Confirmation, Error> {
        let message = message.into();
        message.check()?;
        let message = message.0;
        let bytes = message.encoded_len();
        loop {
            let room = {
                let mut ledger = self.shared.ledger.lock();
                if ledger.has_room() {
                    let was_due = ledger.is_due();
                    let confirmation = ledger.add(message, bytes);
                    let wake = !was_due && ledger.is_due();
                    drop(ledger);
                    if wake {
                        self.shared.work.notify_one();
                    }
                    return Ok(confirmation);
                }
                self.shared.room.notified()
            };
            room.await;
        }
    }

    /// Whether its oldest unconfirmed message waits for room in a destination that has `when-full
    /// block`. The client's timeout does not run meanwhile.
    pub fn is_blocked(&self) -> bool {
        *self.shared.blocked.borrow()
    }

    /// Waits until the producer [is blocked](Producer::is_blocked).
    pub async fn blocked(&self) {
        let _ = self.shared.blocked.subscribe().wait_for(|&blocked| blocked).await;
    }

    /// Waits for the outcome of every message queued so far, and gives the first failure since
    /// the last flush. With this, an application need not keep its confirmations.
    pub async fn flush(&self) -> Result<(), Error> {
        let newest = self.shared.ledger.lock().newest();
        if let Some(newest) = newest
            && newest.await.is_err()
        {
            return Err(Error::shut_down());
        }
        self.shared.ledger.lock().first_failure.take().map_or(Ok(()), Err)
    }

    /// Flushes, and lets the cluster forget this producer.
    pub async fn close(mut self) -> Result<(), Error> {
        let flushed = self.flush().await;
        self.stop();
        // Every outcome is known by now, so a cancelled driver loses nothing.
        let _ = (&mut self.driver).await;
        flushed
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.shared.ledger.lock().is_empty()
    }

    fn stop(&self) {
        self.shared.ledger.lock().closing = true;
        self.shared.work.notify_one();
    }
}

impl Drop for Producer {
    fn drop(&mut self) {
        self.stop();
    }
}

impl fmt::Debug for Producer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Producer").finish_non_exhaustive()
    }
}
