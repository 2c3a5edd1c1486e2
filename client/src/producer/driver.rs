//! The task that carries a producer's batches to the cluster, over one stream after another.

use std::{sync::Arc, time::Duration};

use super::Shared;
use crate::{
    Code, Error,
    connection::{Break, Link, Retry},
    proto::{
        CloseProducer, NumberedReceipts, OpenProducer, PublishRequest, PublishResponse,
        publish_request::Request, publish_response::Response,
    },
};

/// Closing only frees a little state early, so it is not worth a long wait.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

type Stream = Link<PublishRequest, PublishResponse>;

/// What the cluster knows the producer as.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Identity {
    None,
    Registered(u64),
    /// Batches were given up under this id, and a frozen node may still hold them. It has to be
    /// closed before anything else is sent, or they could be stored after later messages.
    Abandoned(u64),
}

struct Driver {
    shared: Arc<Shared>,
    retry: Retry,
    identity: Identity,
    cluster_id: String,
}

pub(super) async fn run(shared: Arc<Shared>, retry: Retry) {
    let mut driver = Driver { shared, retry, identity: Identity::None, cluster_id: String::new() };
    driver.retry.renew();
    while driver.await_work().await {
        if let Err(error) = driver.attempt().await {
            if let Identity::Registered(id) = driver.identity {
                driver.identity = Identity::Abandoned(id);
            }
            driver.shared.set_blocked(false);
            driver.shared.ledger.lock().fail(&error);
            driver.retry.renew();
        }
        driver.shared.room.notify_waiters();
    }
}

impl Driver {
    /// Returns false once the producer is closed and holds nothing.
    async fn await_work(&mut self) -> bool {
        loop {
            {
                let ledger = self.shared.ledger.lock();
                if !ledger.is_empty() {
                    return true;
                } else if ledger.closing {
                    return false;
                }
            }
            self.shared.work.notified().await;
            self.retry.renew();
        }
    }

    /// Uses one stream for as long as it lasts. An error is the end of all that is held.
    async fn attempt(&mut self) -> Result<(), Error> {
        let mut stream = Link::open(&mut self.retry, |mut node, requests| async move {
            node.publish(requests).await
        })
        .await?;
        let earlier = std::mem::replace(&mut self.cluster_id, stream.cluster_id.clone());
        if self.identity != Identity::None && earlier != self.cluster_id {
            self.identity = Identity::None;
            let replaced = Error::OutcomeUnknown("the cluster was replaced by another".into());
            self.shared.ledger.lock().abandon_sent(&replaced);
            return Ok(());
        }
        let ended = match self.identity {
            Identity::None => self.publish(&mut stream, 0).await,
            Identity::Registered(id) => self.publish(&mut stream, id).await,
            Identity::Abandoned(producer_id) => {
                send(&stream, Request::Open(OpenProducer { producer_id }));
                close(&mut stream).await.map(|()| self.identity = Identity::None)
            }
        };
        match ended.or_else(|reason| self.retry.broke(reason)) {
            Err(failure) if failure.code() == Code::ProducerForgotten => {
                self.identity = Identity::None;
                self.shared.ledger.lock().forgotten(&failure.into());
                Ok(())
            }
            other => Ok(other?),
        }
    }

    async fn publish(&mut self, stream: &mut Stream, producer_id: u64) -> Result<(), Break> {
        send(stream, Request::Open(OpenProducer { producer_id }));
        for batch in self.shared.ledger.lock().resend() {
            send(stream, Request::Batch(batch));
        }
        // New batches wait for this, so that without a quorum they are known not to be stored.
        let Some(Response::Opened(opened)) = stream.answer().await?.response else {
            return Err(out_of_turn());
        };
        self.identity = Identity::Registered(opened.producer_id);
        let mut expecting = true;
        while self.send_due(stream) {
            if !expecting && self.shared.ledger.lock().has_sent() {
                expecting = true;
                stream.renew(&mut self.retry, true);
            }
            tokio::select! {
                answer = stream.answer() => {
                    if !expecting {
                        // Time spent idle does not count against whatever is sent next.
                        self.retry.renew();
                    }
                    match answer?.response {
                        Some(Response::Receipts(receipts)) => expecting = self.record(receipts)?,
                        Some(Response::Blocked(_)) => self.shared.set_blocked(true),
                        Some(Response::Opened(_)) | None => continue,
                    }
                    stream.renew(&mut self.retry, expecting);
                }
                () = self.shared.work.notified() => {}
            }
        }
        let _ = tokio::time::timeout(CLOSE_TIMEOUT, close(stream)).await;
        Ok(())
    }

    /// Returns false once the producer is closed and holds nothing.
    fn send_due(&self, stream: &Stream) -> bool {
        let mut ledger = self.shared.ledger.lock();
        while let Some(batch) = ledger.take_due() {
            send(stream, Request::Batch(batch));
        }
        !(ledger.closing && ledger.is_empty())
    }

    /// Returns whether more receipts are to come.
    fn record(
        &self,
        NumberedReceipts { sequence, receipts }: NumberedReceipts,
    ) -> Result<bool, Break> {
        let mut receipts = receipts.ok_or_else(out_of_turn)?;
        if let Some(failure) = receipts.refusal.take_if(|it| it.code() == Code::ProducerForgotten) {
            return Err(Break::Refused(failure));
        }
        self.shared.set_blocked(false);
        let mut ledger = self.shared.ledger.lock();
        if !ledger.answer(sequence, receipts) {
            return Err(out_of_turn());
        }
        self.shared.room.notify_waiters();
        Ok(ledger.has_sent())
    }
}

fn send(stream: &Stream, request: Request) {
    stream.send(PublishRequest { request: Some(request) });
}

async fn close(stream: &mut Stream) -> Result<(), Break> {
    send(stream, Request::Close(CloseProducer {}));
    stream.finish();
    while stream.next().await?.is_some() {}
    Ok(())
}

fn out_of_turn() -> Break {
    Break::Unanswered("the node answered out of turn".into())
}
