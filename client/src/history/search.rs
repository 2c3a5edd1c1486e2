//! Searches of history and of traces, which carry on at another node when theirs fails.

use std::collections::VecDeque;

use super::History;
use crate::{
    Envelope, Error, MessageId, body,
    connection::Pages,
    proto::{Coverage, Fate, Filter, FoundMessage, MessageTrace, SearchRequest},
};

/// How many nodes in a row may fail without getting a search any further.
const FRUITLESS_STARTS: u32 = 5;

/// A message in history.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Found {
    /// The queue or topic that accepted it.
    pub destination: String,
    /// The message. Its delivery count is 1.
    pub envelope: Envelope,
    /// What has become of it there.
    pub fate: Fate,
}

impl Found {
    fn new(found: FoundMessage) -> Self {
        let (kind, fate) = (found.kind(), found.fate());
        let envelope = Envelope::new(found.envelope.unwrap_or_default(), kind);
        Self { destination: found.destination, envelope, fate }
    }
}

/// The messages that [`History::search`] finds, fetched as they are read.
#[derive(Debug)]
pub struct Search {
    walk: Walk<Found>,
    assembles: bool,
    /// Kept here while its body is read, in case that is cancelled or fails.
    next: Option<Found>,
}

impl Search {
    pub(super) fn new(history: History, filter: Filter, limit: Option<u64>) -> Self {
        Self { walk: Walk::new(history, filter, limit), assembles: true, next: None }
    }

    /// Gives large messages [without their bodies](Envelope::is_streamed). By default each is read
    /// into memory, and one that has gone by then is passed over.
    #[must_use]
    pub fn stream_large_bodies(mut self) -> Self {
        self.assembles = false;
        self
    }

    /// The next message, or `None` after the last. None comes twice, whatever fails.
    pub async fn next(&mut self) -> Result<Option<Found>, Error> {
        loop {
            if self.next.is_none() {
                self.next = self.walk.next().await?;
            }
            let Some(found) = &mut self.next else { return Ok(None) };
            let router = self.assembles.then_some(&self.walk.history.router);
            let exists = body::complete(router, &mut found.envelope).await?;
            if let Some(found) = self.next.take().filter(|_| exists) {
                return Ok(Some(found));
            }
        }
    }

    /// What the search could not see, once it has ended. Its counts, but not its gaps, leave out
    /// what a node that failed had passed over.
    pub fn coverage(&self) -> Option<&Coverage> {
        self.walk.coverage.as_ref()
    }
}

/// The traces that [`History::trace`] finds, fetched as they are read.
#[derive(Debug)]
pub struct Traces(Walk<MessageTrace>);

impl Traces {
    pub(super) fn new(history: History, filter: Filter, limit: Option<u64>) -> Self {
        Self(Walk::new(history, filter, limit))
    }

    /// The next trace, or `None` after the last. None comes twice, whatever fails.
    pub async fn next(&mut self) -> Result<Option<MessageTrace>, Error> {
        self.0.next().await
    }

    /// As [`Search::coverage`], with the gaps of the trace.
    pub fn coverage(&self) -> Option<&Coverage> {
        self.0.coverage.as_ref()
    }
}

type Page<T> = (Vec<T>, Option<Coverage>);

/// What a walk gives: one message in one destination.
trait Row: Sized + Send + 'static {
    async fn fetch(history: &History, request: SearchRequest) -> Result<Pages<Page<Self>>, Error>;
    fn place(&self) -> (MessageId, &str);
}

impl Row for Found {
    async fn fetch(history: &History, request: SearchRequest) -> Result<Pages<Page<Self>>, Error> {
        let pages = history.messages(request).await?;
        Ok(pages.map(|page| (page.messages.into_iter().map(Self::new).collect(), page.coverage)))
    }

    fn place(&self) -> (MessageId, &str) {
        (self.envelope.id(), &self.destination)
    }
}

impl Row for MessageTrace {
    async fn fetch(history: &History, request: SearchRequest) -> Result<Pages<Page<Self>>, Error> {
        Ok(history.traces(request).await?.map(|page| (page.traces, page.coverage)))
    }

    fn place(&self) -> (MessageId, &str) {
        (self.id.unwrap_or_default(), &self.destination)
    }
}

/// How far a walk has got. A message and its journal's copy share an id, and a node may fail
/// between the two, so a walk starts again at the last id and skips what it gave of that.
#[derive(Debug, Default)]
struct Place {
    passed: Option<MessageId>,
    last: Option<MessageId>,
    /// A message that was moved away and back is in one destination twice.
    destinations_of_last: Vec<String>,
    /// Those of them that the latest start has yet to repeat.
    repeats: Vec<String>,
}

impl Place {
    /// False if the row has been given before.
    fn advance(&mut self, (id, destination): (MessageId, &str)) -> bool {
        if self.last != Some(id) {
            self.passed = self.last.replace(id);
            self.destinations_of_last.clear();
            self.repeats.clear();
        }
        let repeat = self.repeats.iter().position(|given| given == destination);
        match repeat {
            Some(repeat) => _ = self.repeats.swap_remove(repeat),
            None => self.destinations_of_last.push(destination.into()),
        }
        repeat.is_none()
    }

    fn start_again(&mut self) {
        self.repeats.clone_from(&self.destinations_of_last);
    }
}

#[derive(Debug)]
struct Walk<T> {
    history: History,
    filter: Filter,
    remaining: u64,
    place: Place,
    pages: Option<Pages<Page<T>>>,
    rows: VecDeque<T>,
    coverage: Option<Coverage>,
}

impl<T> Walk<T> {
    fn new(history: History, filter: Filter, limit: Option<u64>) -> Self {
        let (remaining, place) = (limit.unwrap_or(u64::MAX), Place::default());
        let rows = VecDeque::new();
        Self { history, filter, remaining, place, pages: None, rows, coverage: None }
    }

    async fn next(&mut self) -> Result<Option<T>, Error>
    where
        T: Row,
    {
        let mut starts = 0;
        loop {
            while let Some(row) = self.rows.pop_front() {
                if self.remaining > 0 && self.place.advance(row.place()) {
                    self.remaining -= 1;
                    return Ok(Some(row));
                }
            }
            if self.coverage.is_some() {
                return Ok(None);
            }
            let pages = match &mut self.pages {
                Some(pages) => pages,
                None => {
                    starts += 1;
                    self.place.start_again();
                    self.pages.insert(T::fetch(&self.history, self.request()).await?)
                }
            };
            // Only the coverage ends a search: a stream that ends without it was cut short.
            let cut_short = || Error::Unreachable("the node ended the search early".into());
            match pages.next().await.and_then(|page| page.ok_or_else(cut_short)) {
                Ok((rows, coverage)) => (self.rows, self.coverage) = (rows.into(), coverage),
                Err(error) => {
                    self.pages = None;
                    if !matches!(error, Error::Unreachable(_)) || starts == FRUITLESS_STARTS {
                        return Err(error);
                    }
                }
            }
        }
    }

    fn request(&self) -> SearchRequest {
        let repeats = self.place.destinations_of_last.len() as u64;
        SearchRequest {
            filter: Some(self.filter.clone()),
            limit: Some(self.remaining.saturating_add(repeats)),
            after: self.place.passed,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_walk_that_broke_between_a_message_and_its_journal_copy_gives_each_once() {
        let [first, second] = [1, 2].map(|index| MessageId { index, position: 1 });
        let mut place = Place::default();
        assert!(place.advance((first, "orders")) && place.advance((second, "orders")));
        assert_eq!(place.passed, Some(first));
        place.start_again();
        assert!(!place.advance((second, "orders")));
        assert!(place.advance((second, "JOURNAL_orders")));
    }

    #[test]
    fn a_message_that_returned_to_its_destination_is_given_for_each_stay() {
        let (mut place, row) = (Place::default(), (MessageId { index: 1, position: 1 }, "orders"));
        assert!(place.advance(row) && place.advance(row));
        place.start_again();
        assert_eq!([(); 3].map(|()| place.advance(row)), [false, false, true]);
    }
}
