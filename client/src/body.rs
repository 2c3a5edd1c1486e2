//! Reading a body a chunk at a time, from one node after another.

use std::{
    fmt,
    future::poll_fn,
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use futures::{StreamExt, stream, stream::BoxStream};
use tokio::{
    io::{AsyncRead, ReadBuf},
    time::timeout,
};

use crate::{
    Code, Envelope, Error, MessageId,
    connection::{Effect, Pages, Router},
    limits,
    proto::{Chunk, ReadBodyRequest, messaging_client::MessagingClient},
};

/// A message's body, fetched as it is read. It ends without an error only when it is whole.
///
/// It is also an [`AsyncRead`], so it can be copied to a file or given to `send_stream`.
pub struct Body {
    size: u64,
    chunks: BoxStream<'static, Result<Bytes, Error>>,
    /// What a read with a small buffer left of the latest chunk.
    rest: Bytes,
    failure: Option<Error>,
}

impl Body {
    pub(crate) fn new(router: &Arc<Router>, envelope: &Envelope) -> Self {
        let size = envelope.body_size();
        if !envelope.is_streamed() {
            let rest = envelope.message().body().cloned().unwrap_or_default();
            return Self { rest, ..Self::of(size, stream::empty().boxed()) };
        }
        let download = Download {
            router: router.clone(),
            id: envelope.id(),
            chunks: 0,
            left: size,
            pages: None,
        };
        let chunks = stream::try_unfold(download, |mut download| async move {
            Ok(download.next().await?.map(|chunk| (chunk, download)))
        });
        Self::of(size, chunks.fuse().boxed())
    }

    fn of(size: u64, chunks: BoxStream<'static, Result<Bytes, Error>>) -> Self {
        Self { size, chunks, rest: Bytes::new(), failure: None }
    }

    /// The size of the whole body.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The next piece, or `None` after the last. Safe to cancel. The refusal [`Code::NotFound`]
    /// means that the cluster no longer has the message.
    pub async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        poll_fn(|context| self.poll_rest(context)).await?;
        Ok(Some(std::mem::take(&mut self.rest)).filter(|piece| !piece.is_empty()))
    }

    /// All that has not been read yet, in memory.
    pub async fn into_bytes(mut self) -> Result<Bytes, Error> {
        let mut whole = Vec::new();
        while let Some(piece) = self.next().await? {
            if piece.len() as u64 == self.size {
                return Ok(piece);
            } else if whole.is_empty() {
                whole.reserve_exact(self.size.min(limits::LARGE_BYTES) as usize);
            }
            whole.extend_from_slice(&piece);
        }
        Ok(whole.into())
    }

    /// Leaves `rest` empty only at the end.
    fn poll_rest(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Error>> {
        while self.rest.is_empty() && self.failure.is_none() {
            match ready!(self.chunks.poll_next_unpin(context)) {
                Some(Ok(chunk)) => self.rest = chunk,
                Some(Err(error)) => self.failure = Some(error),
                None => break,
            }
        }
        Poll::Ready(self.failure.clone().map_or(Ok(()), Err))
    }
}

impl AsyncRead for Body {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(self.poll_rest(context)).map_err(io::Error::other)?;
        let bytes = self.rest.len().min(buffer.remaining());
        buffer.put_slice(&self.rest.split_to(bytes));
        Poll::Ready(Ok(()))
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Body").field("size", &self.size).finish_non_exhaustive()
    }
}

/// With a router, reads a large body into its envelope. False if the message has gone.
pub(crate) async fn complete(
    router: Option<&Arc<Router>>,
    envelope: &mut Envelope,
) -> Result<bool, Error> {
    if let Some(router) = router.filter(|_| envelope.is_streamed()) {
        match Body::new(router, envelope).into_bytes().await {
            Ok(body) => envelope.fill(body),
            Err(error) if error.code() == Some(Code::NotFound) => return Ok(false),
            Err(error) => return Err(error),
        }
    }
    Ok(true)
}

struct Download {
    router: Arc<Router>,
    id: MessageId,
    /// How many have come.
    chunks: u32,
    /// The bytes still to come.
    left: u64,
    pages: Option<Pages<Chunk>>,
}

impl Download {
    async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        if self.left == 0 {
            return Ok(None);
        }
        let chunk = match self.carry_on().await? {
            Some(chunk) => chunk,
            None => self.start().await?.ok_or_else(|| self.wrong_length("shorter"))?,
        };
        let left = self.left.checked_sub(chunk.data.len() as u64);
        self.left = left.ok_or_else(|| self.wrong_length("longer"))?;
        self.chunks += 1;
        Ok(Some(chunk.data))
    }

    /// `None` if there is no stream, or it ended, broke or stalled.
    async fn carry_on(&mut self) -> Result<Option<Chunk>, Error> {
        let Some(pages) = &mut self.pages else { return Ok(None) };
        match timeout(self.router.timeout, pages.next()).await {
            Ok(Err(Error::Unreachable(_))) | Err(_) => Ok(None),
            Ok(next) => next,
        }
    }

    /// Tries the nodes until one gives a chunk, so every start makes progress.
    async fn start(&mut self) -> Result<Option<Chunk>, Error> {
        self.pages = None;
        let question = ReadBodyRequest { id: Some(self.id), skip: self.chunks };
        let pages =
            Pages::open(&self.router, Effect::Read, question, |channel, request| async move {
                let mut node =
                    MessagingClient::new(channel).max_decoding_message_size(limits::FRAME_BYTES);
                node.read_body(request).await
            });
        self.pages.insert(pages.await?).next().await
    }

    fn wrong_length(&self, how: &str) -> Error {
        let cause = format!("the body of message {} is {how} than the message says", self.id);
        Error::refused(Code::DataLost, cause)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;

    use super::*;

    #[tokio::test]
    async fn chunks_read_as_one_body_whatever_the_buffer() {
        let chunks = ["abc", "", "de"].map(|chunk| Ok(Bytes::from(chunk)));
        let mut body = Body::of(5, stream::iter(chunks).boxed());
        assert_eq!(body.read_u8().await.unwrap(), b'a');
        assert_eq!(body.into_bytes().await.unwrap(), "bcde");
    }

    #[tokio::test]
    async fn a_body_that_broke_off_never_looks_complete() {
        let down = Error::Unreachable("down".into());
        let mut body = Body::of(5, stream::iter([Ok("abc".into()), Err(down.clone())]).boxed());
        assert!(body.read_to_end(&mut Vec::new()).await.is_err());
        assert_eq!(body.next().await, Err(down));
    }
}
