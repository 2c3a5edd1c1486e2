//! Reads a large body into memory before the application gets its delivery. A task does the
//! reading, so that it goes on whether or not a receive is waiting.

use std::{sync::Arc, task::Poll};

use bytes::Bytes;
use tokio::{
    runtime::Handle,
    sync::oneshot::{self, error::TryRecvError},
    task::JoinHandle,
};

use super::{Delivery, inbox::Inbox, settlements::Verdict};
use crate::{Body, Code, Error, connection::Router};

pub(super) struct Assembler {
    router: Arc<Router>,
    runtime: Handle,
    reading: Option<Box<Reading>>,
    /// What ended the consumer.
    failure: Option<Error>,
}

struct Reading {
    delivery: Delivery,
    body: oneshot::Receiver<Result<Bytes, Error>>,
    task: JoinHandle<()>,
}

impl Assembler {
    pub fn new(router: Arc<Router>) -> Self {
        Self { router, runtime: Handle::current(), reading: None, failure: None }
    }

    pub fn is_idle(&self) -> bool {
        self.reading.is_none() && self.failure.is_none()
    }

    pub fn start(&mut self, delivery: Delivery) {
        let (chunks, shared) = (Body::new(&self.router, &delivery), delivery.shared.clone());
        let (done, body) = oneshot::channel();
        let task = self.runtime.spawn(async move {
            let _ = done.send(chunks.into_bytes().await);
            shared.arrived.notify_one();
        });
        self.reading = Some(Box::new(Reading { delivery, body, task }));
    }

    pub fn poll(&mut self) -> Poll<Result<Delivery, Error>> {
        let Some(mut reading) = self.reading.take() else {
            return self.failure.clone().map_or(Poll::Pending, |error| Poll::Ready(Err(error)));
        };
        let body = match reading.body.try_recv() {
            Ok(body) => body,
            Err(TryRecvError::Closed) => Err(Error::shut_down()),
            Err(TryRecvError::Empty) => {
                self.reading = Some(reading);
                return Poll::Pending;
            }
        };
        let mut delivery = reading.delivery;
        Poll::Ready(match body {
            Ok(body) => {
                delivery.arrival.envelope.fill(body);
                Ok(delivery)
            }
            Err(error) => Err(self.give_up(delivery, error)),
        })
    }

    /// A refusal counts as a failed delivery, so that a body that nobody can read does not stop
    /// one consumer after another for ever.
    fn give_up(&mut self, delivery: Delivery, error: Error) -> Error {
        let (partition, offset) = (delivery.partition(), delivery.offset());
        let shared = delivery.shared.clone();
        delivery.settle(if error.code().is_some() { Verdict::Nack } else { Verdict::Release });
        if error.code() == Some(Code::NotFound) {
            return Error::Missed { partition, offsets: offset..offset.saturating_add(1) };
        }
        shared.change(Inbox::close);
        self.failure.insert(error).clone()
    }

    /// Returns the message that is being read, which the application never saw.
    pub fn release(&mut self) {
        if let Some(reading) = self.reading.take() {
            reading.task.abort();
            reading.delivery.claim().give_back(Verdict::Release);
        }
    }
}
