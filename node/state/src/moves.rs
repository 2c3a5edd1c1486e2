//! Moving and deleting chosen messages. A node reads and chooses; `apply` takes those that are
//! still there and not in flight.

use holdfast_client::proto::{Code, Failure, Fate, Kind, Origin, origin::Reason};

use crate::{
    Machine, Reply,
    catalog::QUEUE_SUBSCRIPTION,
    format::{Role, Take},
    load::Load,
    machine::{Outcome, answer},
    runs::Place,
    send::origin_in,
    shelves, spans,
    store::Result,
};

impl Machine {
    pub(crate) fn take(&mut self, take: Take) -> Result<Reply> {
        let mut taken = 0;
        let refusal = answer(self.take_each(&take, &mut taken))?.err();
        Ok(Reply::Taken(taken, refusal))
    }

    fn take_each(&mut self, take: &Take, taken: &mut u64) -> Outcome<()> {
        let place = Place { destination: take.destination, partition: take.partition };
        if !self.catalog.contains(place.destination) {
            return Ok(());
        }
        let queue = self.catalog.get(place.destination).subscriptions.get(QUEUE_SUBSCRIPTION);
        let in_flight =
            spans::of_partition(queue.iter().flat_map(|it| it.in_flight()), place.partition);
        let idle =
            take.offsets.iter().copied().filter(|&it| spans::containing(&in_flight, it).is_none());
        let client = self.client.clone();
        for offsets in spans::ranges(&idle.collect::<Vec<_>>()) {
            let Some(to) = &take.to else {
                let loads = self.unload(place, offsets, Fate::Purged, &client)?;
                *taken += loads.iter().map(|load| load.items.len() as u64).sum::<u64>();
                continue;
            };
            let mut rest = offsets
                .start
                .max(self.catalog.get(place.destination).partition(place.partition).first)
                ..offsets.end;
            while let Some((first, located)) = self.runs.first_held(place, rest.clone())? {
                let held = located.consecutive(first..rest.end);
                rest.start = held.end;
                let hashes =
                    take.key_hashes.iter().skip(take.offsets.partition_point(|&it| it < first));
                for mut load in self.loads(place, held)? {
                    load.items
                        .iter_mut()
                        .zip(hashes.clone())
                        .for_each(|(item, &hash)| item.key_hash = hash);
                    self.move_load(place, first, load, to, taken)?;
                }
            }
        }
        Ok(())
    }

    /// Moves consecutive messages, up to the first that the target refuses.
    fn move_load(
        &mut self,
        from: Place,
        first: u64,
        load: Load,
        to: &str,
        taken: &mut u64,
    ) -> Outcome<()> {
        let back = match &load.label.origin {
            _ if !to.is_empty() => Origin { destination: to.into(), ..Origin::default() },
            Some(origin) => (**origin).clone(),
            None => return Ok(()),
        };
        let id = self.move_target(from.destination, &back)?;
        // One that has never entered a destination has yet to enter history.
        let copies = load.label.copies || !shelves::is_shelf(from.partition);
        let origin = origin_in(&self.catalog.get(from.destination).name, Reason::Moved);
        let Load { mut label, items } = load.passed_on(origin, &self.client);
        (label.only_for, label.copies) = (back.subscription, copies);
        let mut intake = self.intake(id, false);
        let checked = items.into_iter().try_for_each(|item| {
            self.check_intake(&intake, &item, false).map(|()| intake.push(item, false))
        });
        let count = intake.admitted.len() as u64;
        if count > 0 {
            self.remove(from, first..first + count, Fate::Moved, &back.destination)?;
            self.arrive(id, Load { label, items: intake.admitted })?;
            *taken += count;
        }
        Ok(checked?)
    }

    fn move_target(&self, source: u64, to: &Origin) -> Result<u64, Failure> {
        let id = self.catalog.find(&to.destination, Kind::Unspecified)?;
        let target = self.catalog.get(id);
        if target.role() != Role::Wildcard || to.subscription.is_empty() {
            target.check_open()?;
        }
        if id == source {
            Err(Failure::new(
                Code::Invalid,
                format!("the messages are already in {}", target.title()),
            ))
        } else if !to.subscription.is_empty()
            && !target.subscriptions.contains_key(&to.subscription)
        {
            let cause = format!(
                "{} no longer has the subscription {:?}: name a target",
                target.title(),
                to.subscription
            );
            Err(Failure::new(Code::NotFound, cause))
        } else {
            Ok(id)
        }
    }
}
