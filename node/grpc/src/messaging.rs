//! Sending and receiving.

use futures::{FutureExt, StreamExt, TryFutureExt, future::BoxFuture, stream};
use holdfast_broker::{Broker, Numbering, Settler};
use holdfast_client::{
    limits,
    proto::{
        Batch, Code, ConsumeRequest, ConsumeResponse, Failure, NumberedBatch, NumberedReceipts,
        ProducerOpened, PublishRequest, PublishResponse, Receipts, consume_request,
        messaging_server::Messaging, publish_request, publish_response,
    },
};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::task::AbortOnDropHandle;
use tonic::{Request, Status, Streaming};

use crate::{Api, Replies, Reply, replies, reply};

/// The wait for a response to a producer, or for the end of its stream.
type Answer = BoxFuture<'static, Result<Option<publish_response::Response>, Failure>>;

#[tonic::async_trait]
impl Messaging for Api {
    type PublishStream = Replies<PublishResponse>;
    type ConsumeStream = Replies<ConsumeResponse>;

    async fn send(&self, request: Request<Batch>) -> Reply<Receipts> {
        let (broker, batch) = self.call(request);
        reply(broker.send(batch, None).await.await)
    }

    async fn publish(
        &self,
        request: Request<Streaming<PublishRequest>>,
    ) -> Reply<Self::PublishStream> {
        let (answers, in_order) = mpsc::channel::<Answer>(limits::UNANSWERED_BATCHES as usize);
        let (broker, requests) = self.call(request);
        let reader = AbortOnDropHandle::new(tokio::spawn(async move {
            let failure = tokio::select! {
                read = read_batches(&broker, requests, &answers) => read.err(),
                stopping = broker.closed() => Some(stopping),
            };
            if let Some(failure) = failure {
                _ = answers.send(async { Err(failure) }.boxed()).await;
            }
        }));
        replies(stream::try_unfold(
            (ReceiverStream::new(in_order), reader),
            async |(mut in_order, reader)| {
                let Some(answer) = in_order.next().await else { return Ok(None) };
                Ok(answer.await?.map(|response| {
                    (PublishResponse { response: Some(response) }, (in_order, reader))
                }))
            },
        ))
    }

    async fn consume(
        &self,
        request: Request<Streaming<ConsumeRequest>>,
    ) -> Reply<Self::ConsumeStream> {
        let (broker, mut requests) = self.call(request);
        // Attaching inside the response lets a client wait for the headers before it sends anything.
        let attached = async move {
            let Some(consume_request::Request::Attach(attach)) =
                next(&mut requests).await?.and_then(|it| it.request)
            else {
                return Err(invalid("the first request on a Consume stream must be `attach`"));
            };
            let consumer = broker.attach(attach).await?;
            let reader =
                AbortOnDropHandle::new(tokio::spawn(read_settles(consumer.settler(), requests)));
            Ok(stream::try_unfold(
                (consumer, reader),
                async |(mut consumer, reader)| match consumer.next().await? {
                    Some(response) => {
                        Ok(Some((ConsumeResponse { response: Some(response) }, (consumer, reader))))
                    }
                    None => reader.await.unwrap_or(Ok(())).map(|()| None),
                },
            ))
        };
        replies(attached.try_flatten_stream())
    }
}

async fn read_batches(
    broker: &Broker,
    mut requests: Streaming<PublishRequest>,
    answers: &mpsc::Sender<Answer>,
) -> Result<(), Failure> {
    use publish_request::Request;
    use publish_response::Response;

    let Some(Request::Open(open)) = next(&mut requests).await?.and_then(|first| first.request)
    else {
        return Err(invalid("the first request on a Publish stream must be `open`"));
    };
    let producer = broker.open_producer(open.producer_id).await?;
    let mut answer =
        async move { Ok(Some(Response::Opened(ProducerOpened { producer_id: producer }))) }.boxed();
    while answers.send(answer).await.is_ok()
        && let Some(request) = next(&mut requests).await?
    {
        answer = match request.request {
            Some(Request::Batch(NumberedBatch { sequence, answered, batch })) => broker
                .send(batch.unwrap_or_default(), Some(Numbering { producer, sequence, answered }))
                .await
                .map_ok(move |receipts| {
                    Some(Response::Receipts(NumberedReceipts {
                        sequence,
                        receipts: Some(receipts),
                    }))
                })
                .boxed(),
            Some(Request::Close(_)) => return broker.close_producer(producer).await,
            _ => {
                return Err(invalid(
                    "after `open`, a Publish stream takes only `batch` and `close`",
                ));
            }
        };
    }
    Ok(())
}

async fn read_settles(
    settler: Settler,
    mut requests: Streaming<ConsumeRequest>,
) -> Result<(), Failure> {
    let ended = loop {
        match next(&mut requests).await {
            Ok(Some(ConsumeRequest {
                request: Some(consume_request::Request::Settle(settle)),
            })) => settler.settle(settle).await,
            Ok(Some(_)) => {
                break Err(invalid("after `attach`, a Consume stream takes only `settle`"));
            }
            other => break other.map(drop),
        }
    };
    settler.detach();
    ended
}

async fn next<T>(requests: &mut Streaming<T>) -> Result<Option<T>, Failure> {
    requests.message().await.map_err(|status: Status| match status.code() {
        tonic::Code::OutOfRange => {
            invalid(&format!("the request is too large: {}", status.message()))
        }
        _ => Failure::new(
            Code::Unavailable,
            format!("the request could not be read: {}", status.message()),
        ),
    })
}

fn invalid(cause: &str) -> Failure {
    Failure::new(Code::Invalid, cause)
}
