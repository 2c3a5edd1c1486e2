//! Deciding who gets which messages. It runs at the end of every entry, on every replica, so a
//! delivery is committed with the send or ack that made it possible and costs no round of its own.

use std::ops::Range;

use holdfast_client::proto::{Kind, Missed, Step, TraceEvent};

use crate::{
    Effect, Machine,
    consumers::consumer_event,
    format::{Consumer, Cursor, Destination, Span, Subscription},
    runs::{ENTRY_WORK, Place, Runs},
    spans,
    store::Result,
};

impl Machine {
    pub(crate) fn dispatch(&mut self) -> Result<()> {
        let mut stirred = std::mem::take(&mut self.stirred);
        let mut in_turn = std::mem::take(&mut self.cluster.undealt);
        in_turn.iter().for_each(|id| _ = stirred.remove(id));
        in_turn.extend(stirred);
        in_turn.retain(|&id| self.catalog.contains(id));
        let (work_limit, mut cut_short) = (self.runs.work() + ENTRY_WORK, None);
        for id in in_turn {
            let has_time = self.runs.work() < work_limit;
            let destination = self.catalog.get_mut(id);
            let is_topic = destination.kind() == Kind::Topic;
            let mut subscriptions = std::mem::take(&mut destination.subscriptions);
            for (name, subscription) in &mut subscriptions {
                let mut dealer = Dealer {
                    id,
                    destination,
                    name,
                    runs: &mut self.runs,
                    effects: &mut self.effects,
                };
                dealer.overtake(subscription, is_topic);
                dealer.serve(subscription, is_topic, work_limit)?;
                dealer.rouse(subscription);
            }
            destination.subscriptions = subscriptions;
            if !has_time {
                self.cluster.undealt.push(id);
            } else if self.runs.work() >= work_limit {
                cut_short = Some(id);
            }
        }
        // It has had its turn, and goes last.
        self.cluster.undealt.extend(cut_short);
        Ok(())
    }
}

/// Serves one subscription.
pub struct Dealer<'a> {
    pub id: u64,
    pub destination: &'a mut Destination,
    pub name: &'a str,
    pub runs: &'a mut Runs,
    pub effects: &'a mut Vec<Effect>,
}

impl Dealer<'_> {
    /// Moves cursors that retention or a purge has passed, and tells a topic's consumers. Leases
    /// stay until they are settled: freeing them would feed a stuck consumer for ever.
    fn overtake(&mut self, subscription: &mut Subscription, is_topic: bool) {
        for (number, (cursor, partition)) in
            subscription.cursors.iter_mut().zip(&self.destination.partitions).enumerate()
        {
            let oldest = cursor.returned.keys().next().copied().unwrap_or(cursor.next);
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
            if is_topic {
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
        let hungry = subscription.consumers.iter().filter(|(_, it)| it.selective && it.room() > 0);
        self.effects.extend(
            hungry.map(|(&consumer, it)| Effect::Offered { session: it.session, consumer }),
        );
    }

    /// Shares what is waiting evenly among the consumers that have room, taking them in turn. Under
    /// a topic subscription's selector that is only what has been returned, which has matched.
    fn serve(
        &mut self,
        subscription: &mut Subscription,
        is_topic: bool,
        work_limit: usize,
    ) -> Result<()> {
        let Subscription { consumers, cursors, last_consumer, last_partition, selector, .. } =
            subscription;
        let ends: Vec<u64> = self
            .destination
            .partitions
            .iter()
            .map(|it| if selector.is_empty() { it.next } else { 0 })
            .collect();
        loop {
            let mut hungry: Vec<_> = consumers
                .iter_mut()
                .filter(|(_, it)| it.room() > 0 && (is_topic || !it.selective))
                .collect();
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
                    let next = in_turn.find(|&number| {
                        !cursors[number].returned.is_empty() || cursors[number].next < ends[number]
                    });
                    let Some(number) = next.filter(|_| self.runs.work() < work_limit) else {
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
                self.give(id, consumer, number, returned.offsets(), returned.deliveries, wanted)?;
            spans::cut(&mut cursor.returned, returned.offset..passed);
        } else {
            let fresh = cursor.fresh(0..self.destination.partitions[number].next);
            (given, cursor.next) = self.give(id, consumer, number, fresh, 0, wanted)?;
            spans::cut(&mut cursor.claimed, 0..cursor.next);
        }
        Ok(given)
    }

    /// Leases up to `wanted` consecutive messages of one run among the offsets, which have had
    /// `deliveries` so far. Returns how many, and the offset that it has passed up to.
    pub fn give(
        &mut self,
        id: u64,
        consumer: &mut Consumer,
        number: usize,
        offsets: Range<u64>,
        deliveries: u32,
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
        let (mut given, mut bytes) = (0, 0);
        for (offset, size) in located.held_from(first) {
            let full = given == wanted || consumer.leased_bytes + bytes >= consumer.prefetch_bytes;
            if full || offset != first + given || offset == offsets.end {
                break;
            }
            given += 1;
            bytes += u64::from(size);
        }
        let span = Span {
            partition: number as u32,
            offset: first,
            count: given as u32,
            deliveries: deliveries.saturating_add(1),
            bytes,
        };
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
        sample.redelivered += if deliveries > 0 { given } else { 0 };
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

    /// The offsets that are returned, or new and below `end`. Some may hold nothing.
    pub(crate) fn waiting(&self, end: u64) -> u64 {
        end.saturating_sub(self.next)
            + self.returned.values().map(|span| u64::from(span.count)).sum::<u64>()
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
