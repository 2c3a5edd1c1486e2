//! Destinations, policies and defaults.

use futures::stream;
use holdfast_client::proto::{
    ConfigureDestinationRequest, Defaults, Destination, DestinationName, DestinationPage, Divert,
    DivertName, Diverts, Done, EditDefaultsRequest, GetDefaultsRequest, ListDestinationsRequest,
    ListDivertsRequest, ListPoliciesRequest, MessageSelection, MoveMessagesRequest, PeekRequest,
    Peeked, Policies, Policy, PolicyPattern, Removed, SetPolicyRequest, SubscriptionName,
    admin_server::Admin,
};
use tonic::Request;

use crate::{Api, Replies, Reply, replies, reply};

#[tonic::async_trait]
impl Admin for Api {
    type PeekStream = Replies<Peeked>;

    async fn create_destination(
        &self,
        request: Request<ConfigureDestinationRequest>,
    ) -> Reply<Destination> {
        let (broker, request, id) = self.change(request)?;
        reply(broker.create(request, id).await)
    }

    async fn edit_destination(
        &self,
        request: Request<ConfigureDestinationRequest>,
    ) -> Reply<Destination> {
        let (broker, request, id) = self.change(request)?;
        reply(broker.edit(request, id).await)
    }

    async fn get_destination(&self, request: Request<DestinationName>) -> Reply<Destination> {
        let (broker, name) = self.call(request);
        reply(broker.destination(name).await)
    }

    async fn list_destinations(
        &self,
        request: Request<ListDestinationsRequest>,
    ) -> Reply<DestinationPage> {
        let (broker, request) = self.call(request);
        reply(broker.destinations(request).await)
    }

    async fn purge_destination(&self, request: Request<DestinationName>) -> Reply<Removed> {
        let (broker, name, id) = self.change(request)?;
        reply(broker.purge(name, id).await.map(|messages| Removed { messages, stopped_by: None }))
    }

    async fn delete_destination(&self, request: Request<DestinationName>) -> Reply<Removed> {
        let (broker, name, id) = self.change(request)?;
        reply(broker.delete(name, id).await.map(|messages| Removed { messages, stopped_by: None }))
    }

    async fn peek(&self, request: Request<PeekRequest>) -> Reply<Self::PeekStream> {
        let (broker, request) = self.call(request);
        let peek = broker.peek(request).await?;
        replies(stream::try_unfold(peek, async |mut peek| {
            Ok(peek.next().await?.map(|peeked| (peeked, peek)))
        }))
    }

    async fn delete_subscription(&self, request: Request<SubscriptionName>) -> Reply<Done> {
        let (broker, name, id) = self.change(request)?;
        reply(broker.delete_subscription(name, id).await.map(|()| Done {}))
    }

    async fn move_messages(&self, request: Request<MoveMessagesRequest>) -> Reply<Removed> {
        let (broker, request) = self.call(request);
        reply(broker.move_messages(request).await)
    }

    async fn delete_messages(&self, request: Request<MessageSelection>) -> Reply<Removed> {
        let (broker, selection) = self.call(request);
        reply(broker.delete_messages(selection).await)
    }

    async fn set_divert(&self, request: Request<Divert>) -> Reply<Done> {
        let (broker, divert, id) = self.change(request)?;
        reply(broker.set_divert(divert, id).await.map(|()| Done {}))
    }

    async fn delete_divert(&self, request: Request<DivertName>) -> Reply<Done> {
        let (broker, request, id) = self.change(request)?;
        reply(broker.delete_divert(request.name, id).await.map(|()| Done {}))
    }

    async fn list_diverts(&self, request: Request<ListDivertsRequest>) -> Reply<Diverts> {
        reply(self.call(request).0.diverts().await.map(|diverts| Diverts { diverts }))
    }

    async fn set_policy(&self, request: Request<SetPolicyRequest>) -> Reply<Policy> {
        let (broker, request, id) = self.change(request)?;
        reply(broker.set_policy(request, id).await)
    }

    async fn delete_policy(&self, request: Request<PolicyPattern>) -> Reply<Done> {
        let (broker, request, id) = self.change(request)?;
        reply(broker.delete_policy(request.pattern, id).await.map(|()| Done {}))
    }

    async fn list_policies(&self, request: Request<ListPoliciesRequest>) -> Reply<Policies> {
        reply(self.call(request).0.policies().await.map(|policies| Policies { policies }))
    }

    async fn get_defaults(&self, request: Request<GetDefaultsRequest>) -> Reply<Defaults> {
        let (broker, request) = self.call(request);
        reply(broker.defaults(request.journals).await)
    }

    async fn edit_defaults(&self, request: Request<EditDefaultsRequest>) -> Reply<Defaults> {
        let (broker, request, id) = self.change(request)?;
        reply(broker.edit_defaults(request, id).await)
    }
}
