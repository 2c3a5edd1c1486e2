//! Consumers with selectors. `apply` cannot read old bodies, so the consumer's node reads what is
//! on offer and claims the matches, which `apply` hands out if they are still free.
//!
//! In a queue, what one consumer passes over stays for the others, and its node remembers how far
//! it has looked. In a topic the selector is the subscription's, whose cursor moves past the rest.

use std::ops::Range;

use holdfast_client::proto::Kind;

use crate::{
    Machine, Reply, Slice,
    dispatch::Dealer,
    format::{Claim, Cursor, Span},
    runs::Place,
    spans::{self, Spans},
    store::Result,
};

/// The most that one offer has.
const OFFER_MESSAGES: u64 = 4096;
const OFFER_RUNS: usize = 256;

/// How far a consumer's node has looked. Not state: a new attach starts again.
#[derive(Debug, Default, Clone, Copy)]
pub struct Bookmark {
    /// Where to go on among a queue's messages that have never been delivered.
    fresh: u64,
    /// The same among the returned ones, as they were at that count of returns.
    returned: u64,
    returns: u64,
    /// The partition that was offered last.
    partition: usize,
}

/// Messages for a consumer's node to read. The offsets of the matches go into the claim.
pub struct Offer {
    pub claim: Claim,
    pub slices: Vec<Slice>,
    of_returned: bool,
    of_topic: bool,
}

impl Offer {
    /// Whether the state has anything to do about it.
    pub fn needs_claim(&self) -> bool {
        self.of_topic || !self.claim.offsets.is_empty()
    }

    /// The bookmark once the claim has been taken up to an offset.
    pub fn bookmark(&self, before: Bookmark, end: u64) -> Bookmark {
        if self.of_returned {
            Bookmark { returned: end, ..before }
        } else {
            Bookmark { fresh: end, ..before }
        }
    }
}

/// The span that has this number.
fn containing(spans: &Spans, number: u64) -> Option<Span> {
    spans
        .range(..=number)
        .next_back()
        .map(|(_, span)| *span)
        .filter(|span| span.offsets().contains(&number))
}

impl Cursor {
    /// The first stretch of the offsets that has never been delivered.
    pub(crate) fn fresh(&self, mut offsets: Range<u64>) -> Range<u64> {
        offsets.start = offsets.start.max(self.next);
        while let Some(claimed) = containing(&self.claimed, offsets.start) {
            offsets.start = claimed.offsets().end;
        }
        let next_claimed =
            self.claimed.range(offsets.start..).next().map_or(u64::MAX, |(&first, _)| first);
        offsets.start.min(offsets.end)..offsets.end.min(next_claimed)
    }
}

impl Machine {
    /// What a consumer's node should read next; `None` if it has no room or has seen everything.
    pub fn offer(&self, consumer: u64, bookmark: &mut Bookmark) -> Result<Option<Offer>> {
        let Some((id, name)) = self.catalog.consumers.get(&consumer) else { return Ok(None) };
        let destination = self.catalog.get(*id);
        let subscription = &destination.subscriptions[name];
        let reader = &subscription.consumers[&consumer];
        if reader.room() == 0 {
            return Ok(None);
        }
        let (cursors, partitions) = (&subscription.cursors, &destination.partitions);
        let (mut sources, mut of_returned) = (Vec::new(), false);
        if destination.kind() == Kind::Queue {
            let pending = |from: u64| {
                cursors[0].returned.values().filter(move |span| span.offsets().end > from)
            };
            // A pass is finished before the next begins, so that steady returns cannot starve it.
            if bookmark.returns != subscription.returns
                && pending(bookmark.returned).next().is_none()
            {
                (bookmark.returns, bookmark.returned) = (subscription.returns, 0);
            }
            let returned = pending(bookmark.returned).take(OFFER_RUNS);
            sources.extend(returned.map(|span| {
                (span.offset.max(bookmark.returned)..span.offsets().end, span.deliveries)
            }));
            of_returned = !sources.is_empty();
            if !of_returned {
                sources.push((cursors[0].fresh(bookmark.fresh..partitions[0].next), 0));
            }
        } else {
            let mut in_turn =
                (1..=cursors.len()).map(|step| (bookmark.partition + step) % cursors.len());
            let Some(number) =
                in_turn.find(|&number| cursors[number].next < partitions[number].next)
            else {
                return Ok(None);
            };
            bookmark.partition = number;
            sources.push((cursors[number].next..partitions[number].next, 0));
        }
        let (from_offset, place) = (sources[0].0.start, Place::new(*id, bookmark.partition));
        let (slices, end_offset) = self.slices(place, sources)?;
        let claim = Claim {
            consumer,
            attempt: reader.attempt,
            partition: place.partition,
            from_offset,
            end_offset,
            offsets: Vec::new(),
        };
        Ok((end_offset > from_offset).then_some(Offer {
            claim,
            slices,
            of_returned,
            of_topic: destination.kind() == Kind::Topic,
        }))
    }

    /// The held messages among offsets, each range with its deliveries so far, and where that ends.
    fn slices(&self, place: Place, sources: Vec<(Range<u64>, u32)>) -> Result<(Vec<Slice>, u64)> {
        let (mut slices, mut messages, mut end) = (Vec::new(), 0, 0);
        for (source, deliveries) in sources {
            end = source.start;
            while end < source.end {
                if slices.len() == OFFER_RUNS || messages >= OFFER_MESSAGES {
                    return Ok((slices, end));
                }
                end = match self.runs.first_held(place, end..source.end)? {
                    None => source.end,
                    Some((first, located)) => {
                        let held = located.consecutive(first..source.end);
                        messages += held.end - held.start;
                        slices.push(located.slice(held.clone(), deliveries.saturating_add(1)));
                        held.end
                    }
                };
            }
        }
        Ok((slices, end))
    }

    /// Replies with the offset up to which the claim was dealt with.
    pub(crate) fn claim(&mut self, claim: &Claim) -> Result<Reply> {
        let untouched = Ok(Reply::Offset(claim.from_offset));
        let Some((id, name)) = self.catalog.consumers.get(&claim.consumer).cloned() else {
            return untouched;
        };
        let number = claim.partition as usize;
        let destination = self.catalog.get_mut(id);
        let is_queue = destination.kind() == Kind::Queue;
        let subscription = &destination.subscriptions[&name];
        let current = subscription.consumers[&claim.consumer].attempt == claim.attempt;
        if !current || !(is_queue || subscription.cursors[number].next == claim.from_offset) {
            return untouched;
        }
        let mut subscription = destination.subscriptions.remove(&name).expect("it was just read");
        let consumer = subscription.consumers.get_mut(&claim.consumer).expect("it was just read");
        let cursor = &mut subscription.cursors[number];
        let mut dealer = Dealer {
            id,
            destination,
            name: &name,
            runs: &mut self.runs,
            effects: &mut self.effects,
        };
        let mut end = claim.end_offset;
        'claim: for matches in claim.offsets.chunk_by(|one, next| one + 1 == *next) {
            let mut rest = matches[0]..matches[0] + matches.len() as u64;
            while !rest.is_empty() {
                if consumer.room() == 0 {
                    end = rest.start;
                    break 'claim;
                }
                let fresh = cursor.fresh(rest.clone());
                let (source, deliveries) = match containing(&cursor.returned, rest.start) {
                    Some(span) => {
                        (rest.start..rest.end.min(span.offsets().end), Some(span.deliveries))
                    }
                    None if fresh.start == rest.start => (fresh, None),
                    None => {
                        rest.start += 1;
                        continue;
                    }
                };
                let (given, passed) = dealer.give(
                    claim.consumer,
                    consumer,
                    number,
                    source,
                    deliveries.unwrap_or(0),
                    consumer.room(),
                )?;
                if deliveries.is_some() {
                    spans::cut(&mut cursor.returned, rest.start..passed);
                } else if is_queue && given > 0 {
                    cursor.claimed.insert(
                        passed - given,
                        Span { offset: passed - given, count: given as u32, ..Span::default() },
                    );
                }
                rest.start = passed;
            }
        }
        if !is_queue {
            cursor.next = end;
        }
        destination.subscriptions.insert(name, subscription);
        Ok(Reply::Offset(end))
    }
}
