//! A message as an application reads it.

use std::time::SystemTime;

use bytes::Bytes;

use super::{Message, system_time};
use crate::proto::{self, Kind, MessageId, Origin};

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
    origin: Option<Box<Origin>>,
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
            origin: envelope.origin,
        }
    }

    /// The message as it was sent.
    pub fn message(&self) -> &Message {
        &self.message
    }

    /// The message's body, which is empty for a tombstone and for a
    /// [streamed](Envelope::is_streamed) one.
    pub fn body(&self) -> &[u8] {
        self.message.body().map_or(&[], |body| body)
    }

    /// The size of the body, whether or not it is streamed.
    pub fn body_size(&self) -> u64 {
        self.message.0.large().map_or(self.body().len() as u64, |large| large.bytes)
    }

    /// Whether the body is a large one that only [`Client::read_body`](crate::Client::read_body)
    /// gives. The client leaves a body out only where `stream_large_bodies` asked for that.
    pub fn is_streamed(&self) -> bool {
        self.message.0.large().is_some()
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

    /// Its partition. A queue has one for each priority in use, and 0 for the default.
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

    /// Where it came from and why, unless it was sent to the destination that it is in. Under a
    /// wildcard subscription, this names its topic.
    pub fn origin(&self) -> Option<&Origin> {
        self.origin.as_deref()
    }

    /// When it expires, if it does.
    pub fn expiry(&self) -> Option<SystemTime> {
        self.message.0.handling.as_ref()?.expiry_ms(self.timestamp_ms).map(system_time)
    }

    /// When it is or was to enter its destination, if that is later than it was sent.
    pub fn due(&self) -> Option<SystemTime> {
        let due_ms = self.message.0.handling.as_ref()?.due_ms(self.timestamp_ms);
        (due_ms > self.timestamp_ms).then(|| system_time(due_ms))
    }

    /// Puts a large body in the place of its chunks' ids.
    pub(crate) fn fill(&mut self, body: Bytes) {
        self.message.replace_body(body);
    }

    /// Keeps only what says which message it was.
    pub(crate) fn hollow(&mut self) {
        (self.message, self.origin) = (Message(proto::Message::default()), None);
    }

    pub(crate) fn mark_redelivered(&mut self) {
        self.delivery_count = self.delivery_count.max(2);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn stored(message: impl Into<proto::Message>) -> Envelope {
        let message = Some(message.into());
        Envelope::new(
            proto::Envelope { timestamp_ms: 1000, message, ..Default::default() },
            Kind::Queue,
        )
    }

    #[test]
    fn the_earlier_expiry_and_the_later_due_time_count() {
        let (second, later) = (Duration::from_secs(1), system_time(5000));
        let message = Message::new("").with_ttl(second).expiring_at(later);
        let envelope = stored(message.with_delay(second).deliver_at(later));
        assert_eq!((envelope.expiry(), envelope.due()), (Some(system_time(2000)), Some(later)));
        let plain = stored(Message::new("").with_priority(9));
        assert_eq!((plain.expiry(), plain.due()), (None, None));
    }

    #[test]
    fn a_large_message_can_be_sent_on_only_with_its_body() {
        let mut head = Message::new("");
        head.handling_mut().large =
            Some(proto::LargeBody { bytes: 5, chunks: vec![MessageId::default()] });
        let mut envelope = stored(head);
        assert_eq!((envelope.is_streamed(), envelope.body_size()), (true, 5));
        assert!(envelope.message().check().unwrap_err().message.contains("send_stream"));
        envelope.fill("whole".into());
        assert_eq!(envelope.message(), &Message::new("whole"));
    }
}
