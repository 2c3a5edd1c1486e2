//! Where one message has been, from all the sightings of it, and which of those places to show.

use std::collections::BTreeMap;

use holdfast_client::proto::{Fate, MessageId};
use holdfast_state::{format::Role, shelves};

use super::{Outcome, Selection, source::Sighting};
use crate::row::Mark;

/// One message's time in one place.
pub struct Stay<'a> {
    pub sighting: &'a Sighting,
    /// What all sources together say; `None` if none decides.
    pub mark: Option<Mark>,
}

impl Stay<'_> {
    /// The shelf that it is on, if it has not entered its destination.
    pub fn shelf(&self) -> Option<u32> {
        self.sighting.place.as_ref().map(|it| it.partition).filter(|&it| shelves::is_shelf(it))
    }

    pub fn outcome(&self) -> Outcome {
        match self.mark {
            Some(mark) if self.shelf() != Some(shelves::STAGED) => {
                mark.fate().map_or(Outcome::Removed, Outcome::Known)
            }
            _ => Outcome::InDoubt,
        }
    }

    fn is_journal(&self) -> bool {
        !self.sighting.facts.journal_of.is_empty()
    }

    fn is_held(&self) -> bool {
        self.mark.is_none_or(Mark::is_held)
    }

    fn went_on(&self) -> bool {
        matches!(self.outcome(), Outcome::Known(Fate::DeadLettered | Fate::Moved | Fate::Expired))
    }
}

/// The selected places of a message, one for each destination. A message that was moved is shown
/// where it went, unless only where it was is selected.
pub fn selected<'a>(
    id: MessageId,
    sightings: &'a [Sighting],
    selection: &Selection,
) -> Vec<Stay<'a>> {
    let mut stays = all(sightings);
    if stays.iter().any(|it| it.mark.is_some_and(|mark| mark.fate() == Some(Fate::Erased))) {
        return Vec::new();
    }
    stays.retain(|it| matches!(it.sighting.facts.role(), Role::Ordinary | Role::Chunks));
    // A journal's copy stands in for the original only where nothing else is left of that.
    let stands_in = stays.iter().all(Stay::is_journal);
    stays.retain(|it| {
        let facts = &it.sighting.facts;
        let is_named = selection.names(facts);
        // What has left a shelf has either entered its destination, or never will.
        (it.shelf().is_none() || it.is_held())
            && (facts.role() == Role::Chunks
                || (selection.admits(id, facts)
                    && (!it.is_journal() || is_named || (stands_in && !selection.unconsumed))
                    && (it.is_held() || !selection.unconsumed)))
    });
    if stays.iter().any(|it| it.sighting.facts.copies && !it.went_on()) {
        stays.retain(|it| !it.went_on());
    }
    stays.sort_by_key(|it| (&it.sighting.facts.name, !it.is_held(), it.sighting.facts.copies));
    stays.dedup_by_key(|it| &it.sighting.facts.name);
    stays.truncate(if stands_in { 1 } else { usize::MAX });
    stays
}

fn all(sightings: &[Sighting]) -> Vec<Stay<'_>> {
    let mut stays = BTreeMap::new();
    for sighting in sightings {
        let Some(place) = &sighting.place else { continue };
        let key = (&sighting.facts.name, place.partition, place.first_offset);
        let stay = stays.entry(key).or_insert(Stay { sighting, mark: None });
        stay.mark = Some(stay.mark.map_or(place.mark, |mark| mark.join(place.mark)));
    }
    if stays.is_empty() {
        let best = sightings.iter().min_by_key(|it| it.facts.name.is_empty());
        return Vec::from_iter(best.map(|sighting| Stay { sighting, mark: None }));
    }
    stays.into_values().collect()
}
