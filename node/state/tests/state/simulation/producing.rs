//! Random sends and transactions.

use holdfast_client::proto::{Handling, Message, decide_request::Decision};

use super::{Simulation, mix::*, model::Sent};
use crate::driver::*;

impl Simulation {
    fn invent(&mut self, to: Name) -> Sent {
        let (random, mix, now_ms) = (&mut self.random, self.model.mix, self.model.now_ms);
        self.sent += 1;
        let mut sometimes = |enabled: bool, one_in: u8, most: u8| {
            (enabled && random.u8(0..one_in) == 0).then(|| random.u8(0..most))
        };
        let seconds_on = |count: u8| now_ms + (u64::from(count) + 1) * SECOND;
        Sent {
            priority: sometimes(mix.priorities, 2, 10).map_or(4, u32::from),
            group: sometimes(mix.groups, 1, 5).filter(|&group| group > 0),
            key: sometimes(mix.last_value, 2, 4),
            duplicate_id: sometimes(true, 8, 10),
            // Between the seconds, so that no release ties with an expiry.
            due_ms: sometimes(mix.schedules, 4, 6).map_or(0, |it| seconds_on(it) - SECOND / 2),
            expiry_ms: sometimes(mix.expiry && to != TOPIC, 3, 8).map(seconds_on),
            time_ms: now_ms,
            is_flagged: sometimes(true, 3, 1).is_some(),
            is_large: false,
            enters_history: sometimes(true, 8, 1).is_none(),
            body: format!("{}{:04}", random.char('a'..='b'), self.sent),
        }
    }

    fn batch(&mut self) -> (Name, Vec<Sent>) {
        let to = self.random.choice([QUEUE, QUEUE, QUEUE, QUEUE, TOPIC, UNKNOWN]).unwrap();
        (to, (0..self.random.usize(1..8)).map(|_| self.invent(to)).collect())
    }

    pub fn send(&mut self) {
        let (to, batch) = self.batch();
        let messages: Vec<Message> = batch.iter().map(Sent::message).collect();
        self.numbering.answered =
            self.random.u64(self.numbering.answered..=self.numbering.sequence);
        self.numbering.sequence += 1;
        let receipts = self.it.send_as(to, messages.clone(), Some(self.numbering)).unwrap();
        assert_eq!(refusals(&receipts), self.model.send(to, &batch, None));
        if self.random.u8(0..5) == 0 {
            assert_eq!(self.it.send_as(to, messages, Some(self.numbering)), Ok(receipts));
        }
    }

    /// One that can be added to.
    pub fn active_transaction(&mut self) -> u64 {
        let active = self.model.transactions.iter().filter(|(_, it)| !it.is_prepared);
        let active: Vec<u64> = active.map(|(&id, _)| id).collect();
        let known = self.random.choice(active).filter(|_| self.random.u8(0..4) > 0);
        let id = known.unwrap_or_else(|| self.it.begin());
        self.model.touch(id);
        id
    }

    pub fn add(&mut self) {
        let (id, (to, mut batch)) = (self.active_transaction(), self.batch());
        let mut messages: Vec<Message> = batch.iter().map(Sent::message).collect();
        if self.model.mix.large && self.random.bool() {
            let large = self.it.upload(id, to, &batch[0].body);
            self.model.touch(id).uploads.push(batch[0].body.clone());
            if self.random.u8(0..5) == 0 {
                return;
            }
            // Its key is its name, which no other message has.
            (batch[0].is_large, batch[0].key, batch[0].priority) = (true, None, 4);
            messages[0] = Message { key: large.key.clone(), ..batch[0].message() };
            messages[0].handling.get_or_insert_default().large = large.large().cloned();
        }
        let stage = self.it.stage(id);
        let answer = self.it.add_as(stage.clone(), to, messages.clone());
        let refusal = self.model.send(to, &batch, Some(id)).first().map(|(_, code)| *code);
        assert_eq!(answer.as_ref().err().map(|it| it.code()), refusal);
        if answer.is_ok() && self.random.u8(0..5) == 0 {
            assert_eq!(self.it.add_as(stage, to, messages), answer);
        }
    }

    pub fn decide(&mut self, id: u64) {
        let decision = match (self.random.u8(0..4), self.model.touch(id).is_prepared) {
            (0, _) => Decision::RollBack,
            (1, _) => Decision::Prepare,
            (_, true) => Decision::CommitPrepared,
            (_, false) => Decision::Commit,
        };
        let answer = self.it.decide(id, decision).unwrap();
        match decision {
            Decision::Prepare => self.model.touch(id).is_prepared = true,
            _ => self.model.conclude(id, decision != Decision::RollBack),
        }
        if self.random.u8(0..5) == 0 {
            assert_eq!(self.it.decide(id, decision), Ok(answer));
        }
    }
}

impl Sent {
    fn message(&self) -> Message {
        let word = |number: Option<u8>| number.map(|number| number.to_string());
        let handling = Handling {
            priority: Some(self.priority).filter(|&priority| priority != 4),
            expires_ms: self.expiry_ms.unwrap_or(0),
            deliver_ms: self.due_ms,
            group: word(self.group).unwrap_or_default(),
            ..Handling::default()
        };
        Message {
            key: word(self.key).map(Into::into),
            duplicate_id: word(self.duplicate_id).unwrap_or_default(),
            non_persistent: !self.enters_history,
            handling: (handling != Handling::default()).then(|| Box::new(handling)),
            ..if self.is_flagged { flagged(&self.body) } else { message(&self.body) }
        }
    }
}
