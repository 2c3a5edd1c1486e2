//! A random operator.

use holdfast_client::proto::Code;

use super::{Simulation, mix::*};

impl Simulation {
    pub fn operate(&mut self) {
        let Self { random, it, model, .. } = self;
        match random.u8(0..16) {
            0..2 => {
                model.journaling = random.bool();
                it.edit(QUEUE, &format!("journaling={}", model.journaling)).unwrap();
            }
            2..4 => {
                model.paused = random.u8(0..3) == 0;
                it.policy(QUEUE, &format!("paused={}", model.paused)).unwrap();
            }
            4..7 => {
                model.history_ms = random.choice([0, 3000, 20_000]).unwrap();
                let trace_s = random.u8(0..3) * 10;
                it.defaults(&format!("history={}ms trace={trace_s}s", model.history_ms)).unwrap();
            }
            7 => {
                let name = random.choice([QUEUE, JOURNAL, DEAD, PARKED]).unwrap();
                it.purge(name);
                model.of(name).stays.clear();
                model.of(name).scheduled.clear();
            }
            8..10 => {
                let bodies: Vec<String> = model.needed().map(|sent| sent.body.clone()).collect();
                if let Some(body) = random.choice(bodies).filter(|it| !model.is_owed_an_ack(it)) {
                    it.erase(&body);
                    model.erase(&body);
                }
            }
            10 => self.cancel(),
            11 => self.shift(QUEUE, None),
            _ => match random.choice([DEAD, DEAD, STALE, PARKED]).unwrap() {
                PARKED => self.shift(PARKED, Some(QUEUE)),
                from => self.shift(from, Some("")),
            },
        }
    }

    fn cancel(&mut self) {
        if let Some(sent) = self.model.of(QUEUE).scheduled.pop() {
            assert_eq!(self.it.shift(QUEUE, &sent.body, None), (1, None));
        }
    }

    /// Deletes a message, or moves it to the queue.
    fn shift(&mut self, from: Name, to: Option<&str>) {
        let Self { random, it, model, .. } = self;
        let is_full = model.room() == 0 && model.mix.when_full != "drop-oldest";
        let Some((&number, stay)) = random.choice(&model.destinations[from].stays) else { return };
        let expected = match stay.is_idle() {
            true if to.is_some() && is_full => (0, Some(Code::Full)),
            is_idle => (is_idle.into(), None),
        };
        assert_eq!(it.shift(from, &stay.sent.body, to), expected);
        if expected.0 == 1 {
            let sent = model.of(from).stays.remove(&number).unwrap().sent;
            to.into_iter().for_each(|_| model.arrive(QUEUE, sent.clone().passed_on()));
        }
    }
}
