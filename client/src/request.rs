//! Request and reply, over temporary queues.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::oneshot, task::JoinHandle};

use crate::{
    Client, Code, Consumer, Envelope, Error, Kind, Message, Producer, Receipt, Target,
    connection::{Effect, call, unique_id},
    names,
    producer::Outcome,
    proto::messaging_client::MessagingClient,
    units::format_duration,
};

/// How long a requester that has lost its queue waits before each attempt to have it again.
const REATTACH_PAUSE: Duration = Duration::from_millis(250);

/// The requests that have had no reply, by correlation id.
type Waiting = Mutex<HashMap<String, oneshot::Sender<Envelope>>>;

impl Client {
    /// Makes a queue with a new name, which [`Consumer::destination`] gives. The cluster deletes
    /// it once it has been without a consumer for `temporary-grace`.
    pub async fn temporary_queue(&self) -> Result<Consumer, Error> {
        let name = format!("{}{}", names::TEMPORARY_PREFIX, unique_name());
        self.consumer(name).kind(Kind::Queue).attach().await
    }

    /// Makes a requester for a queue or topic, with a temporary queue for the replies.
    pub async fn requester(&self, destination: impl Into<Target<'_>>) -> Result<Requester, Error> {
        let Target { name, kind } = destination.into();
        let producer = self.producer(name).kind(kind).open().await?;
        let consumer = self.temporary_queue().await?;
        let (reply_to, waiting) = (consumer.destination().into(), Arc::<Waiting>::default());
        let (stop, stopped) = oneshot::channel();
        let listener = tokio::spawn(listen(self.clone(), consumer, waiting.clone(), stopped));
        Ok(Requester { producer, reply_to, waiting, stop, listener })
    }

    /// Sends a reply to where the request asks for it, and waits until it is confirmed. The refusal
    /// [`Code::NotFound`] usually means that the requester has gone.
    ///
    /// A reply without a duplicate id gets one, which makes it safe to retry. To reply in a
    /// transaction, send [`Message::in_reply_to`] to [`Message::reply_to`].
    pub async fn reply(
        &self,
        request: &Envelope,
        reply: impl Into<Message>,
    ) -> Result<Receipt, Error> {
        let destination = request.message().reply_to().ok_or_else(|| {
            let (id, header) = (request.id(), Message::REPLY_TO);
            Error::refused(
                Code::Invalid,
                format!("message {id} has no {header} header to reply to"),
            )
        })?;
        let mut reply = reply.into().in_reply_to(request);
        if reply.duplicate_id().is_none() {
            reply = reply.with_duplicate_id(unique_name());
        }
        names::check_destination(destination)?;
        reply.check()?;
        let batch = Target::from(destination).batch(vec![reply.0]);
        let receipts = call(&self.router, Effect::Change, batch, |channel, request| async move {
            MessagingClient::new(channel).send(request).await
        });
        Ok(Outcome::all(receipts.await?, 1)?[0])
    }
}

/// Sends requests to one destination, and gives each its reply. Tasks may share it, and any number
/// of requests may be under way. Dropping it closes it in the background.
#[derive(Debug)]
pub struct Requester {
    producer: Producer,
    reply_to: String,
    waiting: Arc<Waiting>,
    /// Stops the listener when it is dropped.
    stop: oneshot::Sender<()>,
    listener: JoinHandle<()>,
}

impl Requester {
    /// The name of its temporary queue.
    pub fn reply_to(&self) -> &str {
        &self.reply_to
    }

    /// Sends the message with a reply-to and a correlation id of the requester's own, and gives
    /// the first reply. With none in time the outcome is unknown, since the request may yet be
    /// served: a [time to live](Message::with_ttl) limits that. A late reply is dropped.
    pub async fn request(
        &self,
        message: impl Into<Message>,
        timeout: Duration,
    ) -> Result<Envelope, Error> {
        let place = Place { waiting: &self.waiting, id: unique_name() };
        let (answer, reply) = oneshot::channel();
        self.waiting.lock().insert(place.id.clone(), answer);
        let message = message.into().with_reply_to(&self.reply_to).with_correlation_id(&place.id);
        let exchange = async {
            match self.producer.send(message).await?.await {
                // A reply would settle the doubt.
                Ok(_) | Err(Error::OutcomeUnknown(_)) => {
                    reply.await.map_err(|_| Error::shut_down())
                }
                Err(error) => Err(error),
            }
        };
        tokio::time::timeout(timeout, exchange).await.unwrap_or_else(|_| {
            Err(Error::OutcomeUnknown(format!("no reply came within {}", format_duration(timeout))))
        })
    }

    /// Leaves the temporary queue, for the cluster to delete. Requests that are still unconfirmed
    /// finish in the background.
    pub async fn close(self) {
        drop(self.stop);
        let _ = self.listener.await;
        if self.producer.is_idle() {
            // Each request has reported its own failure.
            let _ = self.producer.close().await;
        }
    }
}

/// Takes a request off the list however it ends.
struct Place<'a> {
    waiting: &'a Waiting,
    id: String,
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.waiting.lock().remove(&self.id);
    }
}

async fn listen(
    client: Client,
    mut consumer: Consumer,
    waiting: Arc<Waiting>,
    stopped: oneshot::Receiver<()>,
) {
    tokio::select! {
        _ = stopped => {}
        () = hand_out(&client, &mut consumer, &waiting) => {}
    }
    let _ = consumer.close().await;
}

/// Never ends. After an outage that ended the consumer, it attaches another to the same name.
async fn hand_out(client: &Client, consumer: &mut Consumer, waiting: &Waiting) {
    loop {
        match consumer.receive().await {
            Ok(Some(reply)) => {
                let request =
                    reply.message().correlation_id().and_then(|id| waiting.lock().remove(id));
                if let Some(request) = request {
                    let _ = request.send(Envelope::clone(&reply));
                }
                reply.ack();
            }
            Err(Error::Missed { .. }) => {}
            Ok(None) | Err(_) => {
                tokio::time::sleep(REATTACH_PAUSE).await;
                let again = client.consumer(consumer.destination()).kind(Kind::Queue);
                match again.attach().await {
                    Ok(attached) => *consumer = attached,
                    Err(error) => tracing::debug!(%error, "cannot attach to the queue for replies"),
                }
            }
        }
    }
}

fn unique_name() -> String {
    format!("{:016x}{:016x}", unique_id(), unique_id())
}
