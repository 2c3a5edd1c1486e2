//! Destinations, policies and defaults. Changes go through the log, and reads behind a barrier.

use holdfast_client::{
    names,
    proto::{
        ConfigureDestinationRequest, Defaults, Destination, DestinationName, DestinationPage,
        EditDefaultsRequest, Failure, ListDestinationsRequest, PeekRequest, Peeked, Policy,
        SetPolicyRequest, SubscriptionName,
    },
};
use holdfast_state::{
    Reply,
    format::{Change, Configure, DeleteSubscription, SetPolicy, Target, change, command::Verb},
    parse_edit,
};

use crate::{
    Broker, blocking,
    reading::{Piece, Reading},
};

/// Every change takes a `request_id`: if it is not 0, a repeat under it gets the first answer.
impl Broker {
    pub async fn create(
        &self,
        request: ConfigureDestinationRequest,
        request_id: u64,
    ) -> Result<Destination, Failure> {
        self.configure(request, request_id, change::Verb::Create).await
    }

    pub async fn edit(
        &self,
        request: ConfigureDestinationRequest,
        request_id: u64,
    ) -> Result<Destination, Failure> {
        self.configure(request, request_id, change::Verb::Edit).await
    }

    async fn configure(
        &self,
        request: ConfigureDestinationRequest,
        request_id: u64,
        verb: fn(Configure) -> change::Verb,
    ) -> Result<Destination, Failure> {
        let name = DestinationName { name: request.name, kind: request.kind };
        let edit = parse_edit(&request.settings.unwrap_or_default())?;
        self.change(
            verb(Configure { target: Some(target(name.clone())?), edit: Some(edit) }),
            request_id,
        )
        .await?;
        self.describe(name).await
    }

    pub async fn destination(&self, name: DestinationName) -> Result<Destination, Failure> {
        names::check_destination(&name.name)?;
        self.barrier().await?;
        self.describe(name).await
    }

    async fn describe(&self, name: DestinationName) -> Result<Destination, Failure> {
        self.read(move |machine| Ok(machine.describe(&name.name, name.kind()))).await?
    }

    pub async fn destinations(
        &self,
        request: ListDestinationsRequest,
    ) -> Result<DestinationPage, Failure> {
        if !request.pattern.is_empty() {
            names::check_pattern(&request.pattern)?;
        }
        self.barrier().await?;
        self.read(move |machine| Ok(machine.list(&request))).await
    }

    /// Returns the number of messages removed.
    pub async fn purge(&self, name: DestinationName, request_id: u64) -> Result<u64, Failure> {
        self.change(change::Verb::Purge(target(name)?), request_id).await
    }

    /// Returns the number of messages removed.
    pub async fn delete(&self, name: DestinationName, request_id: u64) -> Result<u64, Failure> {
        self.change(change::Verb::Delete(target(name)?), request_id).await
    }

    pub async fn delete_subscription(
        &self,
        name: SubscriptionName,
        request_id: u64,
    ) -> Result<(), Failure> {
        let SubscriptionName { topic, name } = name;
        names::check_destination(&topic)?;
        names::check_name("subscription name", &name, holdfast_client::limits::NAME_BYTES)?;
        self.change(
            change::Verb::DeleteSubscription(DeleteSubscription { topic, name }),
            request_id,
        )
        .await
        .map(drop)
    }

    pub async fn set_policy(
        &self,
        request: SetPolicyRequest,
        request_id: u64,
    ) -> Result<Policy, Failure> {
        let SetPolicyRequest { pattern, settings } = request;
        names::check_pattern(&pattern)?;
        let edit = Some(parse_edit(&settings.unwrap_or_default())?);
        self.change(
            change::Verb::SetPolicy(SetPolicy { pattern: pattern.clone(), edit }),
            request_id,
        )
        .await?;
        let policies = self.read(|machine| Ok(machine.policies())).await?;
        let policy = policies.into_iter().find(|policy| policy.pattern == pattern);
        Ok(policy.unwrap_or(Policy { pattern, ..Policy::default() }))
    }

    pub async fn delete_policy(&self, pattern: String, request_id: u64) -> Result<(), Failure> {
        names::check_pattern(&pattern)?;
        self.change(change::Verb::DeletePolicy(pattern), request_id).await.map(drop)
    }

    pub async fn policies(&self) -> Result<Vec<Policy>, Failure> {
        self.barrier().await?;
        self.read(|machine| Ok(machine.policies())).await
    }

    pub async fn defaults(&self, journals: bool) -> Result<Defaults, Failure> {
        self.barrier().await?;
        self.read(move |machine| Ok(machine.defaults(journals))).await
    }

    pub async fn edit_defaults(
        &self,
        request: EditDefaultsRequest,
        request_id: u64,
    ) -> Result<Defaults, Failure> {
        let EditDefaultsRequest { journals, settings } = request;
        let verb =
            if journals { change::Verb::EditJournalDefaults } else { change::Verb::EditDefaults };
        self.change(verb(parse_edit(&settings.unwrap_or_default())?), request_id).await?;
        self.read(move |machine| Ok(machine.defaults(journals))).await
    }

    pub async fn peek(&self, request: PeekRequest) -> Result<Peek, Failure> {
        names::check_destination(&request.name)?;
        self.barrier().await?;
        let remaining = request.count;
        let walk = self.read(move |machine| machine.peek(&request)).await??;
        let template = Peeked {
            messages: Vec::new(),
            kind: walk.kind.into(),
            journal_of: walk.journal_of.clone(),
        };
        Ok(Peek { broker: self.clone(), walk: Some(walk), reading: None, remaining, template })
    }

    pub(crate) async fn change(&self, verb: change::Verb, request_id: u64) -> Result<u64, Failure> {
        match self.session.call(Verb::Change(Change { request_id, verb: Some(verb) })).await? {
            Reply::Removed(messages) => Ok(messages),
            _ => unreachable!("a change is answered with what it removed"),
        }
    }
}

fn target(name: DestinationName) -> Result<Target, Failure> {
    names::check_destination(&name.name)?;
    Ok(Target { name: name.name, kind: name.kind })
}

/// The messages that a destination held when the peek began, less any reclaimed since.
pub struct Peek {
    broker: Broker,
    /// `None` at the end.
    walk: Option<holdfast_state::Peek>,
    reading: Option<Reading>,
    remaining: u64,
    template: Peeked,
}

impl Peek {
    pub async fn next(&mut self) -> Result<Option<Peeked>, Failure> {
        loop {
            while let Some(reading) = &mut self.reading {
                match reading.next_piece()? {
                    Some(Piece::Messages(messages)) => {
                        self.remaining -= messages.len() as u64;
                        return Ok(Some(Peeked { messages, ..self.template.clone() }));
                    }
                    Some(Piece::Gone(_)) => {}
                    None => self.reading = None,
                }
            }
            let limit = self.remaining;
            let Some(mut walk) = self.walk.take().filter(|_| limit > 0) else { return Ok(None) };
            if let Some((slice, walk)) =
                blocking(move || Ok(walk.next(limit)?.map(|slice| (slice, walk)))).await?
            {
                self.walk = Some(walk);
                self.reading = Some(Reading::start(&self.broker.replica, slice).await?);
            }
        }
    }
}
