//! Calls about destinations, diverts, policies and defaults.

use std::{collections::VecDeque, sync::Arc};

use crate::{
    Envelope, Error, Kind, SettingsChange, body,
    connection::{Effect, Pages, Router, call},
    limits, names,
    proto::{self, admin_client::AdminClient},
};

/// Administers destinations, diverts, policies and defaults. Reads are linearizable, and a change takes
/// effect once however often the client has to retry it.
///
/// Where a call takes a [`Kind`], [`Kind::Unspecified`] accepts both queues and topics.
#[derive(Debug, Clone)]
pub struct Admin {
    pub(crate) router: Arc<Router>,
}

/// Whose defaults are meant.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum DefaultsOf {
    /// The cluster's, which journals do not inherit.
    Cluster,
    /// Those of journals as a class.
    Journals,
}

impl SettingsChange {
    /// A change of nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives a setting a value, spelled as on the command line: `set("retention", "7d")`.
    pub fn set(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.set.insert(name.into(), value.into());
        self
    }

    /// Removes a setting's value, so that it is inherited again.
    pub fn unset(mut self, name: impl Into<String>) -> Self {
        self.unset.push(name.into());
        self
    }

    /// Gives the history period to the messages already in history too, which may remove them.
    /// [`History::preview_edit`](crate::History::preview_edit) says how many.
    pub fn apply_to_existing(mut self) -> Self {
        self.apply_to_existing = true;
        self
    }

    /// A change of what exists is answered only when all that it removes has gone.
    fn effect(&self) -> Effect {
        if self.apply_to_existing { Effect::LongChange } else { Effect::Change }
    }
}

impl proto::MessageSelection {
    fn effect(&self) -> Effect {
        match self.limit {
            _ if self.dry_run => Effect::Scan,
            // Another node would count from 0 again.
            Some(_) => Effect::Unrepeatable,
            None => Effect::LongChange,
        }
    }
}

impl proto::Removed {
    fn all(self) -> Result<u64, Error> {
        self.stopped_by
            .map_or(Ok(self.messages), |cause| Err(Error::Partial { done: self.messages, cause }))
    }
}

macro_rules! admin_call {
    ($admin:ident.$method:ident, $effect:expr, $question:expr) => {
        call(&$admin.router, $effect, $question, |channel, request| async move {
            AdminClient::new(channel)
                .max_decoding_message_size(limits::FRAME_BYTES)
                .$method(request)
                .await
        })
        .await
    };
}

impl Admin {
    /// Creates a queue or topic. It is an error if the name is taken.
    pub async fn create(
        &self,
        kind: Kind,
        name: &str,
        settings: SettingsChange,
    ) -> Result<proto::Destination, Error> {
        admin_call!(self.create_destination, Effect::Change, configure(kind, name, settings))
    }

    /// Changes a destination's own settings.
    pub async fn edit(
        &self,
        kind: Kind,
        name: &str,
        settings: SettingsChange,
    ) -> Result<proto::Destination, Error> {
        admin_call!(self.edit_destination, settings.effect(), configure(kind, name, settings))
    }

    /// A destination's counts, settings, partitions and subscriptions.
    pub async fn show(&self, kind: Kind, name: &str) -> Result<proto::Destination, Error> {
        admin_call!(self.get_destination, Effect::Read, named(kind, name))
    }

    /// The counts of the destinations that match a pattern, by name. The empty pattern matches all.
    pub async fn list(&self, kind: Kind, pattern: &str) -> Result<Vec<proto::Destination>, Error> {
        let mut question = proto::ListDestinationsRequest {
            kind: kind.into(),
            pattern: pattern.into(),
            after: String::new(),
        };
        let mut destinations = Vec::new();
        loop {
            let page = admin_call!(self.list_destinations, Effect::Read, question.clone())?;
            destinations.extend(page.destinations);
            if page.next.is_empty() {
                return Ok(destinations);
            }
            question.after = page.next;
        }
    }

    /// Removes every message, in flight or not, and says how many there were.
    pub async fn purge(&self, kind: Kind, name: &str) -> Result<u64, Error> {
        Ok(admin_call!(self.purge_destination, Effect::Change, named(kind, name))?.messages)
    }

    /// Deletes a destination, and says how many messages went with it. Its journal stays.
    pub async fn delete(&self, kind: Kind, name: &str) -> Result<u64, Error> {
        Ok(admin_call!(self.delete_destination, Effect::Change, named(kind, name))?.messages)
    }

    /// Reads held messages, oldest first within each priority, and changes nothing. With
    /// `scheduled` set it reads those that await their time instead.
    pub async fn peek(&self, request: proto::PeekRequest) -> Result<Peek, Error> {
        let pages =
            Pages::open(&self.router, Effect::Read, request, |channel, request| async move {
                AdminClient::new(channel)
                    .max_decoding_message_size(limits::FRAME_BYTES)
                    .peek(request)
                    .await
            });
        Ok(Peek {
            pages: pages.await?,
            page: VecDeque::new(),
            assembles: Some(self.router.clone()),
        })
    }

    /// Moves the selected messages of a queue, or with `to` absent returns each to its
    /// [origin](Envelope::origin), and says how many went. It takes as long as it needs.
    ///
    /// If its node fails it carries on at another, and counts only what went from then on. With a
    /// `limit` the outcome is unknown instead. If a target refuses a message after others
    /// have gone, the error is [`Error::Partial`].
    pub async fn move_messages(
        &self,
        selection: proto::MessageSelection,
        to: Option<&str>,
    ) -> Result<u64, Error> {
        // The API would read an empty name as no name.
        to.map(names::check_destination).transpose()?;
        let effect = selection.effect();
        let question = proto::MoveMessagesRequest {
            selection: Some(selection),
            to: to.unwrap_or_default().into(),
        };
        admin_call!(self.move_messages, effect, question)?.all()
    }

    /// Removes the selected messages, and says how many went. They stay in the destination's
    /// journal and in history. It takes as long as it needs, and meets a node's failure as
    /// [`Admin::move_messages`] does.
    pub async fn delete_messages(&self, selection: proto::MessageSelection) -> Result<u64, Error> {
        admin_call!(self.delete_messages, selection.effect(), selection)?.all()
    }

    /// Creates a divert, or replaces the one of that name.
    pub async fn set_divert(&self, divert: proto::Divert) -> Result<(), Error> {
        admin_call!(self.set_divert, Effect::Change, divert).map(drop)
    }

    /// Deletes a divert.
    pub async fn delete_divert(&self, name: &str) -> Result<(), Error> {
        admin_call!(self.delete_divert, Effect::Change, proto::DivertName { name: name.into() })
            .map(drop)
    }

    /// Every divert, by name.
    pub async fn diverts(&self) -> Result<Vec<proto::Divert>, Error> {
        Ok(admin_call!(self.list_diverts, Effect::Read, proto::ListDivertsRequest {})?.diverts)
    }

    /// Deletes a durable subscription, which then no longer holds back retention.
    pub async fn delete_subscription(&self, topic: &str, name: &str) -> Result<(), Error> {
        let question = proto::SubscriptionName { topic: topic.into(), name: name.into() };
        admin_call!(self.delete_subscription, Effect::Change, question).map(drop)
    }

    /// Creates a policy, or changes the given settings of it.
    pub async fn set_policy(
        &self,
        pattern: &str,
        settings: SettingsChange,
    ) -> Result<proto::Policy, Error> {
        admin_call!(self.set_policy, settings.effect(), policy(pattern, settings))
    }

    /// Deletes a policy.
    pub async fn delete_policy(&self, pattern: &str) -> Result<(), Error> {
        admin_call!(
            self.delete_policy,
            Effect::Change,
            proto::PolicyPattern { pattern: pattern.into() }
        )
        .map(drop)
    }

    /// Every policy, the most specific first.
    pub async fn policies(&self) -> Result<Vec<proto::Policy>, Error> {
        Ok(admin_call!(self.list_policies, Effect::Read, proto::ListPoliciesRequest {})?.policies)
    }

    /// The values that hold where no destination or policy sets one.
    pub async fn defaults(&self, of: DefaultsOf) -> Result<Vec<proto::EffectiveSetting>, Error> {
        let question = proto::GetDefaultsRequest { journals: of == DefaultsOf::Journals };
        Ok(admin_call!(self.get_defaults, Effect::Read, question)?.settings)
    }

    /// Changes defaults, and gives them all as they now are.
    pub async fn edit_defaults(
        &self,
        of: DefaultsOf,
        settings: SettingsChange,
    ) -> Result<Vec<proto::EffectiveSetting>, Error> {
        Ok(admin_call!(self.edit_defaults, settings.effect(), defaults(of, settings))?.settings)
    }
}

pub(crate) fn policy(pattern: &str, settings: SettingsChange) -> proto::SetPolicyRequest {
    proto::SetPolicyRequest { pattern: pattern.into(), settings: Some(settings) }
}

pub(crate) fn defaults(of: DefaultsOf, settings: SettingsChange) -> proto::EditDefaultsRequest {
    proto::EditDefaultsRequest { journals: of == DefaultsOf::Journals, settings: Some(settings) }
}

pub(crate) fn named(kind: Kind, name: &str) -> proto::DestinationName {
    proto::DestinationName { name: name.into(), kind: kind.into() }
}

pub(crate) fn configure(
    kind: Kind,
    name: &str,
    settings: SettingsChange,
) -> proto::ConfigureDestinationRequest {
    proto::ConfigureDestinationRequest {
        name: name.into(),
        kind: kind.into(),
        settings: Some(settings),
    }
}

/// The messages that [`Admin::peek`] finds, fetched as they are read.
#[derive(Debug)]
pub struct Peek {
    pages: Pages<proto::Peeked>,
    page: VecDeque<Envelope>,
    assembles: Option<Arc<Router>>,
}

impl Peek {
    /// Gives large messages [without their bodies](Envelope::is_streamed). By default each is read
    /// into memory, and one that has gone by then is passed over.
    #[must_use]
    pub fn stream_large_bodies(mut self) -> Self {
        self.assembles = None;
        self
    }

    /// The next message, or `None` after the last. It fails if its node does.
    pub async fn next(&mut self) -> Result<Option<Envelope>, Error> {
        loop {
            while let Some(envelope) = self.page.front_mut() {
                let exists = body::complete(self.assembles.as_ref(), envelope).await?;
                if let Some(envelope) = self.page.pop_front().filter(|_| exists) {
                    return Ok(Some(envelope));
                }
            }
            let Some(page) = self.pages.next().await? else { return Ok(None) };
            let kind = page.kind();
            self.page = page.messages.into_iter().map(|each| Envelope::new(each, kind)).collect();
        }
    }
}
