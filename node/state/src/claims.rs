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
    format::{Claim, Cursor, Partition, Span, Subscription},
    groups::Owners,
    priorities,
    runs::Place,
    spans::{self, containing},
    store::Result,
};

/// The most that one offer has.
const OFFER_MESSAGES: u64 = 4096;
const OFFER_RUNS: usize = 256;

/// How far a consumer's node has looked. Not state: a new attach starts again.
#[derive(Debug, Default, Clone, Copy)]
pub struct Bookmark {
    /// For each partition of a queue.
    marks: [Mark; priorities::COUNT],
    rewinds: u64,
    /// The partition of a topic that was offered last.
    partition: usize,
}

#[derive(Debug, Default, Clone, Copy)]
struct Mark {
    /// Where to go on among the messages that have never been delivered.
    fresh: u64,
    /// The same among the returned ones, as they were at that count of returns.
    returned: u64,
    returns: u64,
}

/// Offsets to offer, each range with its deliveries so far.
type Sources = Vec<(Range<u64>, u32)>;

impl Mark {
    /// What is left to look at in a queue's partition, and whether that is returned messages.
    fn sources(
        &mut self,
        cursor: &Cursor,
        partition: &Partition,
        returns: u64,
        grouped: bool,
    ) -> Option<(Sources, bool)> {
        let pending =
            |from: u64| cursor.returned.values().filter(move |span| span.offsets().end > from);
        // A pass is finished before the next begins, so that steady returns cannot starve it.
        // But a group's order comes first.
        if self.returns != returns && (grouped || pending(self.returned).next().is_none()) {
            (self.returns, self.returned) = (returns, 0);
        }
        let returned = pending(self.returned).take(OFFER_RUNS);
        let returned: Sources = returned
            .map(|it| (it.offset.max(self.returned)..it.offsets().end, it.deliveries))
            .collect();
        if !returned.is_empty() {
            return Some((returned, true));
        }
        let fresh = cursor.fresh(self.fresh..cursor.fresh_end(partition));
        (!fresh.is_empty()).then(|| (vec![(fresh, 0)], false))
    }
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
    pub fn bookmark(&self, mut bookmark: Bookmark, end: u64) -> Bookmark {
        if !self.of_topic {
            let mark = &mut bookmark.marks[self.claim.partition as usize];
            *if self.of_returned { &mut mark.returned } else { &mut mark.fresh } = end;
        }
        bookmark
    }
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
        if reader.room() == 0 || !self.audience(*id, subscription).includes(consumer) {
            return Ok(None);
        }
        let (cursors, partitions) = (&subscription.cursors, &destination.partitions);
        if bookmark.rewinds != subscription.rewinds {
            *bookmark = Bookmark { rewinds: subscription.rewinds, ..Bookmark::default() };
        }
        let next = if destination.kind() == Kind::Queue {
            priorities::in_order(cursors.len()).find_map(|number| {
                let (mark, returns) = (&mut bookmark.marks[number], subscription.returns);
                let (cursor, partition) = (&cursors[number], &partitions[number]);
                Some((number, mark.sources(cursor, partition, returns, destination.grouped)?))
            })
        } else {
            let in_turn =
                (1..=cursors.len()).map(|step| (bookmark.partition + step) % cursors.len());
            let mut unread =
                in_turn.map(|it| (it, cursors[it].next..cursors[it].fresh_end(&partitions[it])));
            unread
                .find(|(_, it)| !it.is_empty())
                .map(|(number, it)| (number, (vec![(it, 0)], false)))
        };
        let Some((number, (sources, of_returned))) = next else { return Ok(None) };
        bookmark.partition = number;
        let (from_offset, place) = (sources[0].0.start, Place::new(*id, number));
        let (slices, end_offset) = self.slices(place, sources)?;
        let claim = Claim {
            consumer,
            attempt: reader.attempt,
            partition: place.partition,
            from_offset,
            end_offset,
            offsets: Vec::new(),
            returns: subscription.returns,
        };
        Ok((end_offset > from_offset).then_some(Offer {
            claim,
            slices,
            of_returned,
            of_topic: destination.kind() == Kind::Topic,
        }))
    }

    /// The held messages among the offsets, and where that ends.
    fn slices(&self, place: Place, sources: Sources) -> Result<(Vec<Slice>, u64)> {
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
        let (destination, number) = (self.catalog.get(id), claim.partition as usize);
        let (is_queue, subscription) =
            (destination.kind() == Kind::Queue, &destination.subscriptions[&name]);
        let current = subscription.consumers[&claim.consumer].attempt == claim.attempt
            && self.audience(id, subscription).includes(claim.consumer);
        if !current || !(is_queue || subscription.cursors[number].next == claim.from_offset) {
            return untouched;
        }
        let owners = destination.grouped.then(|| subscription.owners());
        let subscriptions = &mut self.catalog.get_mut(id).subscriptions;
        let mut subscription = subscriptions.remove(&name).expect("it was just read");
        let mut dealer = self.dealer(id, &name, &subscription, usize::MAX);
        let reply = dealer.hand_out(claim, &mut subscription, owners)?;
        if let (Reply::Offset(end), false) = (&reply, is_queue) {
            subscription.cursors[number].next = *end;
        }
        self.catalog.get_mut(id).subscriptions.insert(name, subscription);
        self.expire_lapsed().map(|()| reply)
    }
}

impl Dealer<'_> {
    /// `owners` is given if the queue has groups.
    fn hand_out(
        &mut self,
        claim: &Claim,
        subscription: &mut Subscription,
        owners: Option<Owners>,
    ) -> Result<Reply> {
        let (is_queue, number) = (self.destination.kind() == Kind::Queue, claim.partition as usize);
        let consumer =
            subscription.consumers.get_mut(&claim.consumer).expect("the caller has found it");
        let cursor = &mut subscription.cursors[number];
        let has_missed_returns = claim.returns != subscription.returns;
        for mut rest in spans::ranges(&claim.offsets) {
            // A purge earlier in this entry has not moved the cursor yet.
            rest.start = rest.start.max(self.destination.partitions[number].first);
            while !rest.is_empty() {
                if consumer.room() == 0 {
                    return Ok(Reply::Offset(rest.start));
                }
                let (fresh, returned) =
                    (cursor.fresh(rest.clone()), containing(&cursor.returned, rest.start));
                let source = match returned {
                    Some(span) => rest.start..rest.end.min(span.offsets().end),
                    None if fresh.start == rest.start => fresh,
                    None => {
                        rest.start += 1;
                        continue;
                    }
                };
                if let Some(owners) = &owners
                    && let Some((first, located)) =
                        self.runs.first_held(Place::new(self.id, number), source.clone())?
                    && let group = located.group(first)
                    && group != 0
                {
                    let mut earlier = cursor.returned.range(..rest.start);
                    if has_missed_returns && earlier.any(|(_, span)| span.group == group) {
                        // Its node must look at that one first.
                        return Ok(Reply::Offset(rest.start));
                    } else if owners.get(&group).is_some_and(|&owner| owner != Some(claim.consumer))
                        || (returned.is_none() && cursor.passed_groups.contains_key(&group))
                    {
                        return Ok(Reply::Stalled(rest.start));
                    }
                }
                let (past, wanted) = (returned.unwrap_or_default(), consumer.room());
                let (given, passed) =
                    self.give(claim.consumer, consumer, number, source, past, wanted)?;
                if returned.is_some() {
                    spans::cut(&mut cursor.returned, rest.start..passed);
                } else if is_queue && given > 0 {
                    let span =
                        Span { offset: passed - given, count: given as u32, ..Span::default() };
                    cursor.claimed.insert(span.offset, span);
                }
                rest.start = passed;
            }
        }
        Ok(Reply::Offset(claim.end_offset))
    }
}
