//! Messages as an application builds and reads them.

use std::time::{Duration, SystemTime};

use bytes::Bytes;

pub use crate::proto::header::Value as HeaderValue;
use crate::proto::{self, Header, Kind, MessageId};

/// A body, with an optional key and headers. Text and bytes convert into one.
///
/// ```
/// # use holdfast_client::Message;
/// let message = Message::new("two apples").with_key("customer-7").with_header("total", 250);
/// assert_eq!(message.header("total"), Some(&250.into()));
/// ```
#[derive(Debug, Clone, PartialEq)]
pub struct Message(pub(crate) proto::Message);

impl Message {
    /// A message with this body.
    pub fn new(body: impl Into<Bytes>) -> Self {
        Self(proto::Message { body: Some(body.into()), ..Default::default() })
    }

    /// A message with no body at all, which says that its key has been deleted.
    pub fn tombstone(key: impl Into<Bytes>) -> Self {
        Self(proto::Message::default()).with_key(key)
    }

    /// Sets the key, which picks the partition of a topic.
    pub fn with_key(mut self, key: impl Into<Bytes>) -> Self {
        self.0.key = Some(key.into());
        self
    }

    /// Adds a header.
    pub fn with_header(mut self, name: impl Into<String>, value: impl Into<HeaderValue>) -> Self {
        self.0.headers.push(Header { name: name.into(), value: Some(value.into()) });
        self
    }

    /// Sets an id under which the destination stores only one message within its duplicate
    /// window. This makes it safe to send again after an unknown outcome, or from a new process.
    pub fn with_duplicate_id(mut self, id: impl Into<String>) -> Self {
        self.0.duplicate_id = id.into();
        self
    }

    /// Marks the message as non-persistent. It is still replicated and synced.
    pub fn non_persistent(mut self) -> Self {
        self.0.non_persistent = true;
        self
    }

    /// The body, or `None` for a tombstone.
    pub fn body(&self) -> Option<&Bytes> {
        self.0.body.as_ref()
    }

    /// The key, if it has one.
    pub fn key(&self) -> Option<&Bytes> {
        self.0.key.as_ref()
    }

    /// The value of the last header of that name, unless it is absent or null.
    pub fn header(&self, name: &str) -> Option<&HeaderValue> {
        self.0.headers.iter().rfind(|header| header.name == name)?.value.as_ref()
    }

    /// Every header, in order. A null has no value.
    pub fn headers(&self) -> impl Iterator<Item = (&str, Option<&HeaderValue>)> {
        self.0.headers.iter().map(|header| (header.name.as_str(), header.value.as_ref()))
    }

    /// The duplicate id, if it has one.
    pub fn duplicate_id(&self) -> Option<&str> {
        Some(self.0.duplicate_id.as_str()).filter(|id| !id.is_empty())
    }

    /// Whether it is persistent, as messages are by default.
    pub fn is_persistent(&self) -> bool {
        !self.0.non_persistent
    }
}

macro_rules! conversions {
    ($($source:ty => $target:ty: $convert:expr;)*) => {$(
        impl From<$source> for $target {
            fn from(value: $source) -> Self {
                $convert(value)
            }
        }
    )*};
}

conversions! {
    Bytes => Message: Message::new;
    Vec<u8> => Message: Message::new;
    String => Message: Message::new;
    &[u8] => Message: |bytes| Message::new(Bytes::copy_from_slice(bytes));
    &str => Message: |text| Message::new(String::from(text));
    proto::Message => Message: Message;
    Message => proto::Message: |message: Message| message.0;
    String => HeaderValue: HeaderValue::Text;
    &str => HeaderValue: |text| HeaderValue::Text(String::from(text));
    i64 => HeaderValue: HeaderValue::Integer;
    f64 => HeaderValue: HeaderValue::Real;
    bool => HeaderValue: HeaderValue::Boolean;
    Bytes => HeaderValue: HeaderValue::Binary;
}

/// A stored message, with what the broker knows about it.
#[derive(Debug, Clone, PartialEq)]
pub struct Envelope {
    message: Message,
    id: MessageId,
    timestamp_ms: u64,
    kind: Kind,
    partition: u32,
    offset: u64,
    delivery_count: u32,
    acceptance_number: u64,
}

impl Envelope {
    /// Wraps one from the API, which does not repeat its destination's kind.
    pub fn new(envelope: proto::Envelope, kind: Kind) -> Self {
        Self {
            message: Message(envelope.message.unwrap_or_default()),
            id: envelope.id.unwrap_or_default(),
            timestamp_ms: envelope.timestamp_ms,
            kind,
            partition: envelope.partition,
            offset: envelope.offset,
            delivery_count: envelope.delivery_count,
            acceptance_number: envelope.acceptance_number,
        }
    }

    /// The message as it was sent.
    pub fn message(&self) -> &Message {
        &self.message
    }

    /// The message's body, which is empty for a tombstone.
    pub fn body(&self) -> &[u8] {
        self.message.body().map_or(&[], |body| body)
    }

    /// Its id, unique in the cluster. A journal's copy has the id of the original.
    pub fn id(&self) -> MessageId {
        self.id
    }

    /// When the cluster accepted it.
    pub fn timestamp(&self) -> SystemTime {
        system_time(self.timestamp_ms)
    }

    /// Whether it is from a queue or a topic.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// Its partition, which is 0 in a queue.
    pub fn partition(&self) -> u32 {
        self.partition
    }

    /// Its place in the partition or queue.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// 1 in the first delivery.
    pub fn delivery_count(&self) -> u32 {
        self.delivery_count
    }

    /// Whether a consumer may have seen it before.
    pub fn is_redelivered(&self) -> bool {
        self.delivery_count > 1
    }

    /// In a journal: the message was its source's nth, counting from 1.
    pub fn acceptance_number(&self) -> Option<u64> {
        Some(self.acceptance_number).filter(|&number| number > 0)
    }

    pub(crate) fn mark_redelivered(&mut self) {
        self.delivery_count = self.delivery_count.max(2);
    }
}

pub(crate) fn system_time(millis: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH
        .checked_add(Duration::from_millis(millis))
        .unwrap_or(SystemTime::UNIX_EPOCH)
}
