//! Random consumers.

use std::collections::BTreeMap;

use holdfast_client::proto::Settle;
use holdfast_state::format::{Barrier, command::Verb};

use super::{Simulation, mix::*, model::Reader, returning::Ending};
use crate::driver::*;

impl Simulation {
    pub fn attach(&mut self, source: Name, prefetch: u32, letter: Option<&str>) -> u64 {
        let id = match letter {
            None => self.it.attach(attach(source, prefetch)).unwrap(),
            Some(letter) => {
                self.pickies.push(Picky::attach(&mut self.it, attach(source, prefetch), letter));
                self.pickies.last().unwrap().id
            }
        };
        let (prefetch, letter) = (prefetch as usize, letter.map(Into::into));
        self.model.readers.insert(id, Reader { source, prefetch, letter, leases: BTreeMap::new() });
        id
    }

    pub fn attach_any(&mut self) {
        if self.model.mix.snooping && self.model.snooper.is_none() {
            self.model.snooper = Some((self.it.consume(SNOOP, 1000), Vec::new()));
        }
        let source =
            if self.random.u8(0..5) < 3 { QUEUE } else { self.random.choice(ALL).unwrap() };
        let letter = self.random.choice([None, Some("a"), Some("b")]).unwrap();
        let prefetch = self.random.u32(1..8);
        self.attach(
            source,
            prefetch,
            letter.filter(|_| self.model.mix.selectors && source == QUEUE),
        );
    }

    /// Has a consumer with a selector claim all that it can.
    pub fn look(&mut self, number: usize) {
        while let Some(offer) = self.pickies[number].choose(&self.it) {
            let may_go_on = self.pickies[number].claim(&mut self.it, &offer);
            self.follow();
            if !may_go_on {
                return;
            }
        }
        self.model.check_fed(self.pickies[number].id);
    }

    /// Settles each of a reader's deliveries in one of the ways, where `None` keeps it.
    pub fn settle(&mut self, reader: u64, ways: &[Option<Ending>]) {
        let mut settle = Settle::default();
        for (tag, lease) in self.model.readers[&reader].leases.clone() {
            let Some(ending) = *self.random.choice(ways).unwrap() else { continue };
            let list = match ending {
                Ending::Acked => &mut settle.ack,
                Ending::Released => &mut settle.release,
                Ending::Rejected => &mut settle.reject,
                _ => &mut settle.nack,
            };
            list.extend(tags([tag]));
            self.model.readers.get_mut(&reader).unwrap().leases.remove(&tag);
            self.model.end(lease, ending);
        }
        self.it.settle(reader, settle).unwrap();
    }

    pub fn pledge(&mut self, reader: u64) {
        let id = self.active_transaction();
        let leases = &mut self.model.readers.get_mut(&reader).unwrap().leases;
        let (tags, acks): (Vec<_>, Vec<_>) =
            leases.extract_if(.., |_, _| self.random.bool()).unzip();
        self.model.touch(id).acks.extend(acks);
        self.it.add_acks(id, reader, tags).unwrap();
    }

    pub fn leave(&mut self, reader: u64) {
        if self.random.bool() {
            self.it.detach(reader);
            self.model.leave(reader, Ending::Failed, Ending::Returned);
        } else {
            self.it.crash(reader);
            let [oldest, rest] = [true, false].map(|has_failed| Ending::Crashed { has_failed });
            self.model.leave(reader, oldest, rest);
        }
    }

    pub fn fail_over(&mut self) {
        // So that all the time until now has had a leader.
        self.it.run(Verb::Barrier(Barrier {})).unwrap();
        self.it.outage(0);
        self.model.snooper = None;
        let crashed = Ending::Crashed { has_failed: false };
        while let Some(&reader) = self.model.readers.keys().next() {
            self.model.leave(reader, crashed, crashed);
        }
    }
}
