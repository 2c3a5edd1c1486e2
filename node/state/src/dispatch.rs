//! Deciding who gets which messages. It runs at the end of every entry, on every replica, so a
//! delivery is committed with the send or ack that made it possible and costs no round of its own.

use std::ops::Range;

use holdfast_client::proto::{Kind, Missed, Step, TraceEvent};

use crate::{
    Effect, Machine,
    consumers::consumer_event,
    format::{Consumer, Cursor, Destination, Partition, Span, Subscription},
    priorities,
    runs::{ENTRY_WORK, Place, Runs},
    spans,
    store::Result,
};

/// With this many spans waiting out a delay, a partition delivers nothing new: they are in memory.
const DELAYED_SPANS: usize = 10_000;

impl Machine {
    pub(crate) fn dispatch(&mut self) -> Result<()> {
        let mut in_turn = std::mem::take(&mut self.cluster.undealt);
        in_turn.iter().for_each(|id| _ = self.stirred.remove(id));
        let (work_limit, mut cut_short) = (self.runs.work() + ENTRY_WORK, None);
        let mut undealt = std::collections::BTreeSet::new();
        // A turn can stir others, by a dead letter for one, but only while there is time.
        loop {
            in_turn.extend(std::mem::take(&mut self.stirred));
            in_turn.retain(|&id| self.catalog.contains(id) && !undealt.contains(&id));
            if in_turn.is_empty() {
                break;
            }
            for id in std::mem::take(&mut in_turn) {
                let has_time = self.runs.work() < work_limit;
                self.take_turn_of(id, has_time, work_limit)?;
                if self.runs.work() >= work_limit {
                    undealt.insert(id);
                    match has_time {
                        true => cut_short = Some(id),
                        false => self.cluster.undealt.push(id),
                    }
                }
            }
        }
        // It has had its turn, and goes last.
        self.cluster.undealt.extend(cut_short);
        Ok(())
    }

    fn take_turn_of(&mut self, id: u64, has_time: bool, work_limit: usize) -> Result<()> {
        if has_time {
            self.wake(id, work_limit)?;
            self.unblock(id, work_limit)?;
        }
        self.stirred.remove(&id);
        let destination = self.catalog.get_mut(id);
        destination.note_use(self.cluster.led_ms);
        destination.grouped &= destination.messages() > 0;
        let mut subscriptions = std::mem::take(&mut destination.subscriptions);
        for (name, subscription) in &mut subscriptions {
            let mut dealer = self.dealer(id, name, subscription, work_limit);
            let grouped = dealer.destination.grouped;
            let mut served =
                subscription.consumers.iter().filter(|(id, _)| dealer.audience.includes(**id));
            if !grouped || served.all(|(_, it)| it.selective) {
                subscription.rewind();
            }
            dealer.overtake(subscription);
            match grouped {
                true => dealer.serve_groups(subscription)?,
                false => dealer.serve(subscription)?,
            }
            dealer.rouse(subscription);
        }
        self.catalog.get_mut(id).subscriptions = subscriptions;
        self.expire_lapsed()
    }

    pub(crate) fn expire_lapsed(&mut self) -> Result<()> {
        let lapsed = std::mem::take(&mut self.lapsed);
        lapsed
            .into_iter()
            .try_for_each(|(place, offsets)| self.expire_now(place, offsets).map(drop))
    }

    /// Which of a subscription's consumers may be delivered to.
    pub(crate) fn audience(&self, id: u64, subscription: &Subscription) -> Audience {
        let rules = self.catalog.rules(id);
        match subscription.consumers.keys().next() {
            _ if rules.paused || self.cluster.cold_start.is_some() => Audience::Nobody,
            Some(&first) if rules.exclusive => Audience::Only(first),
            _ => Audience::All,
        }
    }

    /// For a subscription that has been taken out of its destination.
    pub(crate) fn dealer<'a>(
        &'a mut self,
        id: u64,
        name: &'a str,
        subscription: &Subscription,
        work_limit: usize,
    ) -> Dealer<'a> {
        let audience = self.audience(id, subscription);
        let (destination, rules) = self.catalog.with_rules(id);
        Dealer {
            id,
            is_topic: destination.kind() == Kind::Topic,
            destination,
            name,
            audience,
            ack_timeout_ms: rules.redelivery.ack_timeout_ms,
            work_limit,
            runs: &mut self.runs,
            effects: &mut self.effects,
            lapsed: &mut self.lapsed,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    All,
    Only(u64),
    Nobody,
}

impl Audience {
    pub fn includes(self, consumer: u64) -> bool {
        self == Self::All || self == Self::Only(consumer)
    }
}

/// Serves one subscription.
pub struct Dealer<'a> {
    pub id: u64,
    pub destination: &'a mut Destination,
    pub runs: &'a mut Runs,
    name: &'a str,
    is_topic: bool,
    audience: Audience,
    ack_timeout_ms: u64,
    work_limit: usize,
    effects: &'a mut Vec<Effect>,
    lapsed: &'a mut Vec<(Place, Range<u64>)>,
}

impl Dealer<'_> {
    pub(crate) fn has_time(&self) -> bool {
        self.runs.work() < self.work_limit
    }

    /// Whether a consumer would take the next message, whatever it is.
    pub(crate) fn is_hungry(&self, id: u64, consumer: &Consumer) -> bool {
        consumer.room() > 0 && (self.is_topic || !consumer.selective) && self.audience.includes(id)
    }

    /// Moves cursors that retention or a purge has passed, and tells a topic's consumers. Leases
    /// stay until they are settled: freeing them would feed a stuck consumer for ever.
    fn overtake(&mut self, subscription: &mut Subscription) {
        for (number, (cursor, partition)) in
            subscription.cursors.iter_mut().zip(&self.destination.partitions).enumerate()
        {
            let overtaken = spans::cut(&mut cursor.delayed, 0..partition.first);
            cursor.returned.extend(overtaken.into_iter().map(|span| (span.offset, span)));
            let oldest =
                cursor.returned.keys().next().map_or(cursor.next, |&it| it.min(cursor.next));
            if oldest >= partition.first {
                continue;
            }
            let returned = spans::cut(&mut cursor.returned, oldest..partition.first);
            let end = returned
                .last()
                .filter(|_| cursor.next >= partition.first)
                .map_or(partition.first, |it| it.offsets().end);
            cursor.next = cursor.next.max(partition.first);
            spans::cut(&mut cursor.claimed, 0..cursor.next);
            if self.is_topic {
                cursor.missed_first = cursor
                    .missed(number)
                    .map_or(oldest, |earlier| earlier.first_offset.min(oldest));
                cursor.missed_end = cursor.missed_end.max(end);
                let missed =
                    Missed { partition: number as u32, first_offset: oldest, end_offset: end };
                let consumers = subscription.consumers.iter();
                self.effects.extend(consumers.map(|(&consumer, it)| Effect::Missed {
                    session: it.session,
                    consumer,
                    missed,
                }));
            }
        }
    }

    /// Tells the nodes of consumers with selectors to look.
    fn rouse(&mut self, subscription: &Subscription) {
        let hungry = subscription
            .consumers
            .iter()
            .filter(|&(&id, it)| it.selective && it.room() > 0 && self.audience.includes(id));
        self.effects.extend(
            hungry.map(|(&consumer, it)| Effect::Offered { session: it.session, consumer }),
        );
    }

    /// Shares what is waiting evenly among the consumers that have room, taking them in turn. Under
    /// a topic subscription's selector that is only what has been returned, which has matched.
    fn serve(&mut self, subscription: &mut Subscription) -> Result<()> {
        let Subscription { consumers, cursors, last_consumer, last_partition, selector, .. } =
            subscription;
        let ends = cursors.iter().zip(&self.destination.partitions);
        let ends: Vec<u64> =
            ends.map(|(it, of)| if selector.is_empty() { it.fresh_end(of) } else { 0 }).collect();
        loop {
            let mut hungry: Vec<_> =
                consumers.iter_mut().filter(|(id, it)| self.is_hungry(**id, it)).collect();
            let waiting: u64 = cursors
                .iter()
                .zip(&ends)
                .take_while(|_| !hungry.is_empty())
                .map(|(it, &end)| it.waiting(end))
                .sum();
            if waiting == 0 {
                return Ok(());
            }
            let served = hungry.partition_point(|(id, _)| **id <= *last_consumer);
            hungry.rotate_left(served);
            let share = waiting.div_ceil(hungry.len() as u64);
            for (&id, consumer) in hungry {
                let mut wanted = share.min(consumer.room());
                while wanted > 0 {
                    let mut in_turn = (1..=cursors.len())
                        .map(|step| (*last_partition as usize + step) % cursors.len());
                    let has_any = |&number: &usize| {
                        !cursors[number].returned.is_empty() || cursors[number].next < ends[number]
                    };
                    let next = match self.is_topic {
                        true => in_turn.find(has_any),
                        false => priorities::in_order(cursors.len()).find(has_any),
                    };
                    let Some(number) = next.filter(|_| self.has_time()) else {
                        return Ok(());
                    };
                    (*last_consumer, *last_partition) = (id, number as u32);
                    let given = self.deliver(id, consumer, number, &mut cursors[number], wanted)?;
                    wanted = (wanted - given).min(consumer.room());
                }
            }
        }
    }

    /// Delivers up to `wanted` messages, returned ones first, and says how many. Always moves the
    /// cursor, if only past offsets that hold nothing.
    fn deliver(
        &mut self,
        id: u64,
        consumer: &mut Consumer,
        number: usize,
        cursor: &mut Cursor,
        wanted: u64,
    ) -> Result<u64> {
        let given;
        if let Some(&returned) = cursor.returned.values().next() {
            let passed;
            (given, passed) =
                self.give(id, consumer, number, returned.offsets(), returned, wanted)?;
            spans::cut(&mut cursor.returned, returned.offset..passed);
        } else {
            let fresh = cursor.fresh(0..self.destination.partitions[number].next);
            (given, cursor.next) =
                self.give(id, consumer, number, fresh, Span::default(), wanted)?;
            spans::cut(&mut cursor.claimed, 0..cursor.next);
        }
        Ok(given)
    }

    /// Leases up to `wanted` consecutive messages of one run and one group among the offsets, which
    /// have the `past` given. Returns how many, and the offset that it has passed up to.
    pub fn give(
        &mut self,
        id: u64,
        consumer: &mut Consumer,
        number: usize,
        offsets: Range<u64>,
        past: Span,
        wanted: u64,
    ) -> Result<(u64, u64)> {
        let Some((first, located)) =
            self.runs.first_held(Place::new(self.id, number), offsets.clone())?
        else {
            return Ok((0, offsets.end));
        };
        if !["", self.name].contains(&located.run.only_for.as_str()) {
            let (passed, weight) = (located.offsets().end.min(offsets.end), located.run.weight());
            self.runs.add_work(weight);
            return Ok((0, passed));
        }
        let (now_ms, group) = (self.runs.now_ms, located.group(first));
        if located.has_expired(first, now_ms) {
            let expired = located
                .consecutive(first..offsets.end)
                .take_while(|&it| located.has_expired(it, now_ms));
            let (place, end, weight) =
                (located.key.place, first + expired.count() as u64, located.run.weight());
            self.runs.add_work(weight);
            self.lapsed.extend((!self.is_topic).then_some((place, first..end)));
            return Ok((0, end));
        }
        let is_plain = located.run.traits.is_empty();
        let (mut given, mut bytes) = (0, 0);
        for (offset, size) in located.held_from(first) {
            let full = given == wanted || consumer.leased_bytes + bytes >= consumer.prefetch_bytes;
            let alike = is_plain
                || (located.group(offset) == group && !located.has_expired(offset, now_ms));
            if full || !alike || offset != first + given || offset == offsets.end {
                break;
            }
            given += 1;
            bytes += u64::from(size);
        }
        let span = Span {
            partition: number as u32,
            offset: first,
            count: given as u32,
            deliveries: past.deliveries.saturating_add(1),
            failures: past.failures,
            bytes,
            group,
            due_ms: if self.ack_timeout_ms == 0 {
                0
            } else {
                now_ms.saturating_add(self.ack_timeout_ms)
            },
            ..Span::default()
        };
        if span.due_ms > 0 {
            self.destination.wake_by(span.due_ms, now_ms);
        }
        let (key, slice) = (located.key, located.slice(span.offsets(), span.deliveries));
        self.effects.push(Effect::Deliver {
            session: consumer.session,
            consumer: id,
            first_tag: consumer.next_tag,
            slice,
        });
        let event = TraceEvent {
            delivery_count: span.deliveries,
            ..consumer_event(Step::Delivered, &consumer.client, self.name)
        };
        self.runs
            .change(key, self.destination, |run| run.record(run.numbers(&span.offsets()), event))?;
        let sample = self.destination.sample.get_or_insert_default();
        sample.delivered += given;
        sample.redelivered += if past.deliveries > 0 { given } else { 0 };
        consumer.lease(span);
        Ok((given, first + given))
    }
}

impl Cursor {
    pub(crate) fn missed(&self, partition: usize) -> Option<Missed> {
        let missed = Missed {
            partition: partition as u32,
            first_offset: self.missed_first,
            end_offset: self.missed_end,
        };
        (missed.first_offset < missed.end_offset).then_some(missed)
    }

    /// Where the offsets end that may be delivered for the first time.
    pub(crate) fn fresh_end(&self, partition: &Partition) -> u64 {
        if self.delayed.len() < DELAYED_SPANS { partition.next } else { self.next }
    }

    /// The offsets that are returned, or new and below `end`. Some may hold nothing.
    pub(crate) fn waiting(&self, end: u64) -> u64 {
        end.saturating_sub(self.next) + spans::messages(self.returned.values())
    }
}

impl Consumer {
    pub(crate) fn room(&self) -> u64 {
        if self.leased_bytes >= self.prefetch_bytes {
            return 0;
        }
        u64::from(self.prefetch.saturating_sub(self.leased)).min(self.remaining.unwrap_or(u64::MAX))
    }

    fn lease(&mut self, span: Span) {
        self.leases.insert(self.next_tag, span);
        self.next_tag += u64::from(span.count);
        self.leased += span.count;
        self.leased_bytes += span.bytes;
        self.remaining = self.remaining.map(|remaining| remaining - u64::from(span.count));
    }
}
