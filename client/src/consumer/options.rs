//! What a consumer asks for when it attaches.

use std::{sync::Arc, time::SystemTime};

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use super::{Consumer, Shared, assembly::Assembler, driver, inbox::Inbox};
use crate::{
    Error, Kind,
    connection::{Retry, Router},
    limits, names,
    proto::{self, Attach, start::At},
};

/// A named place in a topic.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Subscription(proto::Subscription);

impl Subscription {
    /// A subscription that keeps its place, and holds back retention, while it has no consumer.
    pub fn durable(name: impl Into<String>) -> Self {
        Self(proto::Subscription { name: name.into(), durable: true, shared: false })
    }

    /// A subscription that ends with its last consumer.
    pub fn temporary(name: impl Into<String>) -> Self {
        Self(proto::Subscription { name: name.into(), durable: false, shared: false })
    }

    /// Lets several consumers compete for its messages. Otherwise a second one is refused.
    pub fn shared(mut self) -> Self {
        self.0.shared = true;
        self
    }
}

/// Where a new subscription starts. An existing one keeps its place.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    /// At the oldest message that the topic holds.
    Earliest,
    /// At the next message to be sent.
    Latest,
    /// At this offset in every partition.
    Offset(u64),
    /// At one offset for each partition. Partitions beyond these start at their beginning.
    Offsets(Vec<u64>),
    /// At the first message accepted at or after this time.
    Time(SystemTime),
}

impl From<Start> for proto::Start {
    fn from(start: Start) -> Self {
        let at = match start {
            Start::Earliest => At::Earliest(true),
            Start::Latest => At::Latest(true),
            Start::Offset(offset) => At::Offset(offset),
            Start::Offsets(offsets) => At::Offsets(proto::Offsets { offsets }),
            Start::Time(time) => {
                let since = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
                At::TimeMs(since.as_millis().try_into().unwrap_or(u64::MAX))
            }
        };
        Self { at: Some(at) }
    }
}

/// The options of a [`Consumer`].
#[derive(Debug, Clone)]
#[must_use]
pub struct ConsumerBuilder {
    router: Arc<Router>,
    attach: Attach,
    streams: bool,
}

impl ConsumerBuilder {
    pub(crate) fn new(router: Arc<Router>, destination: String) -> Self {
        let attach =
            Attach { destination, prefetch: limits::DEFAULT_PREFETCH, ..Default::default() };
        Self { router, attach, streams: false }
    }

    /// Insists on a queue or a topic. Otherwise either will do, and a new destination is a queue
    /// unless a subscription or a start is given.
    pub fn kind(mut self, kind: Kind) -> Self {
        self.attach.set_kind(kind);
        self
    }

    /// The most messages that may be unsettled at once. 1,000 by default, and at most 65,536.
    pub fn prefetch(mut self, messages: u32) -> Self {
        self.attach.prefetch = messages.max(1);
        self
    }

    /// No delivery is made while this many bytes are unsettled. 16 MiB by default.
    pub fn prefetch_bytes(mut self, bytes: u64) -> Self {
        self.attach.prefetch_bytes = bytes.max(1);
        self
    }

    /// Receives this many messages in all, and takes no more than that from other consumers.
    pub fn limit(mut self, messages: u64) -> Self {
        self.attach.limit = Some(messages);
        self
    }

    /// Reads a topic through a named subscription, rather than a private, temporary one.
    pub fn subscription(mut self, subscription: Subscription) -> Self {
        self.attach.subscription = Some(subscription.0);
        self
    }

    /// Where in a topic a new subscription starts. [`Start::Latest`] by default.
    pub fn start(mut self, start: Start) -> Self {
        self.attach.start = Some(start.into());
        self
    }

    /// Receives only the messages that match a JMS selector. A queue keeps the others for other
    /// consumers. A subscription passes them over, and keeps the selector that it was made with.
    pub fn selector(mut self, selector: impl Into<String>) -> Self {
        self.attach.selector = selector.into();
        self
    }

    /// Gives a large message at once and [without its body](crate::Envelope::is_streamed), which
    /// [`Client::read_body`](crate::Client::read_body) then streams. By default the consumer
    /// first reads the whole body into memory.
    pub fn stream_large_bodies(mut self) -> Self {
        self.streams = true;
        self
    }

    /// Makes the consumer, and waits until the cluster has registered it.
    pub async fn attach(self) -> Result<Consumer, Error> {
        names::check_name_or_pattern(&self.attach.destination)?;
        let destination = self.attach.destination.clone();
        let assembler = (!self.streams).then(|| Assembler::new(self.router.clone()));
        let shared = Arc::new(Shared {
            inbox: Mutex::new(Inbox::new(self.attach)),
            work: Notify::new(),
            arrived: Notify::new(),
        });
        let (report, attached) = oneshot::channel();
        let driver = tokio::spawn(driver::run(shared.clone(), Retry::new(&self.router), report));
        // Made before the wait, so that cancelling the wait closes it.
        let consumer = Consumer { shared, driver, destination, assembler };
        attached.await.map_err(|_| Error::shut_down())?.map(|()| consumer)
    }
}
