//! A call whose answer is a stream of pages.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream, stream::BoxStream};
use tonic::{Request, Response, Status, Streaming, transport::Channel};

use super::{Break, Effect, Router, call};
use crate::Error;

pub(crate) struct Pages<A>(BoxStream<'static, Result<A, Status>>);

impl<A: Send + 'static> Pages<A> {
    /// Retries until the first page has come. After that the stream is tied to its node.
    pub async fn open<Q: Clone, F: Future<Output = Result<Response<Streaming<A>>, Status>>>(
        router: &Arc<Router>,
        effect: Effect,
        question: Q,
        start: impl Fn(Channel, Request<Q>) -> F,
    ) -> Result<Self, Error> {
        let (first, rest) = call(router, effect, question, |channel, request| {
            let started = start(channel, request);
            async move {
                let mut pages = started.await?.into_inner();
                Ok(Response::new((pages.message().await?, pages)))
            }
        })
        .await?;
        Ok(Self(stream::iter(first.map(Ok)).chain(rest).boxed()))
    }

    pub fn map<B>(self, convert: fn(A) -> B) -> Pages<B>
    where
        B: 'static,
    {
        Pages(self.0.map_ok(convert).boxed())
    }

    /// The next page, or `None` after the last. The loss of the node is [`Error::Unreachable`].
    pub async fn next(&mut self) -> Result<Option<A>, Error> {
        self.0.next().await.transpose().map_err(|status| match status.into() {
            Break::Refused(failure) => Error::Refused(failure),
            Break::Unavailable(cause) | Break::Unanswered(cause) => Error::Unreachable(cause),
        })
    }
}

impl<A> std::fmt::Debug for Pages<A> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Pages").finish_non_exhaustive()
    }
}
