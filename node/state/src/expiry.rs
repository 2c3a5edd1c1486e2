//! Messages' own expiry. None is delivered after it. A queue also removes them, or moves them to
//! its expiry queue; a topic keeps them for its retention, and its subscriptions pass them over.

use std::{collections::BTreeMap, ops::Range};

use holdfast_client::proto::{Fate, origin::Reason};

use crate::{
    Machine,
    catalog::QUEUE_SUBSCRIPTION,
    format::{Offsets, timer::Subject},
    load::Item,
    runs::Place,
    send::origin_in,
    spans,
    store::Result,
    sweep::timer_time,
};

/// How long an expired message that cannot go yet is left alone.
const RETRY_MS: u64 = 5000;

impl Machine {
    pub(crate) fn time_expiry(&mut self, place: Place, first: u64, items: &[Item]) {
        let mut by_time: BTreeMap<u64, Vec<u64>> = BTreeMap::new();
        for (offset, item) in (first..).zip(items) {
            if let expiry_ms @ 1.. = item.has(|it| it.expiry_ms) {
                by_time.entry(timer_time(expiry_ms)).or_default().push(offset);
            }
        }
        let Place { destination, partition } = place;
        for (time_ms, offsets) in by_time {
            self.time_messages(
                time_ms,
                Subject::Expiring(Offsets { destination, partition, offsets }),
            );
        }
    }

    /// Those in flight may yet be acked, so they are looked at again later.
    pub(crate) fn expire_messages(&mut self, due: Offsets) -> Result<()> {
        let place = Place { destination: due.destination, partition: due.partition };
        let known =
            self.catalog.contains(place.destination).then(|| self.catalog.get(place.destination));
        let Some(queue) = known.and_then(|it| it.subscriptions.get(QUEUE_SUBSCRIPTION)) else {
            return Ok(());
        };
        let first = self.catalog.get(place.destination).partition(place.partition).first;
        let in_flight = spans::of_partition(queue.in_flight(), place.partition);
        let remaining = due.offsets.iter().filter(|&&offset| offset >= first);
        let (mut later, idle): (Vec<u64>, Vec<u64>) =
            remaining.partition(|&&offset| spans::containing(&in_flight, offset).is_some());
        for offsets in spans::ranges(&idle) {
            if !self.expire_now(place, offsets.clone())? {
                later.extend(offsets);
            }
        }
        if !later.is_empty() {
            later.sort_unstable();
            self.set_timer(RETRY_MS, Subject::Expiring(Offsets { offsets: later, ..due }));
        }
        Ok(())
    }

    /// False if they must stay, because the expiry queue cannot take them.
    pub(crate) fn expire_now(&mut self, place: Place, offsets: Range<u64>) -> Result<bool> {
        let loads = self.loads(place, offsets.clone())?;
        let name = self.catalog.rules(place.destination).expiry_queue.clone();
        if !name.is_empty() && !loads.is_empty() {
            let Ok(target) = self.ensure_queue(&name) else { return Ok(false) };
            let origin = origin_in(&self.catalog.get(place.destination).name, Reason::Expired);
            for load in loads {
                self.arrive(target, load.passed_on(origin.clone(), ""))?;
            }
        }
        self.remove(place, offsets, Fate::Expired, &name).map(|()| true)
    }
}
