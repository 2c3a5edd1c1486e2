//! What became of each message. A batch has one outcome, which all its confirmations share.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::SystemTime,
};

use futures::{FutureExt, future::Shared};
use tokio::sync::oneshot;

use crate::{
    Error, MessageId,
    message::system_time,
    proto::{Receipts, exception::Reason},
};

/// Proof that a message is on disk on a majority of nodes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Receipt {
    /// The message's id; for a duplicate, that of the original.
    pub id: MessageId,
    /// When the cluster took the send.
    pub timestamp: SystemTime,
    /// It was not stored again, because the destination knew its duplicate id.
    pub duplicate: bool,
    /// Its partition, if it entered a topic at once: not if it was scheduled, blocked, diverted
    /// away or part of a transaction.
    pub partition: Option<u32>,
    /// Its offset, on the same terms.
    pub offset: Option<u64>,
}

/// Resolves to the outcome of one send. Dropping it does not cancel the send.
#[derive(Debug)]
pub struct Confirmation {
    pub(super) outcome: FutureOutcome,
    pub(super) position: u32,
}

impl Future for Confirmation {
    type Output = Result<Receipt, Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.outcome.poll_unpin(context).map(|outcome| match outcome {
            Ok(Ok(outcome)) => outcome.receipt(self.position),
            Ok(Err(error)) => Err(error),
            Err(_) => Err(Error::shut_down()),
        })
    }
}

pub(super) type FutureOutcome = Shared<oneshot::Receiver<Result<Arc<Outcome>, Error>>>;

/// The receipts of a batch, indexed by position.
#[derive(Debug)]
pub(crate) struct Outcome {
    receipts: Receipts,
    /// For each exception, the messages not stored up to its end.
    skipped: Vec<usize>,
}

impl Outcome {
    pub fn new(receipts: Receipts) -> Self {
        let skipped = receipts.exceptions.iter().scan(0, |skipped, exception| {
            *skipped += exception.count as usize;
            Some(*skipped)
        });
        Self { skipped: skipped.collect(), receipts }
    }

    pub fn first_failure(&self) -> Option<Error> {
        self.receipts.exceptions.iter().find_map(|exception| self.receipt(exception.first).err())
    }

    /// The receipts of a call that carried this many messages, unless any was refused.
    pub fn all(mut receipts: Receipts, messages: usize) -> Result<Vec<Receipt>, Error> {
        if let Some(refusal) = receipts.refusal.take() {
            return Err(refusal.into());
        }
        let outcome = Self::new(receipts);
        (0..messages as u32).map(|position| outcome.receipt(position)).collect()
    }

    fn receipt(&self, position: u32) -> Result<Receipt, Error> {
        let Receipts { first_id, timestamp_ms, exceptions, partitions, offsets, .. } =
            &self.receipts;
        let timestamp = system_time(*timestamp_ms);
        let latest = exceptions.partition_point(|each| each.first <= position).checked_sub(1);
        if let Some(exception) = latest.map(|latest| &exceptions[latest])
            && position.wrapping_sub(exception.first) < exception.count
        {
            return match &exception.reason {
                &Some(Reason::DuplicateOf(id)) => {
                    Ok(Receipt { id, timestamp, duplicate: true, partition: None, offset: None })
                }
                Some(Reason::Refusal(failure)) => Err(failure.clone().into()),
                None => {
                    Err(Error::OutcomeUnknown("the node's answer is newer than this client".into()))
                }
            };
        }
        let stored =
            (position as usize).wrapping_sub(latest.map_or(0, |latest| self.skipped[latest]));
        let first = first_id.unwrap_or_default();
        Ok(Receipt {
            id: MessageId { index: first.index, position: first.position.wrapping_add(position) },
            timestamp,
            duplicate: false,
            partition: partitions.get(stored).copied().filter(|&it| it != u32::MAX),
            offset: offsets.get(stored).copied().filter(|&it| it != u64::MAX),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Code, Failure, proto::Exception};

    #[test]
    fn a_message_that_has_not_entered_its_topic_has_no_place() {
        let (partitions, offsets) = (vec![u32::MAX, 2], vec![u64::MAX, 7]);
        let all = Outcome::all(Receipts { partitions, offsets, ..Default::default() }, 2).unwrap();
        let places: Vec<_> = all.iter().map(|each| (each.partition, each.offset)).collect();
        assert_eq!(places, [(None, None), (Some(2), Some(7))]);
    }

    #[test]
    fn each_message_of_a_mixed_batch_gets_its_own_outcome() {
        let original = MessageId { index: 3, position: 1 };
        let full = Failure::new(Code::Full, "full");
        let outcome = Outcome::new(Receipts {
            first_id: Some(MessageId { index: 9, position: 10 }),
            exceptions: vec![
                Exception { first: 1, count: 1, reason: Some(Reason::DuplicateOf(original)) },
                Exception { first: 3, count: 2, reason: Some(Reason::Refusal(full.clone())) },
            ],
            offsets: vec![70, 71, 72],
            ..Default::default()
        });
        let seen: Vec<_> = (0..6)
            .map(|position| {
                outcome.receipt(position).map(|each| (each.id.to_string(), each.offset))
            })
            .collect();
        let stored = |id: &str, offset| Ok((id.to_owned(), offset));
        let refused = Err(Error::Refused(full));
        assert_eq!(
            seen,
            [
                stored("9-10", Some(70)),
                stored("3-1", None),
                stored("9-12", Some(71)),
                refused.clone(),
                refused.clone(),
                stored("9-15", Some(72)),
            ]
        );
        assert_eq!(outcome.first_failure(), refused.err());
    }
}
