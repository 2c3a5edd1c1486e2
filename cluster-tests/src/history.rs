//! What the clients of a cluster saw, as one sequence of events. A request is recorded before it is
//! made and its answer after it arrives, so an event that stands before a request preceded it.

use std::fmt;

/// A message as the workload knows it, whatever the cluster makes of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Label {
    /// Who sent it.
    pub producer: u32,
    /// Rises with each message of that producer.
    pub sequence: u64,
}

impl fmt::Display for Label {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "message {}/{}", self.producer, self.sequence)
    }
}

/// A message's id: its log index and position.
pub type Id = (u64, u32);

/// A queue or durable subscription that must get every message, through one consumer or several.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Reader {
    /// For reports, and the subscription's name on a topic.
    pub name: &'static str,
    /// The destination that producers send to.
    pub source: &'static str,
    /// Where it finds the source's messages.
    pub view: View,
    /// Whether one consumer does all the reading, so that first deliveries come in order.
    pub ordered: bool,
}

/// A place that a destination's messages reach.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum View {
    /// The destination itself.
    Source,
    /// Its journal.
    Journal,
    /// Its dead-letter queue, which must get just the messages that were condemned.
    DeadLetters,
}

/// A transaction or XA branch, as the workload numbers them.
pub type Transaction = u32;

/// What a transaction has been given to do.
#[derive(Debug, Clone, Copy)]
pub enum Work {
    /// To send a message that has been offered.
    Send(Label),
    /// To ack a delivery.
    Ack(Delivery),
}

/// What a producer was told.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    /// It is stored under this id.
    Confirmed(Id),
    /// Nothing happened.
    Refused,
    /// It may or may not be stored.
    Unknown,
}

/// A message as a consumer got it.
#[derive(Debug, Clone, Copy)]
pub struct Delivery {
    /// Who got it.
    pub reader: &'static Reader,
    /// From its body.
    pub label: Label,
    /// The cluster's id for it.
    pub id: Id,
    /// 1 unless it is marked as redelivered.
    pub count: u32,
    /// Its partition and offset, on a topic.
    pub place: Option<(u32, u64)>,
    /// In a journal, its number among all that the source accepted.
    pub acceptance_number: u64,
    /// When it arrived, in milliseconds since 1970.
    pub seen_ms: u64,
}

/// One thing that a client did or saw.
#[derive(Debug, Clone)]
pub enum Event {
    /// A message is about to be sent to this destination.
    Offered(Label, &'static str),
    /// Its send has ended. A message with a duplicate id can be answered more than once.
    Answered(Label, Outcome),
    /// The message just offered is not to be delivered before this time.
    Scheduled(Label, u64),
    /// This is about to be added to a transaction.
    Enlisted(Transaction, Work),
    /// The cluster confirmed that this branch is prepared.
    Prepared(Transaction),
    /// Its commit is about to be asked for. Without this, a transaction must come to nothing.
    Committing(Transaction),
    /// The cluster confirmed that it committed, or else that it did not.
    Decided(Transaction, bool),
    /// A consumer is about to nack or reject a message that no consumer will ever ack.
    Condemned(Label),
    /// A consumer got a message.
    Delivered(Delivery),
    /// The cluster confirmed the ack of this delivery.
    Acked(Delivery),
    /// A consumer got a body that no producer made.
    Garbled(&'static Reader, Id),
    /// Journaling of this destination is about to be switched.
    Switching(&'static str),
    /// The cluster confirmed that journaling of this destination is now on or off.
    Switched(&'static str, bool),
    /// `cluster verify` found these differences.
    Compared(Vec<String>),
    /// A call failed although the cluster had time to recover.
    Failed(String),
}
