//! Answers other nodes' calls. It translates and passes on; the modules that it calls decide.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, future, stream::BoxStream};
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, StreamAppendError, TransferLeaderRequest,
};
use tonic::{Request, Response, Status, Streaming};

use crate::{
    cluster::{admin, failover, formation, membership, route, view},
    node::Node,
    raft::{Raft, Types},
    repair::{catch_up, entries, source},
    wire::{self, discovery_server::Discovery, peer_server::Peer, *},
};

/// Raft answers a heartbeat only when all before it is synced. Past this time it is answered
/// anyway, so that a slow disk does not look like a dead node.
const HEARTBEAT_WAIT: Duration = Duration::from_millis(20);

type Reply<T> = Result<Response<T>, Status>;
type Replies<T> = BoxStream<'static, Result<T, Status>>;

#[derive(Clone)]
pub struct Service(pub Arc<Node>);

/// Marks a call that was let in without the right Raft id.
#[derive(Clone)]
pub struct NotForRaft;

fn reply<T>(message: impl Into<T>) -> Reply<T> {
    Ok(Response::new(message.into()))
}

fn unavailable(error: impl ToString) -> Status {
    Status::unavailable(error.to_string())
}

impl Service {
    fn raft<T>(&self, call: &Request<T>) -> Result<&Raft, Status> {
        let addressed = call.extensions().get::<NotForRaft>().is_none();
        self.0.raft.get().filter(|_| addressed).ok_or_else(|| unavailable("it is starting"))
    }

    /// Raft, unless this node has no room for more entries.
    fn raft_with_room<T>(&self, call: &Request<T>) -> Result<&Raft, Status> {
        if self.0.disk.is_aside() {
            return Err(Status::resource_exhausted("its disk is full"));
        }
        self.raft(call)
    }

    /// The next request on a stream of entries, or `None` to end the stream.
    fn accept(&self, entries: Result<Entries, Status>) -> Option<AppendEntriesRequest<Types>> {
        let entries = entries.inspect_err(|_| self.0.contact.connection_broke()).ok()?;
        if self.0.disk.is_aside() {
            return None;
        }
        let request = AppendEntriesRequest::try_from(entries)
            .inspect_err(|error| tracing::warn!("refused entries from the leader: {error}"))
            .ok()?;
        failover::heard(&self.0, request.vote);
        Some(request)
    }
}

#[tonic::async_trait]
impl Discovery for Service {
    async fn hello(&self, invitation: Request<Invitation>) -> Reply<Greeting> {
        reply(formation::greet(&self.0, invitation.into_inner()))
    }

    async fn join(&self, applicant: Request<Applicant>) -> Reply<Outcome> {
        reply(admin::outcome(
            admin::request(&self.0, change::Kind::Join(applicant.into_inner()), false).await,
        ))
    }
}

#[tonic::async_trait]
impl Peer for Service {
    type AppendStream = Replies<Appended>;
    type ForwardStream = Replies<Nothing>;
    type FetchPartsStream = Replies<PartsCopy>;

    async fn append(&self, entries: Request<Streaming<Entries>>) -> Reply<Self::AppendStream> {
        let (raft, service) = (self.raft_with_room(&entries)?, self.clone());
        let requests = entries
            .into_inner()
            .take_until(self.0.closing.clone().cancelled_owned())
            .scan((), move |(), entries| future::ready(service.accept(entries)));
        let results = raft.stream_append(requests);
        reply(results.map(|result| result.map(Into::into).map_err(unavailable)).boxed())
    }

    async fn heartbeat(&self, entries: Request<Entries>) -> Reply<Appended> {
        let raft = self.raft(&entries)?;
        let request = AppendEntriesRequest::try_from(entries.into_inner())?;
        let previous = request.prev_log_id;
        let current = failover::heard(&self.0, request.vote);
        let response =
            match tokio::time::timeout(HEARTBEAT_WAIT, raft.append_entries(request)).await {
                Ok(response) => response.map_err(unavailable)?,
                // The leader takes this as a sign of life, never as an acknowledgement of entries.
                Err(_) if current => AppendEntriesResponse::Success,
                Err(_) => return Err(unavailable("it has voted for a later leader")),
            };
        reply(match (response, previous) {
            (AppendEntriesResponse::HigherVote(vote), _) => {
                Err(StreamAppendError::HigherVote(vote))
            }
            (AppendEntriesResponse::Conflict, Some(at)) => Err(StreamAppendError::Conflict(at)),
            _ => Ok(previous),
        })
    }

    async fn pre_vote(&self, candidacy: Request<Candidacy>) -> Reply<Ballot> {
        let (raft, request) = (self.raft(&candidacy)?, candidacy.into_inner().try_into()?);
        if !failover::release_leader(&self.0, raft).await {
            return Err(unavailable("it still hears from a leader"));
        }
        reply(raft.pre_vote(request).await.map_err(unavailable)?)
    }

    async fn request_vote(&self, candidacy: Request<Candidacy>) -> Reply<Ballot> {
        reply(
            self.raft(&candidacy)?
                .vote(candidacy.into_inner().try_into()?)
                .await
                .map_err(unavailable)?,
        )
    }

    async fn hand_over(&self, succession: Request<Succession>) -> Reply<Nothing> {
        let raft = self.raft(&succession)?;
        let Succession { from, to, last } = succession.into_inner();
        let request =
            TransferLeaderRequest::new(wire::required_vote(from)?, to, last.map(Into::into));
        let outcome = raft.handle_transfer_leader(request).await.map_err(unavailable)?;
        outcome.map_err(unavailable).and(reply(Nothing {}))
    }

    async fn catch_up(&self, order: Request<CatchUpOrder>) -> Reply<Vote> {
        let raft = self.raft_with_room(&order)?.clone();
        let CatchUpOrder { vote, at_least } = order.into_inner();
        let vote = wire::required_vote(vote)?;
        reply(catch_up::follow(&self.0, raft, vote, at_least).await?)
    }

    async fn forward(
        &self,
        submissions: Request<Streaming<Submission>>,
    ) -> Reply<Self::ForwardStream> {
        let writing =
            route::accept(&self.0, self.raft(&submissions)?, submissions.into_inner()).await?;
        reply(futures::stream::once(writing).filter_map(|()| future::ready(None)).boxed())
    }

    async fn probe(&self, _: Request<Nothing>) -> Reply<Report> {
        reply(view::report(&self.0))
    }

    async fn ask(&self, question: Request<Opaque>) -> Reply<Opaque> {
        reply(Opaque { content: self.0.answer(question.into_inner().content).await? })
    }

    async fn administer(&self, change: Request<Change>) -> Reply<Outcome> {
        reply(admin::outcome(membership::carry_out(&self.0, change.into_inner()).await))
    }

    async fn fetch_parts(&self, wanted: Request<Addresses>) -> Reply<Self::FetchPartsStream> {
        reply(source::parts(self.0.clone(), wanted.into_inner().entries).boxed())
    }

    async fn fetch_entry(&self, query: Request<EntryQuery>) -> Reply<EntryCopy> {
        let query = query.into_inner();
        reply(self.0.store.blocking(move |store| source::entry(store, query)).await?)
    }

    async fn offer_checkpoint(&self, query: Request<CheckpointQuery>) -> Reply<Checkpoint> {
        reply(self.0.offers.offer(&self.0.store, query.into_inner()).await?)
    }

    async fn fetch_file(&self, query: Request<FileQuery>) -> Reply<Chunk> {
        reply(self.0.offers.read(&self.0.store, query.into_inner()).await?)
    }

    async fn list_live(&self, query: Request<LiveQuery>) -> Reply<Addresses> {
        reply(source::live(&self.0.store, query.into_inner()).await?)
    }

    async fn give_up_entries(&self, _: Request<Nothing>) -> Reply<Outcome> {
        reply(admin::outcome(entries::give_up(&self.0).await.map(|()| None)))
    }
}
