//! One two-way stream to one node, watched so that it never hangs.

use futures::{StreamExt, TryFutureExt, future::BoxFuture, stream::BoxStream};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Request, Response, Status, Streaming, transport::Channel};

use super::{Break, Need, Retry};
use crate::{Error, limits, proto::messaging_client::MessagingClient};

/// Carries questions `Q` and answers `A`. Its user bounds the questions that are outstanding.
pub(crate) struct Link<Q, A> {
    /// Ids of producers and consumers mean nothing in another cluster, such as a recovered one.
    pub cluster_id: String,
    questions: Option<mpsc::UnboundedSender<Q>>,
    answers: BoxStream<'static, Result<A, Status>>,
    watchdog: BoxFuture<'static, Break>,
}

impl<Q, A: Send + 'static> Link<Q, A> {
    /// Finds a node and starts the call on it. An answer is expected from the start.
    pub async fn open<F>(
        retry: &mut Retry,
        start: impl FnOnce(MessagingClient<Channel>, Request<UnboundedReceiverStream<Q>>) -> F,
    ) -> Result<Self, Error>
    where
        F: Future<Output = Result<Response<Streaming<A>>, Status>> + Send + 'static,
    {
        let route = retry.route(Need::Service).await?;
        let channel = route.channel.clone();
        let node = MessagingClient::new(channel).max_decoding_message_size(limits::FRAME_BYTES);
        let (questions, queued) = mpsc::unbounded_channel();
        let call = start(node, retry.request(UnboundedReceiverStream::new(queued)));
        Ok(Self {
            cluster_id: route.cluster_id.clone(),
            questions: Some(questions),
            answers: call.map_ok(Response::into_inner).try_flatten_stream().boxed(),
            watchdog: Box::pin(retry.watchdog(true)),
        })
    }

    /// If the stream is broken, [`Link::next`] says so.
    pub fn send(&self, question: Q) {
        if let Some(questions) = &self.questions {
            let _ = questions.send(question);
        }
    }

    /// Ends this side of the stream.
    pub fn finish(&mut self) {
        self.questions = None;
    }

    /// Starts the clocks afresh, after progress or for new work.
    pub fn renew(&mut self, retry: &mut Retry, expecting: bool) {
        retry.renew();
        self.watchdog = Box::pin(retry.watchdog(expecting));
    }

    /// The next answer, or `None` once the node has ended the stream cleanly. Safe to cancel.
    pub async fn next(&mut self) -> Result<Option<A>, Break> {
        tokio::select! {
            biased;
            answer = self.answers.next() => Ok(answer.transpose()?),
            reason = &mut self.watchdog => Err(reason),
        }
    }

    /// The next answer on a stream that should not end.
    pub async fn answer(&mut self) -> Result<A, Break> {
        self.next().await?.ok_or_else(|| Break::Unanswered("the node ended the stream".into()))
    }
}
