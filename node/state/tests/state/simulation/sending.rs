//! What sends and transactions do to the model.

use holdfast_client::proto::Code;

use super::{mix::*, model::*, returning::Ending};

impl Model {
    /// How many more messages the queue can take. Under `drop-oldest`, only those on shelves count.
    pub fn room(&self) -> usize {
        let queue = &self.destinations[QUEUE];
        let own = if self.mix.when_full == "drop-oldest" { 0 } else { queue.stays.len() };
        self.mix.limit.saturating_sub(own + queue.scheduled.len() + self.uncommitted(QUEUE))
    }

    /// Returns the refusals, by number within the batch.
    pub fn send(&mut self, to: Name, batch: &[Sent], within: Option<u64>) -> Vec<(u32, Code)> {
        let (mut room, mut refusals, mut admitted) = (self.room(), Vec::new(), Vec::new());
        for (number, sent) in (0..).zip(batch) {
            match sent.duplicate_id.and_then(|id| self.duplicate_ids.get(&(to, id))) {
                Some(&Err(other)) if Some(other) != within => {
                    refusals.push((number, Code::Conflict));
                    continue;
                }
                Some(known) if known.ok().is_none_or(|until_ms| until_ms > self.now_ms) => continue,
                _ => {}
            }
            let mut takers = match (to, self.mix.divert.filter(|_| sent.is_flagged)) {
                (UNKNOWN, _) => vec![PARKED],
                (QUEUE, Some(true)) => vec![DIVERTED],
                (QUEUE, Some(false)) => vec![QUEUE, DIVERTED],
                _ => vec![to],
            };
            let is_shelved = within.is_some() || sent.due_ms > self.now_ms;
            if takers[0] == QUEUE && (is_shelved || self.mix.when_full != "drop-oldest") {
                let may_wait = self.mix.when_full == "block" && within.is_none();
                if may_wait && (room == 0 || !self.of(QUEUE).blocked.is_empty()) {
                    self.of(takers.remove(0)).blocked.push(sent.clone());
                } else if room == 0 {
                    refusals.push((number, Code::Full));
                    continue;
                } else {
                    room -= 1;
                }
            }
            admitted.extend(takers.into_iter().map(|name| (name, sent.clone())));
            if let Some(id) = sent.duplicate_id {
                self.duplicate_ids
                    .insert((to, id), within.map_or(Ok(self.now_ms + WINDOW_MS), Err));
                within.into_iter().for_each(|it| self.touch(it).duplicate_ids.push((to, id)));
            }
        }
        match within {
            None => admitted.into_iter().for_each(|(name, sent)| self.arrive(name, sent)),
            Some(id) if !refusals.is_empty() => self.conclude(id, false),
            Some(id) => {
                let Transaction { sends, uploads, .. } = self.touch(id);
                uploads.retain(|body| batch.iter().all(|sent| sent.body != *body));
                sends.extend(admitted);
            }
        }
        refusals
    }

    pub fn touch(&mut self, id: u64) -> &mut Transaction {
        let transaction = self.transactions.entry(id).or_default();
        transaction.active_ms = self.now_ms;
        transaction
    }

    pub fn conclude(&mut self, id: u64, commit: bool) {
        let Transaction { sends, acks, duplicate_ids, .. } = self.transactions.remove(&id).unwrap();
        for lease in acks {
            self.end(lease, if commit { Ending::Acked } else { Ending::Failed });
        }
        sends.into_iter().filter(|_| commit).for_each(|(name, sent)| self.arrive(name, sent));
        for id in duplicate_ids {
            self.duplicate_ids.insert(id, Ok(if commit { self.now_ms + WINDOW_MS } else { 0 }));
        }
    }

    /// Says whether any blocked message entered.
    pub fn unblock(&mut self) -> bool {
        let count = self.room().min(self.of(QUEUE).blocked.len());
        let entering: Vec<Sent> = self.of(QUEUE).blocked.drain(..count).collect();
        entering.into_iter().for_each(|sent| self.arrive(QUEUE, sent));
        count > 0
    }
}
