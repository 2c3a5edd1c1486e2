//! The API's fixed limits. Clients check them to refuse early; nodes check them regardless.

use crate::{
    proto::{Code, Failure, Message},
    units::format_size,
};

/// The largest message, by [`Message::size`].
pub const MESSAGE_BYTES: usize = 8 << 20;
/// The most headers in one message.
pub const HEADERS: usize = 1024;
/// The longest duplicate id, in bytes.
pub const DUPLICATE_ID_BYTES: usize = 256;
/// The most messages in one batch.
pub const BATCH_MESSAGES: usize = 4096;
/// The largest encoded gRPC request or response.
pub const FRAME_BYTES: usize = MESSAGE_BYTES + (2 << 20);
/// The most batches that a producer may have sent without having seen their receipts.
pub const UNANSWERED_BATCHES: u64 = 1024;
/// The prefetch of a consumer that names none.
pub const DEFAULT_PREFETCH: u32 = 1000;
/// The highest prefetch.
pub const PREFETCH: u32 = 65_536;
/// The prefetch in bytes of a consumer that names none.
pub const DEFAULT_PREFETCH_BYTES: u64 = 16 << 20;
/// The longest name of a destination or subscription, or pattern, in bytes.
pub const NAME_BYTES: usize = 255;
/// The longest journal prefix, in bytes.
pub const PREFIX_BYTES: usize = 64;
/// The most partitions in a topic.
pub const PARTITIONS: u64 = 1024;
/// The most destinations in a cluster.
pub const DESTINATIONS: usize = 100_000;
/// The most deleted destinations whose history and traces are kept, unless for ever.
pub const DELETED_DESTINATIONS: usize = 10_000;
/// The most policies in a cluster.
pub const POLICIES: usize = 1000;
/// The most subscriptions to one topic, and the most consumers of one queue or subscription.
pub const SUBSCRIBERS: usize = 10_000;

/// The most message ids in one filter.
pub const FILTER_IDS: usize = 10_000;
/// The most replays running at once.
pub const REPLAYS: usize = 16;
/// The most headers that a trace records of one message.
pub const TRACE_HEADERS: usize = 16;
/// A trace leaves out a header whose value is longer than this.
pub const TRACE_HEADER_BYTES: usize = 256;

/// Refuses a message that is past a limit.
pub fn check_message(message: &Message) -> Result<(), Failure> {
    let size = message.size();
    let cause = if size > MESSAGE_BYTES {
        format!(
            "the message is too large: {size} bytes, and the limit is {}",
            format_size(MESSAGE_BYTES as u64)
        )
    } else if message.headers.len() > HEADERS {
        format!("the message has {} headers, and the limit is {HEADERS}", message.headers.len())
    } else if message.duplicate_id.len() > DUPLICATE_ID_BYTES {
        format!(
            "the duplicate id has {} bytes, and the limit is {DUPLICATE_ID_BYTES}",
            message.duplicate_id.len()
        )
    } else {
        return Ok(());
    };
    Err(Failure::new(Code::Invalid, cause))
}
