//! Deciding who gets which messages. It runs at the end of every entry, on every replica, so a
//! delivery is committed with the send or ack that made it possible and costs no round of its own.

use holdfast_client::proto::{Kind, Missed, Step, TraceEvent};

use crate::{
    Effect, Machine,
    consumers::consumer_event,
    format::{Consumer, Cursor, Destination, Partition, Span, Subscription},
    runs::{Place, Runs},
    spans,
    store::Result,
};

impl Machine {
    pub(crate) fn dispatch(&mut self) -> Result<()> {
        for id in std::mem::take(&mut self.stirred) {
            if !self.catalog.contains(id) {
                continue;
            }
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
                dealer.serve(subscription)?;
            }
            destination.subscriptions = subscriptions;
        }
        Ok(())
    }
}

/// Serves one subscription.
struct Dealer<'a> {
    id: u64,
    destination: &'a mut Destination,
    name: &'a str,
    runs: &'a mut Runs,
    effects: &'a mut Vec<Effect>,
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

    /// Shares what is waiting evenly among the consumers that have room, taking them in turn.
    fn serve(&mut self, subscription: &mut Subscription) -> Result<()> {
        let Subscription { consumers, cursors, last_consumer, last_partition, .. } = subscription;
        loop {
            let mut hungry: Vec<_> =
                consumers.iter_mut().filter(|(_, consumer)| consumer.room() > 0).collect();
            if hungry.is_empty() {
                return Ok(());
            }
            let waiting: u64 = cursors
                .iter()
                .zip(&self.destination.partitions)
                .map(|(cursor, it)| cursor.waiting(it))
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
                    let Some(number) = self.next_partition(cursors, *last_partition) else {
                        return Ok(());
                    };
                    (*last_consumer, *last_partition) = (id, number as u32);
                    let given = self.deliver(id, consumer, number, &mut cursors[number], wanted)?;
                    wanted = (wanted - given).min(consumer.room());
                }
            }
        }
    }

    fn next_partition(&self, cursors: &[Cursor], last: u32) -> Option<usize> {
        let mut in_turn = (1..=cursors.len()).map(|step| (last as usize + step) % cursors.len());
        in_turn.find(|&number| {
            !cursors[number].returned.is_empty()
                || cursors[number].next < self.destination.partitions[number].next
        })
    }

    /// Delivers up to `wanted` consecutive messages of one run, returned ones first, and says how
    /// many. Always moves the cursor, if only past offsets that hold nothing.
    fn deliver(
        &mut self,
        id: u64,
        consumer: &mut Consumer,
        number: usize,
        cursor: &mut Cursor,
        wanted: u64,
    ) -> Result<u64> {
        let (place, partition) = (Place::new(self.id, number), self.destination.partitions[number]);
        let returned = cursor.returned.first_key_value().map(|(_, span)| *span);
        let source = returned.map_or(cursor.next..partition.next, |span| span.offsets());
        let held = self.runs.first_held(place, source.clone())?;

        let (mut given, mut passed) = (0, source.end);
        if let Some((_, located)) =
            held.as_ref().filter(|(_, it)| !["", self.name].contains(&it.run.only_for.as_str()))
        {
            passed = located.offsets().end.min(source.end);
        } else if let Some((first, located)) = held {
            let mut bytes = 0;
            for (offset, size) in located.held_from(first) {
                let full =
                    given == wanted || consumer.leased_bytes + bytes >= consumer.prefetch_bytes;
                if full || offset != first + given || offset == source.end {
                    break;
                }
                given += 1;
                bytes += u64::from(size);
            }
            passed = first + given;
            let deliveries = returned.map_or(0, |span| span.deliveries).saturating_add(1);
            let slice = located.slice(first..passed, deliveries);
            self.effects.push(Effect::Deliver {
                session: consumer.session,
                consumer: id,
                first_tag: consumer.next_tag,
                slice,
            });
            let event = TraceEvent {
                delivery_count: deliveries,
                ..consumer_event(Step::Delivered, &consumer.client, self.name)
            };
            let key = located.key;
            self.runs.change(key, self.destination, |run| {
                run.record(run.numbers(&(first..passed)), event)
            })?;
            let sample = self.destination.sample.get_or_insert_default();
            sample.delivered += given;
            sample.redelivered += if deliveries > 1 { given } else { 0 };
            consumer.lease(Span {
                partition: number as u32,
                offset: first,
                count: given as u32,
                deliveries,
                bytes,
            });
        }
        match returned {
            Some(_) => drop(spans::cut(&mut cursor.returned, source.start..passed)),
            None => cursor.next = passed,
        }
        Ok(given)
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

    /// The offsets that await delivery. Some may hold nothing.
    pub(crate) fn waiting(&self, partition: &Partition) -> u64 {
        partition.next - self.next
            + self.returned.values().map(|span| u64::from(span.count)).sum::<u64>()
    }
}

impl Consumer {
    fn room(&self) -> u64 {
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
