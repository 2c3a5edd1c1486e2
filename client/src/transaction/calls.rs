//! The calls of the transaction API. Each survives a failover and takes effect once.

use std::sync::Arc;

use tonic::transport::Channel;

use crate::{
    Code, Error, Receipt,
    connection::{Effect, Router, call},
    limits,
    producer::Outcome,
    proto::{
        self, AddRequest, BeginRequest, DecideRequest,
        decide_request::{Decision, Subject},
        transaction::State,
        transactions_client::TransactionsClient,
    },
};

fn node(channel: Channel) -> TransactionsClient<Channel> {
    TransactionsClient::new(channel).max_decoding_message_size(limits::FRAME_BYTES)
}

macro_rules! transaction_call {
    ($router:expr, $method:ident, $effect:expr, $question:expr) => {
        call($router, $effect, $question, |channel, request| async move {
            node(channel).$method(request).await
        })
        .await
    };
}

pub(super) async fn begin(router: &Arc<Router>, question: BeginRequest) -> Result<u64, Error> {
    Ok(transaction_call!(router, begin, Effect::Change, question)?.id)
}

/// Gives a receipt for each message of the batch.
pub(super) async fn add(router: Arc<Router>, question: AddRequest) -> Result<Vec<Receipt>, Error> {
    let messages = question.batch.as_ref().map_or(0, |batch| batch.messages.len());
    Outcome::all(transaction_call!(&router, add, Effect::Change, question)?, messages)
}

pub(super) async fn decide(
    router: &Arc<Router>,
    subject: Subject,
    decision: Decision,
    heuristic: bool,
) -> Result<(), Error> {
    let question = DecideRequest { subject: Some(subject), decision: decision.into(), heuristic };
    verdict(decision, transaction_call!(router, decide, Effect::Change, question))
}

/// What an answer means to the one who asked for the decision.
fn verdict(decision: Decision, answer: Result<proto::Transaction, Error>) -> Result<(), Error> {
    let commits = matches!(decision, Decision::Commit | Decision::CommitPrepared);
    let goes_on = commits || matches!(decision, Decision::End | Decision::Prepare);
    match answer {
        // It may have committed and been forgotten since.
        Err(error) if commits && error.code() == Some(Code::NotFound) => Err(error.in_doubt()),
        Ok(answer) if goes_on && answer.state() == State::RolledBack => {
            let cause = format!("transaction {} was rolled back: {}", answer.id, answer.cause);
            Err(Error::refused(Code::RolledBack, cause.trim_end_matches(": ")))
        }
        answer => answer.map(drop),
    }
}

pub(super) async fn list(router: &Arc<Router>) -> Result<Vec<proto::Transaction>, Error> {
    let (mut transactions, mut after) = (Vec::new(), 0);
    loop {
        let question = proto::ListTransactionsRequest { after };
        let page = transaction_call!(router, list_transactions, Effect::Read, question)?;
        transactions.extend(page.transactions);
        if page.next == 0 {
            return Ok(transactions);
        }
        after = page.next;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_commit_is_unknown_if_forgotten_and_refused_if_rolled_back() {
        let forgotten = Error::refused(Code::NotFound, "no such transaction");
        assert!(matches!(
            verdict(Decision::Commit, Err(forgotten.clone())),
            Err(Error::OutcomeUnknown(_))
        ));
        assert_eq!(verdict(Decision::Prepare, Err(forgotten.clone())), Err(forgotten));
        let ended = proto::Transaction { state: State::RolledBack.into(), ..Default::default() };
        assert_eq!(
            verdict(Decision::Commit, Ok(ended.clone())).unwrap_err().code(),
            Some(Code::RolledBack)
        );
        assert_eq!(verdict(Decision::RollBack, Ok(ended)), Ok(()));
    }
}
