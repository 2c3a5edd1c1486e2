//! The machine chooses who gets what. This checks that each choice was allowed, and that nobody
//! was left waiting in vain.

use super::{mix::*, model::*};
use crate::driver::Delivered;

impl Stay {
    fn group(&self, name: Name) -> Option<u8> {
        self.sent.group.filter(|_| !is_topic(name))
    }
}

impl Reader {
    fn selects(&self, stay: &Stay) -> bool {
        self.letter.as_ref().is_none_or(|letter| stay.sent.body.starts_with(letter))
    }
}

impl Model {
    /// Returns the stay that was delivered.
    pub fn deliver(&mut self, id: u64, delivered: &Delivered) -> u64 {
        assert!(self.is_served(id), "{delivered:?} went to a consumer that must stand by");
        let reader = self.readers.get_mut(&id).unwrap();
        let (source, stays) =
            (reader.source, &mut self.destinations.get_mut(reader.source).unwrap().stays);
        let free = |it: &Stay| it.sent.body == delivered.body && it.stand == Stand::Ready;
        let Some((&number, stay)) = stays.iter_mut().find(|(_, it)| free(it)) else {
            panic!("{delivered:?} was not free in {source}")
        };
        (stay.stand, stay.deliveries) = (Stand::InFlight, stay.deliveries + 1);
        assert_eq!(delivered.count, stay.deliveries, "{stay:?}");
        assert!(reader.selects(stay) && !stay.sent.has_expired(self.now_ms), "{stay:?}");
        let (group, failures) = (stay.group(source), stay.failures);
        let lease =
            Lease { source, reader: id, stay: number, group, failures, since_ms: self.now_ms };
        assert!(reader.leases.insert(delivered.tag, lease).is_none());
        assert!(reader.leases.len() <= reader.prefetch);
        number
    }

    fn is_served(&self, id: u64) -> bool {
        let first = self.readers.iter().find(|(_, it)| it.source == QUEUE).map(|(&id, _)| id);
        self.readers[&id].source != QUEUE
            || (!self.paused && (!self.mix.exclusive || first == Some(id)))
    }

    /// Whether another than this reader has some of a group in flight.
    fn is_anothers(&self, id: u64, group: u8) -> bool {
        let pledged = self.transactions.values().flat_map(|it| &it.acks);
        let mut leases = self.readers.values().flat_map(|it| it.leases.values()).chain(pledged);
        leases.any(|it| {
            (it.source, it.group) == (self.readers[&id].source, Some(group)) && it.reader != id
        })
    }

    fn waiting_for(&self, id: u64) -> impl Iterator<Item = (&u64, &Stay)> {
        let reader = &self.readers[&id];
        self.destinations[reader.source].stays.iter().filter(|(_, it)| {
            it.stand == Stand::Ready && reader.selects(it) && !it.sent.has_expired(self.now_ms)
        })
    }

    /// `given` is what one entry delivered to a reader, in that order.
    pub fn check_order(&self, id: u64, given: &[u64]) {
        let Reader { source, letter, .. } = &self.readers[&id];
        let stays = &self.destinations[source].stays;
        // These take messages in an order that the model does not follow.
        let is_ordered = ![DEAD, STALE, TOPIC_DEAD].contains(source);
        // An expiry can make room for a blocked message after the others have been dealt.
        let is_ranked = !(self.mix.expiry && self.mix.when_full == "block");
        for (at, number) in given.iter().enumerate() {
            let (stay, group) = (&stays[number], stays[number].group(source));
            if let Some(group) = group {
                let is_delayed = |it: &Stay| matches!(it.stand, Stand::Delayed { .. });
                let waits = stays.values().any(|it| it.sent.group == Some(group) && is_delayed(it));
                assert!(
                    !waits && !self.is_anothers(id, group),
                    "the group of {stay:?} was not free"
                );
            }
            let later = given[at + 1..].iter().map(|number| (number, &stays[number]));
            for (other_number, other) in self.waiting_for(id).chain(later) {
                let overtook = match other.priority.cmp(&stay.priority) {
                    std::cmp::Ordering::Greater => is_ranked && other.group(source).is_none(),
                    std::cmp::Ordering::Equal => {
                        (is_ordered && other_number < number && other.group(source) == group)
                            && (group.is_some() || letter.is_none())
                            // A selector may have picked it from behind the other.
                            && (other.has_returned || !stay.has_returned)
                    }
                    std::cmp::Ordering::Less => false,
                };
                assert!(!overtook, "{stay:?} overtook {other:?} in {source}");
            }
        }
    }

    /// A reader with a selector must have looked at everything, without stalling.
    pub fn check_fed(&self, id: u64) {
        let reader = &self.readers[&id];
        if reader.leases.len() == reader.prefetch || !self.is_served(id) {
            return;
        }
        let resting = &self.destinations[reader.source].resting;
        for (_, stay) in self.waiting_for(id) {
            let must_wait = stay.group(reader.source).is_some_and(|group| {
                reader.letter.is_some()
                    || self.is_anothers(id, group)
                    || resting.get(&group).is_some_and(|&until_ms| until_ms > self.now_ms)
            });
            assert!(must_wait, "consumer {id} of {} starves beside {stay:?}", reader.source);
        }
    }
}
