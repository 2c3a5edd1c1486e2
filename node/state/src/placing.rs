//! Turning the accepted messages of a batch into runs.

use std::collections::BTreeMap;

use bytes::Bytes;
use holdfast_client::{
    limits,
    proto::{Header, Kind, MessageId, Receipts, header::Value},
};

use crate::{
    Lane, Machine, Standing, entry,
    format::{Run, Send, Trace, TracedHeaders},
    runs::Place,
};

/// Compaction rewrites a run for each message that it takes from it, so those runs are kept short.
const COMPACTED_RUN_MESSAGES: usize = 32;

/// What makes a batch a replay's.
#[derive(Default, Clone, Copy)]
pub struct Copies<'a> {
    /// One for each message.
    pub originals: &'a [MessageId],
    pub only_for: &'a str,
}

pub struct Batch<'a> {
    pub send: &'a Send,
    pub copies: Copies<'a>,
    pub parts: &'a dyn Fn(u32) -> Option<Bytes>,
}

impl Batch<'_> {
    fn traced_headers(&self, number: u32, names: &[String]) -> Option<TracedHeaders> {
        let short = |header: &Header| match &header.value {
            Some(Value::Text(text)) => text.len() <= limits::TRACE_HEADER_BYTES,
            Some(Value::Binary(bytes)) => bytes.len() <= limits::TRACE_HEADER_BYTES,
            _ => true,
        };
        let message = entry::read_part(&(self.parts)(self.send.first_position + number)?)?;
        let named = names
            .iter()
            .filter_map(|name| message.headers.iter().find(|header| header.name == *name));
        let mut headers: Vec<Header> = named.filter(|header| short(header)).cloned().collect();
        for header in &mut headers {
            // A slice would keep the whole entry in memory.
            if let Some(Value::Binary(bytes)) = &mut header.value {
                *bytes = Bytes::copy_from_slice(bytes);
            }
        }
        (!headers.is_empty()).then_some(TracedHeaders { headers })
    }
}

impl Machine {
    /// Puts the messages with these numbers into their partitions, and their places into the receipts.
    pub(crate) fn place(
        &mut self,
        id: u64,
        batch: &Batch,
        numbers: &[u32],
        receipts: &mut Receipts,
    ) {
        let destination = self.catalog.get(id);
        if destination.kind() == Kind::Queue {
            return self.append(Place::new(id, 0), batch, numbers, 0);
        }
        let mut by_partition: BTreeMap<usize, Vec<u32>> = BTreeMap::new();
        for (turn, &number) in (destination.accepted..).zip(numbers) {
            let hash =
                batch.send.key_hashes.get(number as usize).and_then(|hash| hash.checked_sub(1));
            let partition =
                (hash.map_or(turn, u64::from) % destination.partitions.len() as u64) as usize;
            let numbers = by_partition.entry(partition).or_default();
            receipts.partitions.push(partition as u32);
            receipts.offsets.push(destination.partitions[partition].next + numbers.len() as u64);
            numbers.push(number);
        }
        let longest =
            if self.catalog.rules(id).compact { COMPACTED_RUN_MESSAGES } else { usize::MAX };
        for (partition, numbers) in by_partition {
            numbers
                .chunks(longest)
                .for_each(|run| self.append(Place::new(id, partition), batch, run, 0));
        }
    }

    pub(crate) fn append(
        &mut self,
        place: Place,
        batch: &Batch,
        numbers: &[u32],
        first_acceptance: u64,
    ) {
        let Batch { send, copies, .. } = batch;
        let (index, now_ms, id) = (self.index(), self.cluster.now_ms, self.cluster.new_id());
        let rules = self.catalog.rules(place.destination);
        let (history_ms, trace_ms) = (rules.history_ms, rules.trace_ms);
        let standing = |number: &u32| {
            Standing::new(
                rules.force_persistent || send.non_persistent.binary_search(number).is_err(),
                history_ms > 0,
            )
            .byte()
        };
        let trace = || {
            let traced = (0..).zip(numbers).take_while(|_| !rules.trace_headers.is_empty());
            let headers = traced.filter_map(|(at, &number)| {
                Some((at, batch.traced_headers(number, &rules.trace_headers)?))
            });
            Trace { sender: self.client.clone(), headers: headers.collect(), ..Trace::default() }
                .charged(numbers.len())
        };
        let run = Run {
            id,
            time_ms: now_ms,
            positions: numbers.iter().map(|number| send.first_position + number).collect(),
            sizes: numbers.iter().map(|&number| send.sizes[number as usize]).collect(),
            fates: numbers.iter().map(standing).collect(),
            first_acceptance,
            originals: numbers
                .iter()
                .map_while(|&number| copies.originals.get(number as usize))
                .copied()
                .collect(),
            // A journal's readers get every message that its source accepts.
            only_for: if first_acceptance == 0 { copies.only_for.into() } else { String::new() },
            keys: BTreeMap::new(),
            trace: (trace_ms > 0).then(trace),
        };
        let destination = self.catalog.get_mut(place.destination);
        destination.extend_lane(Lane::History, id, now_ms, history_ms);
        destination.extend_lane(Lane::Trace, id, now_ms, trace_ms);
        self.runs.append(place, destination, index, run);
        self.stirred.insert(place.destination);
    }
}
