//! Transactions and XA.

use holdfast_client::proto::{
    AddRequest, BeginRequest, DecideRequest, ListTransactionsRequest, Receipts, Transaction,
    TransactionList, transactions_server::Transactions,
};
use tonic::Request;

use crate::{Api, Reply, reply};

#[tonic::async_trait]
impl Transactions for Api {
    async fn begin(&self, request: Request<BeginRequest>) -> Reply<Transaction> {
        let (broker, request, id) = self.change(request)?;
        reply(broker.begin(request, id).await)
    }

    async fn add(&self, request: Request<AddRequest>) -> Reply<Receipts> {
        let (broker, request, id) = self.change(request)?;
        reply(broker.add(request, id).await)
    }

    async fn decide(&self, request: Request<DecideRequest>) -> Reply<Transaction> {
        let (broker, request) = self.call(request);
        reply(broker.decide(request).await)
    }

    async fn list_transactions(
        &self,
        request: Request<ListTransactionsRequest>,
    ) -> Reply<TransactionList> {
        let (broker, request) = self.call(request);
        reply(broker.transactions(request.after).await)
    }
}
