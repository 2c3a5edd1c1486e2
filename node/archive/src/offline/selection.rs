//! Which of a folder's messages are wanted.

use std::collections::BTreeSet;

use holdfast_client::{
    names,
    proto::{Code, Envelope, Failure, Filter, MessageId},
};
use holdfast_selector::Selector;

use crate::row::Facts;

/// A filter, as a search of history takes it.
#[derive(Default, Clone)]
pub struct Selection {
    filter: Filter,
    ids: BTreeSet<(u64, u32)>,
    selector: Selector,
    /// Only the messages that their destination still held.
    pub unconsumed: bool,
    /// Also those that the index does not decide on.
    pub in_doubt: bool,
    /// Also every chunk of a large message, whatever the filter.
    pub(super) chunks: bool,
}

impl Selection {
    pub fn new(filter: Filter) -> Result<Self, Failure> {
        match filter.destination.as_str() {
            "" => {}
            pattern if names::has_wildcard(pattern) => names::check_pattern(pattern)?,
            name => names::check_destination(name)?,
        }
        if filter.until_ms.is_some_and(|until_ms| until_ms < filter.since_ms) {
            return Err(Failure::new(Code::Invalid, "--until is earlier than --since"));
        }
        let ids = filter.ids.iter().map(|id| (id.index, id.position)).collect();
        Ok(Self { selector: Selector::parse(&filter.selector)?, ids, filter, ..Self::default() })
    }

    pub(super) fn with_chunks(self) -> Self {
        Self { chunks: true, ..self }
    }

    /// Whether it names this very destination, which is the only way to select a journal.
    pub(super) fn names(&self, facts: &Facts) -> bool {
        !facts.name.is_empty() && self.filter.destination == facts.name
    }

    /// The conditions that need no content. A message whose destination or time is not known
    /// meets any condition on it, so that doubt is never hidden.
    pub(super) fn admits(&self, id: MessageId, facts: &Facts) -> bool {
        let Filter { destination: pattern, since_ms, until_ms, .. } = &self.filter;
        let source = if facts.journal_of.is_empty() { &facts.name } else { &facts.journal_of };
        let times = *since_ms..until_ms.unwrap_or(u64::MAX);
        (pattern.is_empty()
            || source.is_empty()
            || self.names(facts)
            || names::matches(pattern, source))
            && (facts.time_ms == 0 || times.contains(&facts.time_ms))
            && (self.ids.is_empty() || self.ids.contains(&(id.index, id.position)))
    }

    pub(super) fn matches(&self, destination: &str, envelope: &Envelope) -> bool {
        let key = envelope.message.as_ref().and_then(|message| message.key.as_ref());
        (self.filter.key.is_none() || self.filter.key.as_ref() == key)
            && self.selector.matches(destination, envelope)
    }
}
