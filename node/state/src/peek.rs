//! Walking a destination's held messages, oldest first, without touching them.

use std::{borrow::Cow, collections::BTreeMap};

use holdfast_client::proto::{Code, Failure, Kind, PeekRequest};

use crate::{
    Machine, Slice, View,
    catalog::QUEUE_SUBSCRIPTION,
    format::{RunPointer, Span},
    priorities,
    runs::{Located, Place},
    shelves,
    spans::{self, Spans},
    store::{Result, schema},
};

/// A walk over one view.
pub struct Peek {
    view: View,
    /// The destination's id.
    pub destination: u64,
    /// The next run of each partition that has one, by priority, log index and partition, with the offset to go on from.
    heads: BTreeMap<(usize, u64, u32), (RunPointer, u64)>,
    /// A queue's delivered messages, by partition, with the count that each would show.
    delivered: BTreeMap<u32, Spans>,
    /// Those of them that are in flight.
    in_flight: BTreeMap<u32, Spans>,
    skips_in_flight: bool,
    pub kind: Kind,
    pub journal_of: String,
}

impl Machine {
    /// Starts a walk over the state as it is now.
    pub fn peek(&mut self, request: &PeekRequest) -> Result<Result<Peek, Failure>> {
        let id = match self.catalog.find(&request.name, request.kind()) {
            Ok(id) => id,
            Err(failure) => return Ok(Err(failure)),
        };
        let view = self.view()?;
        let destination = self.catalog.get(id);
        if let Some(number) =
            request.partition.filter(|&number| number as usize >= destination.partitions.len())
        {
            return Ok(Err(Failure::new(
                Code::NotFound,
                format!("{} has no partition {number}", destination.title()),
            )));
        }
        let [mut delivered, mut in_flight] = [(); 2].map(|()| BTreeMap::<u32, Spans>::new());
        if let Some(queue) = destination.subscriptions.get(QUEUE_SUBSCRIPTION) {
            for span in queue.in_flight() {
                in_flight.entry(span.partition).or_default().insert(span.offset, *span);
            }
            let next = queue.given_back().map(|it| Span { deliveries: it.deliveries + 1, ..*it });
            for span in queue.in_flight().copied().chain(next) {
                delivered.entry(span.partition).or_default().insert(span.offset, span);
            }
        }
        let (kind, journal_of) = (destination.kind(), destination.journal_of.clone());
        let mut peek = Peek {
            view,
            destination: id,
            heads: BTreeMap::new(),
            delivered,
            in_flight,
            skips_in_flight: false,
            kind,
            journal_of,
        };
        for (number, partition) in destination.all_partitions() {
            let wanted = match request.scheduled {
                true => number == shelves::SCHEDULED,
                false => {
                    !shelves::is_shelf(number) && request.partition.is_none_or(|it| it == number)
                }
            };
            if wanted {
                peek.seek(number, partition.first.max(request.from_offset))?;
            }
        }
        Ok(Ok(peek))
    }
}

impl Peek {
    /// Leaves out what a queue's consumers have.
    pub fn pass_over_in_flight(&mut self) {
        self.skips_in_flight = true;
    }

    /// The next messages, at most `limit` of them; `None` at the end.
    pub fn next(&mut self, limit: u64) -> Result<Option<Slice>> {
        while let Some(((_, _, partition), (pointer, from))) = self.heads.pop_first() {
            let place = Place { destination: self.destination, partition };
            let key = place.run(pointer);
            let run = self.view.get(schema::RUNS, &key.encode())?.ok_or_else(|| key.missing())?;
            let located = Located { key, run: Cow::Owned(run) };
            let shown = |offset: u64| {
                let skipped = self.in_flight.get(&partition).filter(|_| self.skips_in_flight);
                skipped.is_none_or(|spans| spans::containing(spans, offset).is_none())
            };
            let Some((first, _)) = located.held_from(from).find(|&(offset, _)| shown(offset))
            else {
                self.seek(partition, located.offsets().end)?;
                continue;
            };
            let count = self.delivery_count(partition, first);
            let alike = |&(offset, (held, _)): &(u64, (u64, u32))| {
                offset == held && shown(held) && self.delivery_count(partition, held) == count
            };
            let length = (first..first.saturating_add(limit))
                .zip(located.held_from(first))
                .take_while(alike)
                .count();
            self.seek(partition, first + length as u64)?;
            return Ok(Some(located.slice(first..first + length as u64, count)));
        }
        Ok(None)
    }

    fn seek(&mut self, partition: u32, offset: u64) -> Result<()> {
        let place = Place { destination: self.destination, partition };
        let next = self
            .view
            .scan(schema::OFFSETS, place.offset_key(offset)..=place.offset_key(u64::MAX))
            .next();
        if let Some((_, pointer)) = next.transpose()? {
            let rank = if self.kind == Kind::Queue { priorities::rank(partition) } else { 0 };
            self.heads.insert((rank, pointer.index, partition), (pointer, offset));
        }
        Ok(())
    }

    fn delivery_count(&self, partition: u32, offset: u64) -> u32 {
        let span = self.delivered.get(&partition).and_then(|it| spans::containing(it, offset));
        span.map_or(1, |span| span.deliveries)
    }
}
