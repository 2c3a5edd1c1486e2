//! Destinations, policies and defaults.

use futures::stream;
use holdfast_client::proto::{
    Code, ConfigureDestinationRequest, Defaults, Destination, DestinationName, DestinationPage,
    Done, EditDefaultsRequest, Failure, GetDefaultsRequest, ListDestinationsRequest,
    ListPoliciesRequest, PeekRequest, Peeked, Policies, Policy, PolicyPattern, REQUEST_ID_KEY,
    Removed, SetPolicyRequest, SubscriptionName, admin_server::Admin,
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
        let (request, id) = with_id(request)?;
        reply(self.0.create(request, id).await)
    }

    async fn edit_destination(
        &self,
        request: Request<ConfigureDestinationRequest>,
    ) -> Reply<Destination> {
        let (request, id) = with_id(request)?;
        reply(self.0.edit(request, id).await)
    }

    async fn get_destination(&self, request: Request<DestinationName>) -> Reply<Destination> {
        reply(self.0.destination(request.into_inner()).await)
    }

    async fn list_destinations(
        &self,
        request: Request<ListDestinationsRequest>,
    ) -> Reply<DestinationPage> {
        reply(self.0.destinations(request.into_inner()).await)
    }

    async fn purge_destination(&self, request: Request<DestinationName>) -> Reply<Removed> {
        let (name, id) = with_id(request)?;
        reply(self.0.purge(name, id).await.map(|messages| Removed { messages }))
    }

    async fn delete_destination(&self, request: Request<DestinationName>) -> Reply<Removed> {
        let (name, id) = with_id(request)?;
        reply(self.0.delete(name, id).await.map(|messages| Removed { messages }))
    }

    async fn peek(&self, request: Request<PeekRequest>) -> Reply<Self::PeekStream> {
        let peek = self.0.peek(request.into_inner()).await?;
        replies(stream::try_unfold(peek, async |mut peek| {
            Ok(peek.next().await?.map(|peeked| (peeked, peek)))
        }))
    }

    async fn delete_subscription(&self, request: Request<SubscriptionName>) -> Reply<Done> {
        let (name, id) = with_id(request)?;
        reply(self.0.delete_subscription(name, id).await.map(|()| Done {}))
    }

    async fn set_policy(&self, request: Request<SetPolicyRequest>) -> Reply<Policy> {
        let (request, id) = with_id(request)?;
        reply(self.0.set_policy(request, id).await)
    }

    async fn delete_policy(&self, request: Request<PolicyPattern>) -> Reply<Done> {
        let (request, id) = with_id(request)?;
        reply(self.0.delete_policy(request.pattern, id).await.map(|()| Done {}))
    }

    async fn list_policies(&self, _: Request<ListPoliciesRequest>) -> Reply<Policies> {
        reply(self.0.policies().await.map(|policies| Policies { policies }))
    }

    async fn get_defaults(&self, request: Request<GetDefaultsRequest>) -> Reply<Defaults> {
        reply(self.0.defaults(request.into_inner().journals).await)
    }

    async fn edit_defaults(&self, request: Request<EditDefaultsRequest>) -> Reply<Defaults> {
        let (request, id) = with_id(request)?;
        reply(self.0.edit_defaults(request, id).await)
    }
}

/// A change, and the id that makes it safe to repeat; 0 if it has none.
pub fn with_id<T>(request: Request<T>) -> Result<(T, u64), Failure> {
    let id = match request.metadata().get(REQUEST_ID_KEY) {
        None => 0,
        Some(id) => id.to_str().ok().and_then(|id| id.parse().ok()).ok_or_else(|| {
            Failure::new(
                Code::Invalid,
                format!("{REQUEST_ID_KEY} must be a decimal number of at most 64 bits"),
            )
        })?,
    };
    Ok((request.into_inner(), id))
}
