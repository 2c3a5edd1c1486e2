//! Random commands against a model that keeps one record for each message, and against a replica
//! that commits, crashes and replays at random. `HOLDFAST_SEED` replays one seed.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use holdfast_client::proto::{Attach, Kind, Message, MessageId, Settle};
use holdfast_state::{
    Machine,
    format::{Digest, Erase, Numbering, change, command::Verb},
};

use crate::driver::*;

const SEEDS: u64 = 16;
const STEPS: usize = 500;
const QUEUE_LIMIT: usize = 40;
const WINDOW_MS: u64 = 5000;
const RETENTION_MS: u64 = 20_000;
const RETENTION_BYTES: usize = 150;
/// Every body is this long.
const BODY_BYTES: usize = 5;

#[derive(Default)]
struct Kept {
    time_ms: u64,
    deliveries: u32,
    leased: bool,
    acked: bool,
}

struct Reader {
    source: &'static str,
    prefetch: usize,
    leases: BTreeMap<u64, String>,
}

/// Bodies are rising numbers, so a destination's order is theirs.
#[derive(Default)]
struct Model {
    held: BTreeMap<&'static str, BTreeMap<String, Kept>>,
    readers: BTreeMap<u64, Reader>,
    journaling: bool,
    duplicate_ids: BTreeMap<(&'static str, String), u64>,
    sent: usize,
    /// Each body in history, with its deadline.
    history: BTreeMap<String, u64>,
    history_ms: u64,
}

impl Model {
    fn of(&mut self, name: &'static str) -> &mut BTreeMap<String, Kept> {
        self.held.entry(name).or_default()
    }

    fn accept(&mut self, to: &'static str, message: &Message, now_ms: u64) {
        let id = (to, message.duplicate_id.clone());
        let duplicate = !id.1.is_empty()
            && self.duplicate_ids.get(&id).is_some_and(|&at| now_ms < at + WINDOW_MS);
        if duplicate || (to == "q" && self.of(to).len() >= QUEUE_LIMIT) {
            return;
        }
        self.duplicate_ids.insert(id, now_ms);
        let body = String::from_utf8(message.body.clone().unwrap().into()).unwrap();
        if self.history_ms > 0 && !message.non_persistent {
            self.history.insert(body.clone(), now_ms + self.history_ms);
        }
        for name in
            [Some(to), (to == "q" && self.journaling).then_some("JOURNAL_q")].into_iter().flatten()
        {
            self.of(name).insert(body.clone(), Kept { time_ms: now_ms, ..Kept::default() });
        }
    }

    /// Ends a lease. `change` says what that does to the message.
    fn settle(&mut self, reader: u64, tag: u64, change: impl Fn(&mut Kept)) {
        let reader = self.readers.get_mut(&reader).unwrap();
        let (source, body) = (reader.source, reader.leases.remove(&tag).unwrap());
        if let Some(kept) = self.of(source).get_mut(&body) {
            kept.leased = false;
            change(kept);
        }
        self.of(source).retain(|_, kept| source == "t" || !kept.acked);
    }

    fn leave(&mut self, reader: u64) {
        for tag in self.readers[&reader].leases.keys().copied().collect::<Vec<_>>() {
            self.settle(reader, tag, |_| {});
        }
        self.readers.remove(&reader);
    }

    fn retain(&mut self, now_ms: u64) {
        self.history.retain(|_, until_ms| *until_ms > now_ms);
        let topic = self.of("t");
        while topic.values().next().is_some_and(|oldest| {
            oldest.acked
                && (oldest.time_ms + RETENTION_MS <= now_ms
                    || topic.len() * BODY_BYTES > RETENTION_BYTES)
        }) {
            topic.pop_first();
        }
    }

    /// Checks the deliveries that the machine chose, and that it left nobody waiting in vain.
    fn check_deliveries(&mut self, it: &mut Driver) {
        for (id, reader) in &mut self.readers {
            for delivered in it.take(*id) {
                let kept = self
                    .held
                    .get_mut(reader.source)
                    .unwrap()
                    .get_mut(&delivered.body)
                    .expect("it is held");
                assert!(!kept.leased && !kept.acked, "{delivered:?} was not free");
                (kept.leased, kept.deliveries) = (true, kept.deliveries + 1);
                assert_eq!(delivered.count, kept.deliveries);
                assert!(reader.leases.insert(delivered.tag, delivered.body).is_none());
            }
            assert!(reader.leases.len() <= reader.prefetch);
        }
        for reader in self.readers.values().filter(|reader| reader.leases.len() < reader.prefetch) {
            assert!(
                self.held[reader.source].values().all(|kept| kept.leased || kept.acked),
                "a consumer starves"
            );
        }
        assert!(it.delivered.is_empty());
    }
}

struct Simulation {
    random: Rng,
    it: Driver,
    model: Model,
    numbering: Numbering,
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let (mut it, mut model) = (Driver::new(), Model::default());
        it.defaults(&format!("duplicate-window={WINDOW_MS}ms")).unwrap();
        it.create(Kind::Queue, "q", &format!("max-messages={QUEUE_LIMIT} journaling=on")).unwrap();
        it.create(
            Kind::Topic,
            "t",
            &format!("retention={RETENTION_MS}ms retention-bytes={RETENTION_BYTES}"),
        )
        .unwrap();
        let subscriber = it.attach(Self::attach("t", 1)).unwrap();
        it.detach(subscriber);
        model.journaling = true;
        model.held = ["q", "JOURNAL_q", "t"].map(|name| (name, BTreeMap::new())).into();
        let numbering =
            Numbering { producer: it.open_producer(0).unwrap(), sequence: 0, answered: 0 };
        Self { random: Rng::with_seed(seed), it, model, numbering }
    }

    fn attach(source: &str, prefetch: u32) -> Attach {
        let mut attach = if source == "t" {
            Attach { prefetch, ..durable("t", "s") }
        } else {
            from_queue(source, prefetch)
        };
        attach.subscription.iter_mut().for_each(|subscription| subscription.shared = true);
        attach
    }

    fn step(&mut self) {
        let Self { random, it, model, .. } = self;
        let name = random.choice(["q", "JOURNAL_q", "t"]).unwrap();
        let reader = random.choice(model.readers.keys().copied());
        it.now_ms += random.u64(0..300);
        match (random.u8(0..100), reader) {
            (0..30, _) => self.send(),
            (30..70, Some(reader)) => self.settle(reader),
            (70..76, Some(reader)) => {
                it.detach(reader);
                model.leave(reader);
            }
            (76..78, _) => {
                it.entry(None);
                it.open_session();
                model
                    .readers
                    .keys()
                    .copied()
                    .collect::<Vec<_>>()
                    .into_iter()
                    .for_each(|reader| model.leave(reader));
            }
            (78..80, _) => {
                model.journaling = random.bool();
                it.edit("q", &format!("journaling={}", model.journaling)).unwrap();
            }
            (80, _) if name != "t" => {
                it.change(change::Verb::Purge(target(name))).unwrap();
                model.of(name).clear();
            }
            (81..90, _) => {
                it.pass(random.u64(0..4000));
                model.retain(it.now_ms);
                let live: BTreeSet<String> = it
                    .live()
                    .iter()
                    .map(|id| it.bodies[&(id.index, id.position)].clone())
                    .collect();
                let held = model.held.values().flat_map(|held| held.keys());
                assert_eq!(live, held.chain(model.history.keys()).cloned().collect());
                assert_eq!(
                    it.history("#"),
                    model.history.keys().cloned().collect::<Vec<_>>().join(" ")
                );
                let alone = model.history.keys().filter(|body| {
                    !["q", "t"].iter().any(|name| model.held[name].contains_key(*body))
                });
                assert_eq!(
                    it.show("q").history_bytes + it.show("t").history_bytes,
                    (alone.count() * BODY_BYTES) as u64
                );
                let proof = it.prove("q");
                assert_eq!(
                    proof.accepted,
                    proof.held
                        + proof.consumed
                        + proof.removed
                        + proof.erased
                        + proof.sent_while_off
                );
                assert_eq!(
                    (proof.held, proof.problems),
                    (model.held["JOURNAL_q"].len() as u64, vec![])
                );
            }
            (90..94, _) => {
                model.history_ms = random.choice([0, 3000, 30_000]).unwrap();
                it.defaults(&format!(
                    "history={}ms trace={}s",
                    model.history_ms,
                    random.u8(0..3) * 10
                ))
                .unwrap();
            }
            (94, _) => {
                // Only a queue's: the model has no place for the offsets that a topic would skip.
                let Some(body) = random.choice(model.held["JOURNAL_q"].keys().cloned()) else {
                    return;
                };
                let ids = it.bodies.iter().filter(|(_, each)| **each == body);
                let messages =
                    ids.map(|(&(index, position), _)| MessageId { index, position }).collect();
                it.run(Verb::Erase(Erase { messages })).unwrap();
                model.history.remove(&body);
                model.held.values_mut().for_each(|held| _ = held.remove(&body));
            }
            _ => {
                let prefetch = random.u32(1..12);
                let id = it.attach(Self::attach(name, prefetch)).unwrap();
                model.readers.insert(
                    id,
                    Reader { source: name, prefetch: prefetch as usize, leases: BTreeMap::new() },
                );
            }
        }
        self.model.check_deliveries(&mut self.it);
        for (name, held) in &self.model.held {
            let shown = self.it.show(name);
            assert_eq!(
                (shown.messages, shown.bytes),
                (held.len() as u64, (held.len() * BODY_BYTES) as u64),
                "{name}"
            );
            assert_eq!(
                shown.oldest_timestamp_ms,
                held.values().next().map_or(0, |kept| kept.time_ms),
                "{name}"
            );
            if self.random.u8(0..20) == 0 {
                assert_eq!(self.it.held(name), held.keys().cloned().collect::<Vec<_>>().join(" "));
            }
        }
    }

    fn send(&mut self) {
        let to = self.random.choice(["q", "t"]).unwrap();
        let mut messages = Vec::new();
        for _ in 0..self.random.usize(0..9) {
            self.model.sent += 1;
            let duplicate_id = if self.random.u8(0..4) == 0 {
                self.random.u8(0..10).to_string()
            } else {
                String::new()
            };
            messages.push(Message {
                duplicate_id,
                non_persistent: self.random.u8(0..8) == 0,
                ..message(&format!("{:0BODY_BYTES$}", self.model.sent))
            });
            self.model.accept(to, messages.last().unwrap(), self.it.now_ms);
        }
        self.numbering.answered =
            self.random.u64(self.numbering.answered..=self.numbering.sequence);
        self.numbering.sequence += 1;
        let receipts = self.it.send_as(to, messages.clone(), Some(self.numbering));
        if self.random.u8(0..4) == 0 {
            assert_eq!(self.it.send_as(to, messages, Some(self.numbering)), receipts);
        }
    }

    fn settle(&mut self, reader: u64) {
        let mut settle = Settle::default();
        for tag in self.model.readers[&reader].leases.keys().copied().collect::<Vec<_>>() {
            let (list, change): (_, fn(&mut Kept)) = match self.random.u8(0..10) {
                0..6 => (&mut settle.ack, |kept| kept.acked = true),
                6 => (&mut settle.nack, |_| {}),
                7 => (&mut settle.release, |kept| kept.deliveries -= 1),
                _ => continue,
            };
            match list.last_mut() {
                Some(last) if last.first + u64::from(last.count) == tag => last.count += 1,
                _ => list.extend(tags([tag])),
            }
            self.model.settle(reader, tag, change);
        }
        self.it.settle(reader, settle).unwrap();
    }

    /// Applies the same log, but now and then loses everything since its last checkpoint.
    fn replay_with_crashes(&mut self) -> Digest {
        let scratch = tempfile::tempdir().unwrap();
        let mut machine = Machine::open(&scratch.path().join("first"), true).unwrap();
        let (mut next, mut checkpoint) = (0, None);
        for step in 0.. {
            let Some(entry) = self.it.log.get(next) else { break };
            apply(&mut machine, next, entry);
            next += 1;
            match self.random.u8(0..200) {
                0..20 => drop(machine.commit().unwrap()),
                20 => machine
                    .commit()
                    .unwrap()
                    .checkpoint(checkpoint.insert(scratch.path().join(step.to_string())))
                    .unwrap(),
                21..24 if checkpoint.is_some() => {
                    machine = Machine::open(&checkpoint.take().unwrap(), false).unwrap();
                    next = machine.progress().index() as usize + 1;
                }
                _ => {}
            }
        }
        digest(&mut machine)
    }
}

fn digest(machine: &mut Machine) -> Digest {
    machine.view().unwrap().digest(|_, _| Vec::new()).unwrap()
}

#[test]
fn the_machine_follows_the_model_and_a_crashing_replica_agrees() {
    let chosen = std::env::var("HOLDFAST_SEED").ok().map(|seed| seed.parse().unwrap());
    for seed in chosen.map_or(0..SEEDS, |seed| seed..seed + 1) {
        println!("HOLDFAST_SEED={seed}");
        let mut simulation = Simulation::new(seed);
        (0..STEPS).for_each(|_| simulation.step());
        assert_eq!(simulation.replay_with_crashes(), digest(&mut simulation.it.machine));
    }
}

#[test]
fn the_digest_names_the_destination_whose_bodies_or_references_differ() {
    let mut it = Driver::new();
    it.send("a", "x");
    let changed = it.send("b", "y").first_id.unwrap().index;
    let read = |it: &mut Driver, flip: u64| {
        it.machine
            .view()
            .unwrap()
            .digest(|index, _| vec![Some(vec![u8::from(index == flip)].into())])
            .unwrap()
            .subjects
    };
    let (sound, flipped) = (read(&mut it, 0), read(&mut it, changed));
    assert_eq!(
        sound.keys().filter(|subject| sound[*subject] != flipped[*subject]).collect::<Vec<_>>(),
        ["queue \"b\""]
    );
    it.attach(from_queue("a", 1)).unwrap();
    assert_ne!(read(&mut it, 0)["queue \"a\""], sound["queue \"a\""]);
}
