//! Sends and acks that take effect together or not at all.

mod buffer;
mod calls;
mod upload;
mod xa;
mod xid;

use std::{fmt, mem, sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use tokio::{io::AsyncRead, runtime::Handle, task::JoinHandle};

pub use self::xa::{Branch, Resolution, Xa};
use self::{
    buffer::{Buffer, Step},
    upload::Large,
};
pub(crate) use self::{upload::Opening, xa::Undecided};
use crate::{
    Code, Delivery, Error, Message, Receipt, Target,
    connection::Router,
    consumer::Claim,
    message::millis,
    names,
    proto::{
        BeginRequest,
        decide_request::{Decision, Subject},
    },
};

/// How many destinations are added to at once.
const CONCURRENT_ADDS: usize = 16;

/// Sends and acks, on any destinations, that take effect at [`Transaction::commit`] or never. It
/// carries on through a failover.
///
/// Sends are buffered, so a refusal may come from a later call. Any call that fails or is
/// cancelled rolls the whole transaction back, as does dropping it. Its deliveries then return,
/// as after a nack.
///
/// ```no_run
/// # async fn example(client: holdfast_client::Client, order: holdfast_client::Delivery)
/// # -> Result<(), holdfast_client::Error> {
/// let mut transaction = client.transaction();
/// transaction.send("invoices", order.body()).await?;
/// transaction.ack(order).await?;
/// transaction.commit().await?;
/// # Ok(()) }
/// ```
#[must_use = "a transaction is rolled back unless it is committed"]
pub struct Transaction {
    router: Arc<Router>,
    begin: BeginRequest,
    /// From when the cluster knows it until it needs no rollback.
    id: Option<u64>,
    buffer: Buffer,
    claims: Vec<Claim>,
    /// Of the sends that have been added, each with its number.
    receipts: Vec<(usize, Receipt)>,
    /// Set for the length of each call, so one that finds it set follows a cancelled one.
    busy: bool,
    failure: Option<Error>,
    /// Where it was last used, for a rollback when it is dropped elsewhere.
    runtime: Option<Handle>,
}

impl Transaction {
    pub(crate) fn new(router: Arc<Router>) -> Self {
        Self {
            router,
            begin: BeginRequest::default(),
            id: None,
            buffer: Buffer::default(),
            claims: Vec::new(),
            receipts: Vec::new(),
            busy: false,
            failure: None,
            runtime: None,
        }
    }

    /// Has the cluster roll it back after this long without a call, in place of the setting
    /// `transaction-timeout`. Give it before the first send or ack.
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.begin.timeout_ms = millis(timeout).max(1);
        self
    }

    /// What the cluster lists it as, once something has been [flushed](Transaction::flush).
    pub fn id(&self) -> Option<u64> {
        self.id
    }

    /// Adds a send. Those to one destination keep their order.
    pub async fn send(
        &mut self,
        destination: impl Into<Target<'_>>,
        message: impl Into<Message>,
    ) -> Result<(), Error> {
        self.enter().await?;
        let outcome = self.buffer_send(destination.into(), message.into()).await;
        self.leave(outcome).await
    }

    /// Adds a send with this body in place of the message's own, as
    /// [`Producer::send_stream`](crate::Producer::send_stream) does.
    pub async fn send_stream(
        &mut self,
        destination: impl Into<Target<'_>>,
        message: impl Into<Message>,
        mut body: impl AsyncRead + Unpin,
    ) -> Result<(), Error> {
        let target = destination.into();
        self.enter().await?;
        let outcome = match Opening::read(message.into(), &mut body).await {
            Ok(Opening::Whole(message)) => self.buffer_send(target, message).await,
            Ok(Opening::Large(large)) => self.add_large(target, large, body).await,
            Err(error) => Err(error),
        };
        self.leave(outcome).await
    }

    /// Adds the ack of a delivery, whose consumer must stay open until the next flush or the
    /// commit. A transaction may ack more than the consumer's prefetch.
    pub async fn ack(&mut self, delivery: Delivery) -> Result<(), Error> {
        let claim = delivery.claim();
        let (consumer_id, tag, share) =
            (claim.consumer_id(), claim.tag(), claim.share_of_prefetch());
        self.claims.push(claim);
        self.enter().await?;
        let outcome = match share.map(|share| self.buffer.ack(consumer_id, tag, share)) {
            Ok(due) => self.add(due).await,
            Err(error) => Err(error),
        };
        self.leave(outcome).await
    }

    /// Hands what is buffered to the cluster, where it still awaits the commit. That frees the
    /// prefetch of the acks, and brings out any refusal.
    pub async fn flush(&mut self) -> Result<(), Error> {
        self.enter().await?;
        let due = self.buffer.take_all();
        let outcome = self.add(due).await;
        self.leave(outcome).await
    }

    /// Makes it all take effect, and gives a receipt for each send, in their order. After any
    /// error but [`Error::OutcomeUnknown`] none of it has, and after that one all or none.
    pub async fn commit(mut self) -> Result<Vec<Receipt>, Error> {
        self.conclude(Decision::Commit).await?;
        self.claims.drain(..).for_each(Claim::committed);
        self.receipts.sort_unstable_by_key(|&(number, _)| number);
        Ok(self.receipts.drain(..).map(|(_, receipt)| receipt).collect())
    }

    /// Drops the sends and returns the deliveries. Even if this fails, nothing takes effect: the
    /// cluster then rolls back when the transaction times out.
    pub async fn rollback(mut self) -> Result<(), Error> {
        self.runtime = Some(Handle::current());
        match self.abandon() {
            Some(rollback) => rollback.await.unwrap_or_else(|_| Err(Error::shut_down())),
            None => Ok(()),
        }
    }

    pub(crate) async fn upload(
        &mut self,
        target: Target<'_>,
        large: Large,
        rest: impl AsyncRead + Unpin,
    ) -> Result<(), Error> {
        self.enter().await?;
        let outcome = self.add_large(target, large, rest).await;
        self.leave(outcome).await
    }

    /// Flushes, and asks for the decision that takes the transaction out of this client's hands.
    async fn conclude(&mut self, decision: Decision) -> Result<(), Error> {
        self.flush().await?;
        if let Some(id) = self.id {
            calls::decide(&self.router, Subject::Transaction(id), decision, false).await?;
            self.id = None;
        }
        Ok(())
    }

    async fn enter(&mut self) -> Result<(), Error> {
        self.runtime.get_or_insert_with(Handle::current);
        let cancelled = mem::replace(&mut self.busy, true);
        let error = match self.failure.clone() {
            Some(failure) => failure,
            None if cancelled => {
                let cause = "the transaction was rolled back, because a call on it was cancelled";
                Error::refused(Code::RolledBack, cause)
            }
            None => return Ok(()),
        };
        self.leave(Err(error)).await
    }

    async fn leave(&mut self, outcome: Result<(), Error>) -> Result<(), Error> {
        self.busy = false;
        let error = match outcome {
            Ok(()) => return Ok(()),
            // Whatever became of the call, no commit follows it.
            Err(Error::OutcomeUnknown(cause)) => Error::Unreachable(cause),
            Err(error) => error,
        };
        self.failure = Some(error.clone());
        // A cluster that has been silent for the whole timeout is not waited for a second time.
        if let Some(rollback) = self.abandon().filter(|_| error.code().is_some()) {
            let _ = rollback.await;
        }
        Err(error)
    }

    async fn begun(&mut self) -> Result<u64, Error> {
        match self.id {
            Some(id) => Ok(id),
            None => Ok(*self.id.insert(calls::begin(&self.router, self.begin.clone()).await?)),
        }
    }

    async fn buffer_send(&mut self, target: Target<'_>, message: Message) -> Result<(), Error> {
        names::check_destination(target.name)?;
        message.check()?;
        let due = self.buffer.send(target, message.0);
        self.add(due).await
    }

    async fn add_large(
        &mut self,
        target: Target<'_>,
        large: Large,
        rest: impl AsyncRead + Unpin,
    ) -> Result<(), Error> {
        names::check_destination(target.name)?;
        let id = self.begun().await?;
        let head = large.add(self.router.clone(), id, target, rest).await?;
        let due = self.buffer.send(target, head.0);
        self.add(due).await?;
        // Chunks count toward one message's size until a message names them.
        let rest = self.buffer.take_all();
        self.add(rest).await
    }

    async fn add(&mut self, steps: Vec<Step>) -> Result<(), Error> {
        if steps.is_empty() {
            return Ok(());
        }
        let (id, router) = (self.begun().await?, self.router.clone());
        let adds = stream::iter(steps).map(move |Step { mut request, numbers }| {
            request.transaction = id;
            let add = calls::add(router.clone(), request);
            async move { add.await.map(|receipts| numbers.into_iter().zip(receipts)) }
        });
        let mut answers = adds.buffer_unordered(CONCURRENT_ADDS);
        while let Some(receipts) = answers.try_next().await? {
            self.receipts.extend(receipts);
        }
        Ok(())
    }

    /// Starts the rollback, if there is anything to roll back.
    fn abandon(&mut self) -> Option<JoinHandle<Result<(), Error>>> {
        (self.buffer, self.receipts) = Default::default();
        let (id, claims) = (self.id.take(), mem::take(&mut self.claims));
        let runtime = self.runtime.as_ref().filter(|_| id.is_some() || !claims.is_empty())?;
        Some(runtime.spawn(roll_back(self.router.clone(), id, claims)))
    }
}

async fn roll_back(router: Arc<Router>, id: Option<u64>, claims: Vec<Claim>) -> Result<(), Error> {
    let outcome = match id {
        Some(id) => {
            calls::decide(&router, Subject::Transaction(id), Decision::Abandon, false).await
        }
        None => Ok(()),
    };
    // Only now, or those that the transaction never took would come back before those that it did.
    let nacks: Vec<_> = claims.into_iter().filter_map(Claim::nack).collect();
    match outcome {
        Err(error) if !matches!(error.code(), Some(Code::NotFound | Code::RolledBack)) => {
            return Err(error);
        }
        _ => {}
    }
    for nack in nacks {
        // If it fails, its consumer has lost the message, which returns all the same.
        let _ = nack.await;
    }
    Ok(())
}

impl Drop for Transaction {
    fn drop(&mut self) {
        self.abandon();
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Transaction").field("id", &self.id).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use futures::FutureExt;

    use super::*;
    use crate::Client;

    fn client_of(silent: &TcpListener) -> Client {
        Client::builder([silent.local_addr().unwrap().to_string()]).connect_lazily().unwrap()
    }

    #[tokio::test]
    async fn nothing_commits_after_a_cancelled_or_failed_call() {
        let silent = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut cancelled = client_of(&silent).transaction();
        cancelled.send("orders", "first").await.unwrap();
        assert!(cancelled.flush().now_or_never().is_none());
        assert_eq!(cancelled.commit().await.unwrap_err().code(), Some(Code::RolledBack));

        let mut failed = client_of(&silent).transaction();
        failed.send("orders", "first").await.unwrap();
        let refusal = failed.send("orders", Message::new("").with_priority(10)).await.unwrap_err();
        assert_eq!(failed.commit().await, Err(refusal));
    }

    #[tokio::test]
    async fn an_empty_transaction_needs_no_cluster_and_any_may_run_in_a_task() {
        let silent = TcpListener::bind("127.0.0.1:0").unwrap();
        let client = client_of(&silent);
        assert_eq!(client.transaction().commit().await, Ok(Vec::new()));
        let task = tokio::spawn(async move {
            let mut transaction = client.transaction();
            transaction.send_stream("orders", "", b"small".as_slice()).await?;
            transaction.rollback().await
        });
        assert_eq!(task.await.unwrap(), Ok(()));
    }
}
