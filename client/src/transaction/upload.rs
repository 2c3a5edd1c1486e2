//! Cuts a stream into chunks, and adds them to a transaction.

use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::io::{AsyncRead, AsyncReadExt};

use super::calls;
use crate::{
    Code, Error, Message, MessageId, Target,
    connection::Router,
    limits,
    proto::{AddRequest, Batch, LargeBody},
    units::format_size,
};

const CHUNK_BYTES: usize = 1 << 20;
const CHUNKS_IN_FLIGHT: usize = 4;

/// As much of a stream as it takes to tell how it must travel.
pub(crate) enum Opening {
    Whole(Message),
    Large(Large),
}

pub(crate) struct Large {
    /// With an empty body.
    head: Message,
    /// The chunks that have been read.
    chunks: Vec<Bytes>,
}

impl Opening {
    pub async fn read(
        mut head: Message,
        body: &mut (impl AsyncRead + Unpin),
    ) -> Result<Self, Error> {
        head.replace_body(Bytes::new());
        head.check()?;
        let (mut chunks, mut bytes) = (Vec::new(), head.0.inline_size());
        loop {
            let chunk = read_chunk(body).await?;
            let last = is_last(&chunk);
            bytes += chunk.len();
            chunks.push(chunk);
            if bytes > limits::MESSAGE_BYTES {
                return Ok(Self::Large(Large { head, chunks }));
            } else if last {
                head.replace_body(chunks.concat().into());
                return Ok(Self::Whole(head));
            }
        }
    }
}

impl Large {
    /// Adds the whole body, and gives the message that names its chunks.
    pub(super) async fn add(
        self,
        router: Arc<Router>,
        transaction: u64,
        target: Target<'_>,
        rest: impl AsyncRead + Unpin,
    ) -> Result<Message, Error> {
        let (Self { mut head, chunks }, empty) = (self, target.batch(Vec::new()));
        let mut bytes = 0;
        let adds = all_chunks(chunks, rest).map(|chunk| {
            let chunk = chunk?;
            bytes += chunk.len() as u64;
            if bytes > limits::LARGE_BYTES {
                let limit = format_size(limits::LARGE_BYTES);
                let cause = format!("the body is too large: the limit is {limit}");
                return Err(Error::refused(Code::Invalid, cause));
            }
            let batch = Batch { messages: vec![Message::new(chunk).into()], ..empty.clone() };
            let request =
                AddRequest { transaction, batch: Some(batch), chunk: true, acks: Vec::new() };
            Ok(add_chunk(router.clone(), request))
        });
        let chunks = adds.try_buffered(CHUNKS_IN_FLIGHT).try_collect().await?;
        head.handling_mut().large = Some(LargeBody { bytes, chunks });
        Ok(head)
    }
}

async fn add_chunk(router: Arc<Router>, request: AddRequest) -> Result<MessageId, Error> {
    Ok(calls::add(router, request).await?[0].id)
}

/// Those that have been read, and then the rest. Nothing is read after the end, which a terminal
/// reports only once.
fn all_chunks(
    read: Vec<Bytes>,
    rest: impl AsyncRead + Unpin,
) -> impl futures::Stream<Item = Result<Bytes, Error>> {
    let rest = (!read.last().is_some_and(is_last)).then_some(rest);
    let rest = stream::try_unfold(rest, |rest| async move {
        let Some(mut rest) = rest else { return Ok(None) };
        let chunk = read_chunk(&mut rest).await?;
        let rest = (!is_last(&chunk)).then_some(rest);
        Ok((!chunk.is_empty()).then_some((chunk, rest)))
    });
    stream::iter(read).map(Ok).chain(rest)
}

fn is_last(chunk: &Bytes) -> bool {
    chunk.len() < CHUNK_BYTES
}

async fn read_chunk(body: &mut (impl AsyncRead + Unpin)) -> Result<Bytes, Error> {
    let mut chunk = Vec::with_capacity(CHUNK_BYTES);
    match body.take(CHUNK_BYTES as u64).read_to_end(&mut chunk).await {
        Ok(_) => Ok(chunk.into()),
        Err(cause) => Err(Error::refused(Code::Invalid, format!("cannot read the body: {cause}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The sizes of the chunks, or `None` if it travels in one piece.
    async fn cut(head: Message, bytes: usize) -> Option<Vec<usize>> {
        let mut body = tokio::io::repeat(7).take(bytes as u64);
        match Opening::read(head, &mut body).await.unwrap() {
            Opening::Whole(message) => {
                assert_eq!(message.body().unwrap().len(), bytes);
                None
            }
            Opening::Large(large) => {
                all_chunks(large.chunks, body).map_ok(|chunk| chunk.len()).try_collect().await.ok()
            }
        }
    }

    #[tokio::test]
    async fn only_what_does_not_fit_in_one_piece_is_cut_into_chunks() {
        let (plain, most) = (|| Message::new("replaced"), limits::MESSAGE_BYTES);
        assert_eq!(cut(plain(), 0).await, None);
        assert_eq!(cut(plain(), most).await, None);
        assert_eq!(cut(plain().with_key("k"), most).await.unwrap(), [CHUNK_BYTES; 8]);
        assert_eq!(cut(plain(), most + 1).await.unwrap()[7..], [CHUNK_BYTES, 1]);
        assert_eq!(cut(plain(), 10 * CHUNK_BYTES + 5).await.unwrap()[9..], [CHUNK_BYTES, 5]);
    }
}
