//! The task that keeps a consumer attached, over one stream after another.

use std::{collections::VecDeque, sync::Arc};

use tokio::sync::oneshot;

use super::Shared;
use crate::{
    Error,
    connection::{Break, Link, Retry},
    proto::{
        ConsumeRequest, ConsumeResponse, consume_request::Request, consume_response::Response,
    },
};

/// The most broken streams that are kept open while the consumer looks for another.
const KEPT_STREAMS: usize = 8;

type Stream = Link<ConsumeRequest, ConsumeResponse>;

struct Driver {
    shared: Arc<Shared>,
    retry: Retry,
    cluster_id: String,
    /// Dropping a stream detaches its consumer, so these are kept until another has taken over.
    previous: VecDeque<Stream>,
    /// Takes the outcome of the first attach.
    report: Option<oneshot::Sender<Result<(), Error>>>,
}

/// Why the consumer left a stream that was in order.
enum Left {
    Closed,
    ToAttachAgain,
}

pub(super) async fn run(
    shared: Arc<Shared>,
    retry: Retry,
    report: oneshot::Sender<Result<(), Error>>,
) {
    let mut driver = Driver {
        shared,
        retry,
        cluster_id: String::new(),
        previous: VecDeque::new(),
        report: Some(report),
    };
    if let Err(error) = driver.stay_attached().await {
        driver.report(Err(error.clone()));
        driver.shared.inbox.lock().end(error);
        driver.shared.arrived.notify_one();
    }
}

impl Driver {
    async fn stay_attached(&mut self) -> Result<(), Error> {
        loop {
            let mut stream = Link::open(&mut self.retry, |mut node, requests| async move {
                node.consume(requests).await
            })
            .await?;
            if std::mem::replace(&mut self.cluster_id, stream.cluster_id.clone()) != self.cluster_id
            {
                self.shared.inbox.lock().change_id(0);
            }
            match self.consume(&mut stream).await {
                Ok(Left::Closed) => return Ok(()),
                Ok(Left::ToAttachAgain) => {}
                Err(reason) => self.retry.broke(reason)?,
            }
            self.previous.truncate(KEPT_STREAMS - 1);
            self.previous.push_front(stream);
        }
    }

    fn report(&mut self, outcome: Result<(), Error>) {
        if let Some(report) = self.report.take() {
            let _ = report.send(outcome);
        }
    }

    async fn consume(&mut self, stream: &mut Stream) -> Result<Left, Break> {
        send(stream, Request::Attach(self.shared.inbox.lock().attach()));
        // Settles wait for this, since under a new id their tags would name other messages.
        let Some(Response::Attached(attached)) = stream.answer().await?.response else {
            return Err(Break::Unanswered("the node answered out of turn".into()));
        };
        self.previous.clear();
        self.report(Ok(()));
        let unanswered = {
            let mut inbox = self.shared.inbox.lock();
            if !inbox.attached(&attached) {
                return Ok(Left::ToAttachAgain);
            }
            inbox.settlements.unanswered()
        };
        let mut outstanding = unanswered.len();
        unanswered.into_iter().for_each(|settle| send(stream, Request::Settle(settle)));
        if outstanding == 0 {
            stream.renew(&mut self.retry, false);
        }
        loop {
            let (settle, finished) = {
                let mut inbox = self.shared.inbox.lock();
                (inbox.settlements.take_due(), inbox.try_finish())
            };
            if finished {
                return Ok(self.detach(stream).await);
            } else if let Some(settle) = settle {
                send(stream, Request::Settle(settle));
                if outstanding == 0 {
                    stream.renew(&mut self.retry, true);
                }
                outstanding += 1;
            }
            let answer = tokio::select! {
                answer = stream.answer() => answer,
                () = self.shared.work.notified() => continue,
            };
            if outstanding == 0 {
                // Time spent idle does not count against getting back in touch.
                self.retry.renew();
            }
            if self.record(answer?) {
                outstanding = outstanding.saturating_sub(1);
                stream.renew(&mut self.retry, outstanding > 0);
            }
        }
    }

    /// Returns whether it was the answer to a settle.
    fn record(&self, answer: ConsumeResponse) -> bool {
        match answer.response {
            Some(Response::Settled(_)) => {
                self.shared.inbox.lock().settlements.confirm();
                return true;
            }
            Some(Response::Deliveries(deliveries)) => self.shared.inbox.lock().deliver(deliveries),
            Some(Response::Missed(missed)) => self.shared.inbox.lock().miss(missed),
            Some(Response::Attached(_)) | None => {}
        }
        self.shared.arrived.notify_one();
        false
    }

    /// Waits for the node to let go, so that an exclusive subscription is free afterwards. If the
    /// stream breaks instead, the cluster lets go by itself.
    async fn detach(&mut self, stream: &mut Stream) -> Left {
        stream.finish();
        stream.renew(&mut self.retry, true);
        while let Ok(Some(_)) = stream.next().await {}
        Left::Closed
    }
}

fn send(stream: &Stream, request: Request) {
    stream.send(ConsumeRequest { request: Some(request) });
}
