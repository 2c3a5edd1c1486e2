//! All that a consumer knows: what has arrived, what the application has taken and settled, and
//! what to ask for when it attaches again. No I/O.

use std::{collections::VecDeque, task::Poll};

use super::{
    Settlement, Start,
    cursor::{Cursor, Past},
    settlements::{Settlements, Verdict},
};
use crate::{
    Code, Envelope, Error, Kind,
    connection::unique_id,
    proto::{Attach, Attached, Deliveries, Missed, Resume},
};

pub(super) struct Inbox {
    pub options: Attach,
    resume: Resume,
    kind: Kind,
    arrivals: VecDeque<Arrival>,
    missed: VecDeque<Missed>,
    /// How many messages the application has received.
    taken: u64,
    /// Only for a temporary subscription.
    cursor: Option<Cursor>,
    pub settlements: Settlements,
    closing: bool,
    ended: Option<Error>,
}

pub(super) struct Arrival {
    pub envelope: Envelope,
    pub tag: u64,
    /// The tag means nothing under any other id.
    pub consumer_id: u64,
}

impl Inbox {
    pub fn new(options: Attach) -> Self {
        let key = [unique_id(), unique_id()].map(u64::to_le_bytes).concat().into();
        Self {
            settlements: Settlements::new(options.prefetch),
            options,
            resume: Resume { key, ..Default::default() },
            kind: Kind::Unspecified,
            arrivals: VecDeque::new(),
            missed: VecDeque::new(),
            taken: 0,
            cursor: None,
            closing: false,
            ended: None,
        }
    }

    /// Whether the cursor alone decides what the application sees, whatever the cluster remembers.
    fn keeps_own_place(&self) -> bool {
        self.cursor.is_some() && !self.options.subscription.as_ref().is_some_and(|it| it.shared)
    }

    /// The request that opens the next stream.
    pub fn attach(&mut self) -> Attach {
        self.resume.attempt += 1;
        let mut attach = Attach { resume: Some(self.resume.clone()), ..self.options.clone() };
        if self.kind != Kind::Unspecified {
            attach.set_kind(self.kind);
        }
        if let Some(cursor) = &self.cursor {
            attach.start = Some(Start::Offsets(cursor.offsets()).into());
        }
        attach.limit = match self.options.limit {
            _ if self.closing => Some(0),
            // Repeats that are skipped would use the limit up, and a surplus deprives nobody.
            _ if self.keeps_own_place() => None,
            limit => {
                limit.map(|limit| limit.saturating_sub(self.taken + self.arrivals.len() as u64))
            }
        };
        attach
    }

    /// Returns false if the consumer must attach once more, because the limit that it asked for
    /// counted on messages that it has now had to drop.
    pub fn attached(&mut self, attached: &Attached) -> bool {
        self.kind = attached.kind();
        let durable = self.options.subscription.as_ref().is_some_and(|it| it.durable);
        if self.kind == Kind::Topic && !durable {
            self.cursor.get_or_insert_with(|| Cursor::new(&attached.offsets));
        }
        if attached.consumer_id == self.resume.consumer_id {
            return true;
        }
        let counted_on = !self.arrivals.is_empty() && self.options.limit.is_some();
        self.change_id(attached.consumer_id);
        !counted_on || self.keeps_own_place()
    }

    /// Voids all that was delivered under the old id.
    pub fn change_id(&mut self, consumer_id: u64) {
        (self.resume.consumer_id, self.resume.next_tag) = (consumer_id, 0);
        let outcome = if self.keeps_own_place() { Ok(()) } else { Err(taken_back()) };
        self.settlements.abandon(&outcome);
        self.arrivals.clear();
    }

    pub fn deliver(&mut self, Deliveries { first_tag, messages }: Deliveries) {
        let consumer_id = self.resume.consumer_id;
        self.resume.next_tag = first_tag.saturating_add(messages.len() as u64);
        self.arrivals.extend(messages.into_iter().zip(first_tag..=u64::MAX).map(
            |(envelope, tag)| Arrival {
                envelope: Envelope::new(envelope, self.kind),
                tag,
                consumer_id,
            },
        ));
        if self.closing {
            self.release();
        }
    }

    /// Reports for one partition are merged while they wait, which bounds them.
    pub fn miss(&mut self, missed: Missed) {
        match self.missed.iter_mut().find(|earlier| earlier.partition == missed.partition) {
            Some(earlier) => {
                earlier.first_offset = earlier.first_offset.min(missed.first_offset);
                earlier.end_offset = earlier.end_offset.max(missed.end_offset);
            }
            None => self.missed.push_back(missed),
        }
    }

    /// What the application receives next.
    pub fn take(&mut self) -> Poll<Result<Option<Arrival>, Error>> {
        if let Some(Missed { partition, first_offset, end_offset }) = self.missed.pop_front() {
            return Poll::Ready(Err(Error::Missed {
                partition,
                offsets: first_offset..end_offset,
            }));
        }
        if self.options.limit == Some(self.taken) {
            return Poll::Ready(Ok(None));
        }
        while let Some(mut arrival) = self.arrivals.pop_front() {
            match self.cursor.as_mut().map(|cursor| cursor.receive(&arrival.envelope)) {
                Some(Past::Passed) if self.keeps_own_place() => {
                    self.settlements.add(arrival.tag, Verdict::Ack);
                    continue;
                }
                Some(Past::Passed | Past::Unacked) => arrival.envelope.mark_redelivered(),
                Some(Past::Unseen) | None => {}
            }
            self.taken += 1;
            return Poll::Ready(Ok(Some(arrival)));
        }
        self.ended.clone().map_or(Poll::Pending, |error| Poll::Ready(Err(error)))
    }

    pub fn settle(&mut self, arrival: &Arrival, verdict: Verdict) -> Settlement {
        if let Some(error) = &self.ended {
            return self.settlements.decided(Err(error.clone()));
        }
        // What a shared subscription takes back may go to any of its consumers.
        let done = matches!(verdict, Verdict::Ack | Verdict::Reject) || !self.keeps_own_place();
        if let Some(cursor) = self.cursor.as_mut().filter(|_| done) {
            cursor.ack(&arrival.envelope);
        }
        if arrival.consumer_id == self.resume.consumer_id {
            self.settlements.add(arrival.tag, verdict)
        } else if self.keeps_own_place() {
            self.settlements.decided(Ok(()))
        } else {
            self.settlements.decided(Err(taken_back()))
        }
    }

    /// Refuses a delivery that is no longer this consumer's to settle.
    pub fn check_held(&self, arrival: &Arrival) -> Result<(), Error> {
        match &self.ended {
            Some(error) => Err(error.clone()),
            None if arrival.consumer_id == self.resume.consumer_id => Ok(()),
            None => Err(taken_back()),
        }
    }

    pub fn has_cursor(&self) -> bool {
        self.cursor.is_some()
    }

    /// A transaction that acked it has committed.
    pub fn committed(&mut self, arrival: &Arrival) {
        if let Some(cursor) = &mut self.cursor {
            cursor.ack(&arrival.envelope);
        }
    }

    pub fn barrier(&mut self) -> Option<Settlement> {
        self.ended.is_none().then(|| self.settlements.barrier())
    }

    /// Stops deliveries, and gives back what the application has not taken.
    pub fn close(&mut self) {
        if !self.closing && self.ended.is_none() {
            self.closing = true;
            self.settlements.stop();
            self.release();
        }
    }

    fn release(&mut self) {
        for arrival in self.arrivals.drain(..) {
            self.settlements.add(arrival.tag, Verdict::Release);
        }
    }

    /// Ends a closing consumer if nothing is outstanding. The answer to its stop followed the
    /// last delivery, so nothing more can arrive.
    pub fn try_finish(&mut self) -> bool {
        let finished = self.closing && self.settlements.is_empty();
        if finished {
            self.end(Error::refused(Code::Conflict, "the consumer is closed"));
        }
        finished
    }

    pub fn end(&mut self, error: Error) {
        self.arrivals.clear();
        self.settlements.abandon(&Err(error.clone()));
        self.ended = Some(error);
    }
}

fn taken_back() -> Error {
    let cause = "the consumer was out of touch for too long, so the cluster took its unsettled \
                 messages back to deliver them again";
    Error::refused(Code::Conflict, cause)
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use futures::FutureExt;

    use super::*;
    use crate::proto::{self, TagRange};

    fn attached(consumer_id: u64, kind: Kind) -> Attached {
        Attached { consumer_id, kind: kind.into(), offsets: vec![0], ..Default::default() }
    }

    fn inbox(kind: Kind, limit: Option<u64>) -> Inbox {
        let mut inbox = Inbox::new(Attach { prefetch: 100, limit, ..Default::default() });
        inbox.attached(&attached(1, kind));
        inbox
    }

    fn deliver(inbox: &mut Inbox, offsets: Range<u64>) {
        let envelope = |offset| proto::Envelope { offset, delivery_count: 1, ..Default::default() };
        let first_tag = inbox.resume.next_tag;
        inbox.deliver(Deliveries { first_tag, messages: offsets.map(envelope).collect() });
    }

    fn take(inbox: &mut Inbox) -> Arrival {
        let Poll::Ready(Ok(Some(arrival))) = inbox.take() else { panic!("nothing has arrived") };
        arrival
    }

    #[test]
    fn the_limit_holds_across_resumes_and_new_ids() {
        let mut inbox = inbox(Kind::Queue, Some(10));
        deliver(&mut inbox, 0..4);
        take(&mut inbox);
        assert_eq!(inbox.attach().limit, Some(6));
        assert!(!inbox.attached(&attached(2, Kind::Queue)));
        assert_eq!(inbox.attach().limit, Some(9));
        assert!(inbox.take().is_pending());
    }

    #[test]
    fn acks_under_a_lost_id_fail_and_are_never_sent_under_the_new_one() {
        let mut inbox = inbox(Kind::Queue, None);
        deliver(&mut inbox, 0..2);
        let (first, second) = (take(&mut inbox), take(&mut inbox));
        let sent = inbox.settle(&first, Verdict::Ack);
        inbox.settlements.take_due();
        inbox.attached(&attached(2, Kind::Queue));
        let late = inbox.settle(&second, Verdict::Ack);
        assert!(matches!(sent.now_or_never(), Some(Err(Error::OutcomeUnknown(_)))));
        assert_eq!(late.now_or_never(), Some(Err(taken_back())));
        assert!(inbox.settlements.is_empty());
    }

    #[test]
    fn a_temporary_subscription_restarts_with_exactly_what_was_not_acked() {
        let mut inbox = inbox(Kind::Topic, None);
        deliver(&mut inbox, 0..4);
        let [first, _, third] = [(); 3].map(|()| take(&mut inbox));
        inbox.settle(&first, Verdict::Ack);
        inbox.settle(&third, Verdict::Ack);
        assert_eq!(inbox.attach().start, Some(Start::Offsets(vec![1]).into()));
        inbox.attached(&attached(2, Kind::Topic));
        deliver(&mut inbox, 1..4);
        let again = [(); 2].map(|()| take(&mut inbox).envelope);
        assert_eq!(
            again.map(|each| (each.offset(), each.is_redelivered())),
            [(1, true), (3, false)]
        );
    }

    #[test]
    fn a_temporary_subscription_passes_what_was_rejected_or_acked_by_a_commit() {
        let mut inbox = inbox(Kind::Topic, None);
        deliver(&mut inbox, 0..2);
        let [rejected, enlisted] = [(); 2].map(|()| take(&mut inbox));
        inbox.settle(&rejected, Verdict::Reject);
        assert_eq!(inbox.attach().start, Some(Start::Offsets(vec![1]).into()));
        inbox.committed(&enlisted);
        assert_eq!(inbox.attach().start, Some(Start::Offsets(vec![2]).into()));
        assert_eq!(inbox.check_held(&enlisted), Ok(()));
        inbox.attached(&attached(2, Kind::Topic));
        assert_eq!(inbox.check_held(&enlisted), Err(taken_back()));
    }

    #[test]
    fn closing_releases_what_the_application_never_saw_even_if_it_arrives_late() {
        let mut inbox = inbox(Kind::Queue, None);
        deliver(&mut inbox, 0..3);
        take(&mut inbox);
        inbox.close();
        deliver(&mut inbox, 3..5);
        let settle = inbox.settlements.take_due().unwrap();
        assert_eq!((settle.stop, settle.release), (true, vec![TagRange { first: 1, count: 4 }]));
        assert!(!inbox.try_finish());
        inbox.settlements.confirm();
        assert!(inbox.try_finish());
    }
}
