//! Sending.

use holdfast_client::proto::{Batch, Code, Failure, Receipts};
use holdfast_state::{
    Reply, entry,
    format::{CloseProducer, Numbering, OpenProducer, command::Verb},
};

use crate::Broker;

impl Broker {
    /// Registers a producer if `id` is 0, and otherwise checks that it is still known.
    pub async fn open_producer(&self, id: u64) -> Result<u64, Failure> {
        match self.session.call(Verb::OpenProducer(OpenProducer { producer: id })).await? {
            Reply::Producer(id) => Ok(id),
            _ => unreachable!("opening a producer is answered with its id"),
        }
    }

    /// Forgets a producer. None of its batches is stored after this.
    pub async fn close_producer(&self, id: u64) -> Result<(), Failure> {
        self.session.call(Verb::CloseProducer(CloseProducer { producer: id })).await.map(drop)
    }

    pub(crate) fn refusal_of_sends(&self) -> Option<Failure> {
        self.replica.refusing_sends().map(|cause| Failure::new(Code::Full, cause))
    }

    /// Waits for room, queues the batch behind the caller's earlier ones, and returns the wait for
    /// its receipts. A refusal in the receipts has used up the batch's number; an error has not,
    /// unless it says that the outcome is unknown.
    pub async fn send(
        &self,
        batch: Batch,
        numbering: Option<Numbering>,
    ) -> impl Future<Output = Result<Receipts, Failure>> + Send + use<> {
        let (send, messages) = entry::describe(batch, numbering, self.refusal_of_sends());
        let reply = self.session.start(Verb::Send(Box::new(send)), messages).await;
        async {
            match reply.await? {
                Reply::Receipts(receipts) => Ok(receipts),
                _ => unreachable!("a send is answered with receipts"),
            }
        }
    }
}
