//! Topic retention by age and by bytes, exact to the message.

use holdfast_client::proto::{Fate, Kind};

use crate::{
    Machine,
    format::{Destination, Partition, Subscription},
    rules::Rules,
    runs::Place,
    store::Result,
    sweep::Budget,
};

/// What retention asks of one topic at one time.
pub struct Demand {
    /// Messages from this time or before have expired.
    expired_ms: Option<u64>,
    excess_bytes: u64,
}

impl Demand {
    /// `None` if retention would remove nothing, even with no subscription in its way.
    pub fn on(destination: &Destination, rules: &Rules, now_ms: u64) -> Option<Self> {
        if destination.kind() != Kind::Topic {
            return None;
        }
        let demand = Self {
            expired_ms: now_ms.checked_sub(rules.retention_ms),
            excess_bytes: destination.bytes().saturating_sub(rules.retention_bytes),
        };
        destination
            .partitions
            .iter()
            .any(|partition| demand.wants_head_of(partition))
            .then_some(demand)
    }

    fn wants_head_of(&self, partition: &Partition) -> bool {
        partition.messages > 0 && (self.excess_bytes > 0 || self.has_expired(partition.oldest_ms))
    }

    fn has_expired(&self, time_ms: u64) -> bool {
        Some(time_ms) <= self.expired_ms
    }

    /// The partition whose oldest message goes next.
    pub fn next_partition(&self, topic: &Destination, bounds: &[u64]) -> Option<usize> {
        let partitions = topic.partitions.iter().zip(bounds).enumerate();
        let removable = partitions.filter(|(_, (partition, bound))| {
            partition.first < **bound && self.wants_head_of(partition)
        });
        // Among equally old partitions the largest gives way, so that they shrink evenly.
        removable
            .min_by_key(|(_, (it, _))| (it.oldest_ms, std::cmp::Reverse(it.bytes)))
            .map(|(number, _)| number)
    }
}

/// Whether a subscription keeps retention from a message or, with nobody reading it, compaction.
pub fn holds_back(
    topic: &Destination,
    rules: &Rules,
    subscription: &Subscription,
    now_ms: u64,
) -> bool {
    let demand = Demand::on(topic, rules, now_ms);
    let unread = rules.compact && subscription.consumers.is_empty();
    let in_the_way = |(partition, floor): (&Partition, u64)| {
        (floor <= partition.first && demand.as_ref().is_some_and(|it| it.wants_head_of(partition)))
            || (unread && floor < partition.next)
    };
    (demand.is_some() || unread)
        && subscription.durable
        && !rules.evict_unread
        && topic.partitions.iter().zip(subscription.floors()).any(in_the_way)
}

/// For each partition, the offset at which retention must stop.
pub fn bounds(topic: &Destination, rules: &Rules) -> Vec<u64> {
    let mut bounds: Vec<u64> = topic.partitions.iter().map(|partition| partition.next).collect();
    for subscription in topic.subscriptions.values().filter(|it| it.durable && !rules.evict_unread)
    {
        for (bound, floor) in bounds.iter_mut().zip(subscription.floors()) {
            *bound = floor.min(*bound);
        }
    }
    bounds
}

impl Machine {
    pub(crate) fn retain(&mut self, id: u64, budget: &mut Budget) -> Result<()> {
        let (topic, rules) = (self.catalog.get(id), self.catalog.rules(id));
        let Some(mut demand) = Demand::on(topic, rules, self.cluster.now_ms) else { return Ok(()) };
        let bounds = bounds(topic, rules);
        let topic = self.catalog.get_mut(id);
        while let Some(number) = demand.next_partition(topic, &bounds)
            && budget.remains()
        {
            let (place, partition) = (Place::new(id, number), topic.partitions[number]);
            let Some((first, located)) =
                self.runs.first_held(place, partition.first..bounds[number])?
            else {
                break;
            };
            let expired = demand.has_expired(located.run.placed_ms);
            budget.spend(located.run.weight());
            let mut end = first;
            for (offset, size) in located.held_from(first) {
                if offset >= bounds[number] || !(expired || demand.excess_bytes > 0) {
                    break;
                }
                demand.excess_bytes = demand.excess_bytes.saturating_sub(size.into());
                end = offset + 1;
            }
            self.runs.remove(place, topic, first..end, Fate::Expired, "")?;
        }
        self.stirred.insert(id);
        Ok(())
    }
}
