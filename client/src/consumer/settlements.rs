//! Acks and nacks on their way to the cluster, gathered into ranges. No I/O.

use std::{
    collections::VecDeque,
    pin::Pin,
    task::{Context, Poll},
};

use futures::{FutureExt, future::Shared};
use tokio::sync::oneshot;

use crate::{
    Error,
    proto::{Settle, TagRange},
};

/// This many settles go out however small they are. A further one waits until it covers this
/// fraction of the prefetch.
const EAGER_SETTLES: usize = 4;

/// Resolves when an ack or nack has committed. Dropping it cancels nothing.
#[derive(Debug, Clone)]
pub struct Settlement(Shared<oneshot::Receiver<Result<(), Error>>>);

impl Future for Settlement {
    type Output = Result<(), Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.0
            .poll_unpin(context)
            .map(|outcome| outcome.unwrap_or_else(|_| Err(Error::shut_down())))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    Ack,
    Nack,
    Reject,
    /// The application never saw it.
    Release,
}

pub(super) struct Settlements {
    prefetch: usize,
    sent: VecDeque<Group>,
    gathering: Option<Group>,
    pub first_failure: Option<Error>,
}

/// One `Settle`, with the outcome that its acks and nacks share.
struct Group {
    settle: Settle,
    tags: usize,
    resolve: oneshot::Sender<Result<(), Error>>,
    outcome: Settlement,
}

impl Default for Group {
    fn default() -> Self {
        let (resolve, outcome) = oneshot::channel();
        Self { settle: Settle::default(), tags: 0, resolve, outcome: Settlement(outcome.shared()) }
    }
}

impl Settlements {
    pub fn new(prefetch: u32) -> Self {
        Self {
            prefetch: prefetch as usize,
            sent: VecDeque::new(),
            gathering: None,
            first_failure: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.sent.is_empty() && self.gathering.is_none()
    }

    /// Resolves after every settlement so far.
    pub fn barrier(&mut self) -> Settlement {
        self.gathering.get_or_insert_default().outcome.clone()
    }

    pub fn add(&mut self, tag: u64, verdict: Verdict) -> Settlement {
        let group = self.gathering.get_or_insert_default();
        let ranges = match verdict {
            Verdict::Ack => &mut group.settle.ack,
            Verdict::Nack => &mut group.settle.nack,
            Verdict::Reject => &mut group.settle.reject,
            Verdict::Release => &mut group.settle.release,
        };
        match ranges.last_mut() {
            Some(range) if range.first.wrapping_add(range.count.into()) == tag => range.count += 1,
            _ => ranges.push(TagRange { first: tag, count: 1 }),
        }
        group.tags += 1;
        group.outcome.clone()
    }

    /// Asks for no more deliveries.
    pub fn stop(&mut self) {
        self.gathering.get_or_insert_default().settle.stop = true;
    }

    /// A settlement whose outcome is known without asking the cluster.
    pub fn decided(&mut self, outcome: Result<(), Error>) -> Settlement {
        let Group { resolve, outcome: settlement, .. } = Group::default();
        self.first_failure = self.first_failure.take().or(outcome.clone().err());
        let _ = resolve.send(outcome);
        settlement
    }

    pub fn is_due(&self) -> bool {
        self.gathering.as_ref().is_some_and(|group| {
            self.sent.len() < EAGER_SETTLES || group.tags * EAGER_SETTLES >= self.prefetch
        })
    }

    pub fn take_due(&mut self) -> Option<Settle> {
        if !self.is_due() {
            return None;
        }
        Some(self.sent.push_back_mut(self.gathering.take()?).settle.clone())
    }

    /// What to repeat on a new stream.
    pub fn unanswered(&self) -> Vec<Settle> {
        self.sent.iter().map(|group| group.settle.clone()).collect()
    }

    /// The oldest settle has committed.
    pub fn confirm(&mut self) {
        if let Some(group) = self.sent.pop_front() {
            let _ = group.resolve.send(Ok(()));
        }
    }

    /// Ends every settlement without an answer. A failure is in doubt for those that were sent.
    pub fn abandon(&mut self, outcome: &Result<(), Error>) {
        let sent =
            self.sent.drain(..).map(|group| (group, outcome.clone().map_err(|it| it.in_doubt())));
        for (group, outcome) in
            sent.chain(self.gathering.take().map(|group| (group, outcome.clone())))
        {
            let Settle { ack, nack, reject, .. } = &group.settle;
            let matters = !(ack.is_empty() && nack.is_empty() && reject.is_empty());
            if matters && self.first_failure.is_none() {
                self.first_failure = outcome.clone().err();
            }
            let _ = group.resolve.send(outcome);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn consecutive_acks_travel_as_one_range_and_are_confirmed_together() {
        let mut settlements = Settlements::new(100);
        let acks = [4, 5, 6, 9].map(|tag| settlements.add(tag, Verdict::Ack));
        let ranges = settlements.take_due().unwrap().ack;
        assert_eq!(ranges, [TagRange { first: 4, count: 3 }, TagRange { first: 9, count: 1 }]);
        assert_eq!(acks[0].clone().now_or_never(), None);
        settlements.confirm();
        assert!(acks.into_iter().all(|ack| ack.now_or_never() == Some(Ok(()))));
    }
}
