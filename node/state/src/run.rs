//! One run of messages: what has become of each, and the only way to change that.
//!
//! A message has a fate, which leaves `Held` once, and apart from that may be in history. Its body
//! is live while it is held or in history.

use std::ops::Range;

use holdfast_client::proto::{Fate, MessageId, Step, TraceEvent};

use crate::{
    format::{Event, KeyHash, Run, Trace, Traits},
    machine::ID_BITS,
};

const FATE: u8 = 0x0f;
const IN_HISTORY: u8 = 0x80;
/// It stays set when history ends, unless by an erase.
const ENTERED_HISTORY: u8 = 0x40;
const NON_PERSISTENT: u8 = 0x20;

/// A trace takes no further delivery beyond this many events, and this many more for each message.
const EVENTS: usize = 64;
const EVENTS_PER_MESSAGE: usize = 8;

/// What a trace counts for: its rows, each message and each event, apart from their texts.
const TRACE_BYTES: u64 = 96;
const TRACE_MESSAGE_BYTES: u64 = 5;
const TRACE_EVENT_BYTES: u64 = 20;

/// One message's byte in a run's `fates`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Standing(u8);

impl Standing {
    pub(crate) fn new(persistent: bool, history: bool) -> Self {
        Self(match (persistent, history) {
            (false, _) => NON_PERSISTENT,
            (true, false) => 0,
            (true, true) => IN_HISTORY | ENTERED_HISTORY,
        })
    }

    pub(crate) fn byte(self) -> u8 {
        self.0
    }

    pub fn fate(self) -> Fate {
        Fate::try_from(i32::from(self.0 & FATE)).unwrap_or(Fate::Lost)
    }

    pub fn is_held(self) -> bool {
        self.0 & FATE == Fate::Held as u8
    }

    pub fn in_history(self) -> bool {
        self.0 & IN_HISTORY != 0
    }

    /// Whether history has it or once had it, and it was not erased.
    pub fn entered_history(self) -> bool {
        self.0 & ENTERED_HISTORY != 0
    }

    pub fn is_persistent(self) -> bool {
        self.0 & NON_PERSISTENT == 0
    }

    /// Whether its body must stay on disk.
    pub fn is_live(self) -> bool {
        self.is_held() || self.in_history()
    }

    fn only_in_history(self) -> bool {
        self.in_history() && !self.is_held()
    }
}

impl Run {
    /// The standing of the nth message.
    pub fn standing(&self, number: usize) -> Standing {
        Standing(self.fates[number])
    }

    pub fn standings(&self) -> impl Iterator<Item = Standing> {
        self.fates.iter().map(|&byte| Standing(byte))
    }

    /// The index of the entry that made it.
    pub fn made_at(&self) -> u64 {
        self.id >> ID_BITS
    }

    pub(crate) fn traits(&self, number: usize) -> Option<&Traits> {
        self.traits.get(&(number as u32))
    }

    /// The large bodies that its messages refer to, with those messages' standings.
    pub(crate) fn large_bodies(&self) -> impl Iterator<Item = (MessageId, Standing)> {
        let each = self.traits.iter();
        each.filter_map(|(&number, traits)| Some((traits.large?, self.standing(number as usize))))
    }

    pub(crate) fn positions_where(
        &self,
        wanted: fn(Standing) -> bool,
    ) -> impl Iterator<Item = u32> {
        self.positions
            .iter()
            .zip(self.standings())
            .filter(move |(_, it)| wanted(*it))
            .map(|(&position, _)| position)
    }

    /// Roughly what it costs to read and write, in small rows.
    pub(crate) fn weight(&self) -> usize {
        1 + self.fates.len() / 64
            + (self.keys.len()
                + self.traits.len()
                + self.trace.as_ref().map_or(0, |it| it.events.len() + it.headers.len()))
                / 8
    }
}

impl Trace {
    /// Works out what a new trace of this many messages counts for.
    pub(crate) fn charged(mut self, messages: usize) -> Self {
        let headers: usize = self.headers.values().map(prost::Message::encoded_len).sum();
        self.bytes = TRACE_BYTES
            + TRACE_MESSAGE_BYTES * messages as u64
            + (self.sender.len() + headers) as u64;
        self
    }
}

/// What the changes to a run add up to.
#[derive(Default)]
pub struct Tally {
    /// The number and size of each message that is no longer held, by its new fate.
    pub removed: Vec<(Fate, Range<usize>, u64)>,
    /// The keys that those were known under, with their numbers.
    pub keys: Vec<(usize, KeyHash)>,
    pub history_bytes: i64,
    pub trace_bytes: i64,
    /// The bodies that this run no longer needs.
    pub dead_messages: u64,
    pub dead_bytes: u64,
    pub changed_a_standing: bool,
    /// Each large body whose message changed, with its standings before and after.
    pub large: Vec<(MessageId, Standing, Standing)>,
}

/// A run that is being changed.
pub struct Changing<'a> {
    run: &'a mut Run,
    first_offset: u64,
    now_ms: u64,
    tally: Tally,
}

impl<'a> Changing<'a> {
    pub fn new(run: &'a mut Run, first_offset: u64, now_ms: u64) -> Self {
        Self { run, first_offset, now_ms, tally: Tally::default() }
    }

    pub fn finish(self) -> Tally {
        self.tally
    }

    pub fn run(&self) -> &Run {
        self.run
    }

    pub fn offsets(&self) -> Range<u64> {
        self.first_offset..self.first_offset + self.run.fates.len() as u64
    }

    /// The numbers within the run of those offsets that it has.
    pub fn numbers(&self, offsets: &Range<u64>) -> Range<usize> {
        let number = |offset: u64| {
            offset.saturating_sub(self.first_offset).min(self.run.fates.len() as u64) as usize
        };
        number(offsets.start)..number(offsets.end)
    }

    /// Gives a fate to those of the messages that are still held.
    pub fn remove(&mut self, numbers: Range<usize>, fate: Fate, party: &str) {
        let mut number = numbers.start;
        while number < numbers.end {
            let (first, mut bytes) = (number, 0);
            while number < numbers.end && self.run.standing(number).is_held() {
                self.set(number, self.run.fates[number] | fate as u8);
                bytes += u64::from(self.run.sizes[number]);
                number += 1;
            }
            if first < number {
                let keys = self.run.keys.extract_if(first as u32..number as u32, |_, _| true);
                self.tally.keys.extend(keys.map(|(number, key)| (number as usize, key)));
                self.tally.removed.push((fate, first..number, bytes));
                self.push_event(
                    first..number,
                    TraceEvent { party: party.into(), ..step(step_to(fate)) },
                );
            }
            number += 1;
        }
    }

    /// Takes a message out of its destination, and out of history for good.
    pub fn destroy(&mut self, number: usize, fate: Fate, party: &str) {
        let before = self.run.standing(number);
        if before.fate() == fate {
            return;
        }
        match before.is_held() {
            true => self.remove(number..number + 1, fate, party),
            false => self.push_event(
                number..number + 1,
                TraceEvent { party: party.into(), ..step(step_to(fate)) },
            ),
        }
        self.set(number, before.0 & NON_PERSISTENT | fate as u8);
        if fate == Fate::Erased {
            self.run.trace.iter_mut().for_each(|it| _ = it.headers.remove(&(number as u32)));
            self.run.traits.entry(number as u32).and_modify(|it| it.headers = None);
        }
    }

    pub fn end_history(&mut self) {
        (0..self.run.fates.len())
            .for_each(|number| self.set(number, self.run.fates[number] & !IN_HISTORY));
    }

    pub fn end_trace(&mut self) {
        self.tally.trace_bytes -= self.run.trace.take().map_or(0, |trace| trace.bytes as i64);
    }

    pub fn set_key(&mut self, number: usize, key: KeyHash) {
        self.run.keys.insert(number as u32, key);
    }

    /// Adds a step to the messages' trace, unless a message that keeps coming back has filled it.
    pub fn record(&mut self, numbers: Range<usize>, event: TraceEvent) {
        let room = EVENTS + EVENTS_PER_MESSAGE * self.run.fates.len();
        match &mut self.run.trace {
            Some(trace) if trace.events.len() >= room => trace.truncated = true,
            _ => self.push_event(numbers, event),
        }
    }

    fn push_event(&mut self, numbers: Range<usize>, event: TraceEvent) {
        let Some(trace) = &mut self.run.trace else { return };
        let event = TraceEvent { time_ms: self.now_ms, ..event };
        let (first, count) = (numbers.start as u32, numbers.len() as u32);
        match trace.events.last_mut() {
            Some(last)
                if last.first + last.count == first && last.event.as_ref() == Some(&event) =>
            {
                last.count += count
            }
            _ => {
                let bytes =
                    TRACE_EVENT_BYTES + (event.party.len() + event.subscription.len()) as u64;
                trace.bytes += bytes;
                self.tally.trace_bytes += bytes as i64;
                trace.events.push(Event { first, count, event: Some(event) });
            }
        }
    }

    fn set(&mut self, number: usize, byte: u8) {
        let (before, after) =
            (Standing(std::mem::replace(&mut self.run.fates[number], byte)), Standing(byte));
        let size = self.run.sizes[number];
        self.tally.changed_a_standing |= before != after;
        self.tally.history_bytes += i64::from(size)
            * (i64::from(after.only_in_history()) - i64::from(before.only_in_history()));
        if let Some(body) = self.run.traits(number).and_then(|traits| traits.large) {
            self.tally.large.push((body, before, after));
        }
        if before.is_live() && !after.is_live() {
            self.tally.dead_messages += 1;
            self.tally.dead_bytes += u64::from(size);
        }
    }
}

pub fn step(step: Step) -> TraceEvent {
    TraceEvent { step: step.into(), ..TraceEvent::default() }
}

fn step_to(fate: Fate) -> Step {
    match fate {
        Fate::Held => Step::Accepted,
        Fate::Acked => Step::Acked,
        Fate::Expired => Step::Expired,
        Fate::Purged => Step::Purged,
        Fate::Lost => Step::Lost,
        Fate::Compacted => Step::Compacted,
        Fate::Erased => Step::Erased,
        Fate::DeadLettered => Step::DeadLettered,
        Fate::Moved => Step::Moved,
        Fate::Dropped => Step::Dropped,
        Fate::Released => Step::Released,
        Fate::RolledBack => Step::RolledBack,
    }
}
