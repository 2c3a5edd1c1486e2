//! Dealing a queue whose messages are in groups. A group belongs to whoever has some of it in
//! flight, so nothing is stored for one that is idle.
//!
//! A message that must wait for its group's consumer is passed over, and the cursor remembers only
//! where that group's wait began. Other groups go on, and memory does not grow with the backlog.

use std::{collections::BTreeMap, ops::Range};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{
    dispatch::Dealer,
    format::{Consumer, Cursor, Span, Subscription},
    priorities,
    runs::Place,
    spans::{self, Spans},
    store::Result,
};

/// Who has each group that is in flight. `None` is nobody: it waits out a delay.
pub type Owners = BTreeMap<u64, Option<u64>>;

impl Subscription {
    pub(crate) fn owners(&self) -> Owners {
        let pledged =
            self.pledges.values().flat_map(|it| &it.spans).map(|it| (it.group, Some(it.consumer)));
        let leased = self
            .consumers
            .iter()
            .flat_map(|(&id, it)| it.leases.values().map(move |it| (it.group, Some(id))));
        let delayed =
            self.cursors.iter().flat_map(|it| it.delayed.values()).map(|it| (it.group, None));
        let mut owners = Owners::new();
        // One at a time, so that the later kinds prevail.
        pledged.chain(leased).chain(delayed).filter(|(group, _)| *group != 0).for_each(
            |(group, owner)| {
                owners.insert(group, owner);
            },
        );
        owners
    }

    /// Consumers with selectors see only what lies ahead of a cursor. So when no other is left to
    /// take what was passed over, the cursor goes back.
    pub(crate) fn rewind(&mut self) {
        for number in 0..self.cursors.len() {
            let Some(&from) = self.cursors[number].passed_groups.values().min() else { continue };
            let ahead = self.unsettled().filter(|span| span.offsets().end > from);
            let mut claimed = spans::of_partition(ahead, number as u32);
            spans::cut(&mut claimed, 0..from);
            let cursor = &mut self.cursors[number];
            (cursor.next, cursor.claimed) = (from, claimed);
            cursor.passed_groups.clear();
            self.rewinds += 1;
        }
    }
}

/// The consumers of one queue, for one round.
struct Table<'a> {
    consumers: &'a mut BTreeMap<u64, Consumer>,
    last: &'a mut u64,
    owners: &'a mut Owners,
}

impl Dealer<'_> {
    pub(crate) fn serve_groups(&mut self, subscription: &mut Subscription) -> Result<()> {
        if !subscription.consumers.iter().any(|(&id, it)| self.is_hungry(id, it)) {
            return Ok(());
        }
        let mut owners = subscription.owners();
        for number in priorities::in_order(subscription.cursors.len()) {
            let unsettled = match subscription.cursors[number].passed_groups.is_empty() {
                true => Spans::new(),
                false => spans::of_partition(subscription.unsettled(), number as u32),
            };
            let Subscription { consumers, cursors, last_consumer, .. } = subscription;
            let mut table = Table { consumers, last: last_consumer, owners: &mut owners };
            let cursor = &mut cursors[number];
            self.serve_returned(&mut table, number, cursor)?;
            self.serve_passed(&mut table, number, cursor, &unsettled)?;
            self.serve_fresh(&mut table, number, cursor)?;
        }
        Ok(())
    }

    fn can_deal(&self, table: &Table) -> bool {
        self.has_time() && table.consumers.iter().any(|(&id, it)| self.is_hungry(id, it))
    }

    fn serve_returned(
        &mut self,
        table: &mut Table,
        number: usize,
        cursor: &mut Cursor,
    ) -> Result<()> {
        for span in cursor.returned.values().copied().collect::<Vec<_>>() {
            let passed = self.deal(table, number, span.offsets(), span)?;
            spans::cut(&mut cursor.returned, span.offset..passed);
        }
        Ok(())
    }

    fn serve_passed(
        &mut self,
        table: &mut Table,
        number: usize,
        cursor: &mut Cursor,
        unsettled: &Spans,
    ) -> Result<()> {
        let first = self.destination.partitions[number].first;
        let mut oldest_first: Vec<_> =
            cursor.passed_groups.iter().map(|(&group, &from)| (from, group)).collect();
        oldest_first.sort_unstable();
        for (from, group) in oldest_first {
            let mut from = from.max(first);
            'group: while from < cursor.next && self.has_time() && self.pick(table, group).is_some()
            {
                let (stretches, end) = self.stretches(number, from..cursor.next, unsettled)?;
                for (offsets, _) in stretches.into_iter().filter(|(_, of)| *of == group) {
                    from = self.deal(
                        table,
                        number,
                        offsets.clone(),
                        Span { group, ..Span::default() },
                    )?;
                    if from < offsets.end {
                        break 'group;
                    }
                }
                from = end;
            }
            match from < cursor.next {
                true => cursor.passed_groups.insert(group, from),
                false => cursor.passed_groups.remove(&group),
            };
        }
        Ok(())
    }

    fn serve_fresh(&mut self, table: &mut Table, number: usize, cursor: &mut Cursor) -> Result<()> {
        let end = cursor.fresh_end(&self.destination.partitions[number]);
        'partition: while cursor.next < end && self.can_deal(table) {
            let (stretches, after) = self.stretches(number, cursor.fresh(0..end), &Spans::new())?;
            for (offsets, group) in stretches {
                let passed = match cursor.passed_groups.contains_key(&group) {
                    true => offsets.start,
                    false => self.deal(
                        table,
                        number,
                        offsets.clone(),
                        Span { group, ..Span::default() },
                    )?,
                };
                if passed < offsets.end && !self.can_deal(table) {
                    cursor.next = passed;
                    break 'partition;
                } else if passed < offsets.end {
                    cursor.passed_groups.entry(group).or_insert(passed);
                }
            }
            cursor.next = after;
        }
        spans::cut(&mut cursor.claimed, 0..cursor.next);
        Ok(())
    }

    /// The held messages of the first run among the offsets, by group, and where that run ends.
    fn stretches(
        &mut self,
        number: usize,
        offsets: Range<u64>,
        except: &Spans,
    ) -> Result<(Vec<Stretch>, u64)> {
        let mut stretches: Vec<Stretch> = Vec::new();
        let Some((first, located)) =
            self.runs.first_held(Place::new(self.id, number), offsets.clone())?
        else {
            return Ok((stretches, offsets.end));
        };
        let held =
            located.held_from(first).map(|(offset, _)| offset).take_while(|&it| it < offsets.end);
        for offset in held.filter(|&offset| spans::containing(except, offset).is_none()) {
            match (stretches.last_mut(), located.group(offset)) {
                (Some((last, of)), group) if last.end == offset && *of == group => last.end += 1,
                (_, group) => stretches.push((offset..offset + 1, group)),
            }
        }
        let (end, weight) = (located.offsets().end.min(offsets.end), located.run.weight());
        self.runs.add_work(weight);
        Ok((stretches, end))
    }

    /// Delivers what it can of offsets that have one group and one past. Returns where it stopped.
    fn deal(
        &mut self,
        table: &mut Table,
        number: usize,
        mut offsets: Range<u64>,
        past: Span,
    ) -> Result<u64> {
        let share = (offsets.end - offsets.start).div_ceil(table.consumers.len().max(1) as u64);
        while !offsets.is_empty()
            && self.has_time()
            && let Some(id) = self.pick(table, past.group)
        {
            let consumer = table.consumers.get_mut(&id).expect("it was picked from these");
            let wanted = if past.group == 0 { share.min(consumer.room()) } else { consumer.room() };
            let given;
            (given, offsets.start) =
                self.give(id, consumer, number, offsets.clone(), past, wanted)?;
            if past.group == 0 {
                *table.last = id;
            } else if given > 0 {
                table.owners.insert(past.group, Some(id));
            }
        }
        Ok(offsets.start)
    }

    /// Who gets a group's next message now, if anybody. A free group goes to the same consumer
    /// each time, as long as that one has room.
    fn pick(&self, table: &Table, group: u64) -> Option<u64> {
        let hungry =
            table.consumers.iter().filter(|&(&id, it)| self.is_hungry(id, it)).map(|(&id, _)| id);
        match table.owners.get(&group) {
            Some(owner) => {
                owner.filter(|id| table.consumers.get(id).is_some_and(|it| self.is_hungry(*id, it)))
            }
            None if group == 0 => hungry.min_by_key(|&id| (id <= *table.last, id)),
            None => hungry.max_by_key(|id| xxh3_64_with_seed(&id.to_le_bytes(), group)),
        }
    }
}

/// Consecutive offsets, and their group.
type Stretch = (Range<u64>, u64);
