//! Walking a destination's held messages, oldest first, without touching them.

use std::{borrow::Cow, collections::BTreeMap};

use holdfast_client::proto::{Code, Failure, Kind, PeekRequest};

use crate::{
    Machine, Slice, View,
    catalog::QUEUE_SUBSCRIPTION,
    format::RunPointer,
    runs::{Located, Place},
    spans::Spans,
    store::{Result, schema},
};

/// A walk over one view.
pub struct Peek {
    view: View,
    destination: u64,
    /// The next run of each partition that has one, by log index and partition, with the offset to go on from.
    heads: BTreeMap<(u64, u32), (RunPointer, u64)>,
    /// A queue's delivered messages, with the count that each would show.
    delivered: Spans,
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
        let mut delivered = Spans::new();
        if let Some(queue) = destination.subscriptions.get(QUEUE_SUBSCRIPTION) {
            delivered.extend(queue.unsettled().map(|span| (span.offset, *span)));
            for offset in queue.cursors[0].returned.keys() {
                delivered.entry(*offset).and_modify(|span| span.deliveries += 1);
            }
        }
        let (kind, journal_of) = (destination.kind(), destination.journal_of.clone());
        let mut peek =
            Peek { view, destination: id, heads: BTreeMap::new(), delivered, kind, journal_of };
        for (number, partition) in (0..).zip(&destination.partitions) {
            if request.partition.is_none_or(|wanted| wanted == number) {
                peek.seek(number, partition.first.max(request.from_offset))?;
            }
        }
        Ok(Ok(peek))
    }
}

impl Peek {
    /// The next messages, at most `limit` of them; `None` at the end.
    pub fn next(&mut self, limit: u64) -> Result<Option<Slice>> {
        while let Some(((_, partition), (pointer, from))) = self.heads.pop_first() {
            let place = Place { destination: self.destination, partition };
            let key = place.run(pointer);
            let run = self.view.get(schema::RUNS, &key.encode())?.ok_or_else(|| key.missing())?;
            let located = Located { key, run: Cow::Owned(run) };
            let Some((first, _)) = located.held_from(from).next() else {
                self.seek(partition, located.offsets().end)?;
                continue;
            };
            let count = self.delivery_count(first);
            let alike = |&(offset, (held, _)): &(u64, (u64, u32))| {
                offset == held && self.delivery_count(held) == count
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
            self.heads.insert((pointer.index, partition), (pointer, offset));
        }
        Ok(())
    }

    fn delivery_count(&self, offset: u64) -> u32 {
        let span = self.delivered.range(..=offset).next_back().map(|(_, span)| span);
        span.filter(|span| span.offsets().contains(&offset)).map_or(1, |span| span.deliveries)
    }
}
