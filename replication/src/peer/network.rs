//! Raft's calls to other nodes.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use futures::{
    FutureExt, Stream, StreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use openraft::{
    RaftNetworkFactory,
    errors::{RPCError, ReplicationClosed, StreamingError, Unreachable},
    network::{
        Backoff, NetBackoff, NetSnapshot, NetStreamAppend, NetTransferLeader, NetVote, RPCOption,
    },
    raft::{
        AppendEntriesRequest, SnapshotResponse, StreamAppendResult, TransferLeaderRequest,
        TransferLeaderResponse, VoteRequest, VoteResponse,
    },
};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Status, Streaming};

use super::link::{Lane, Link, Links, cause, within};
use crate::{
    raft::{Marker, Seat, Types, Vote},
    store::entry,
    wire,
};

/// What a follower may have been sent and not yet synced. It bounds the follower's memory.
const UNACKED_BYTES: usize = 16 << 20;
const OPEN_TIMEOUT: Duration = Duration::from_secs(2);

type Request = AppendEntriesRequest<Types>;
type Responses<'a> = BoxStream<'a, Result<StreamAppendResult<Types>, RPCError<Types>>>;

pub struct Network {
    pub cluster_id: u64,
    pub links: Arc<Links>,
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Connection;

    async fn new_client(&mut self, target: u64, seat: &Seat) -> Connection {
        Connection { link: self.links.to(self.cluster_id, target, seat), heartbeats: false }
    }

    async fn new_heartbeat_client(&mut self, target: u64, seat: &Seat) -> Connection {
        Connection { heartbeats: true, ..self.new_client(target, seat).await }
    }
}

pub struct Connection {
    link: Arc<Link>,
    heartbeats: bool,
}

fn failed(status: impl Into<Status>) -> RPCError<Types> {
    Unreachable::from_string(cause(&status.into())).into()
}

/// Entries going out and acknowledgements coming back, on one stream.
struct Pipeline<S> {
    link: Arc<Link>,
    /// Kept here and not given to the transport, because Raft cannot start another stream until
    /// this one's input has been dropped.
    input: Option<S>,
    output: mpsc::UnboundedSender<wire::Entries>,
    /// The size of each request that has not been answered.
    unacked: VecDeque<usize>,
}

impl<S: Stream<Item = Request> + Unpin> Pipeline<S> {
    fn send(&mut self, request: Request) {
        self.unacked.push_back(request.entries.iter().map(entry::bytes).sum());
        // If the stream is gone, its responses say why.
        _ = self.output.send(request.into());
    }

    async fn next(
        &mut self,
        responses: &mut Streaming<wire::Appended>,
    ) -> Option<Result<wire::Appended, Status>> {
        while self.input.is_some() || !self.unacked.is_empty() {
            let room = self.unacked.iter().sum::<usize>() < UNACKED_BYTES;
            let request = async {
                match &mut self.input {
                    Some(input) if room => input.next().await,
                    _ => std::future::pending().await,
                }
            };
            tokio::select! {
                biased;
                () = self.link.cut.notified() => return Some(Err(Status::aborted("too far behind"))),
                response = responses.next() => {
                    self.unacked.pop_front();
                    return response.or(Some(Err(Status::unavailable("the stream ended"))));
                }
                request = request => match request {
                    Some(request) => self.send(request),
                    None => self.input = None,
                },
            }
        }
        None
    }
}

impl Connection {
    async fn append<'a, S>(&self, mut input: S) -> Result<Responses<'a>, Status>
    where
        S: Stream<Item = Request> + Send + Unpin + 'static,
    {
        // Raft backs off inside its input, so connecting first would spin on a dead peer.
        let Some(first) = input.next().await else { return Ok(stream::empty().boxed()) };
        if self.heartbeats {
            let response =
                self.link.client(Lane::Control)?.heartbeat(wire::Entries::from(first)).await?;
            return Ok(stream::iter([Ok(response.into_inner().into())]).boxed());
        }
        let (output, requests) = mpsc::unbounded_channel();
        let mut pipeline = Pipeline {
            link: self.link.clone(),
            input: Some(input),
            output,
            unacked: VecDeque::new(),
        };
        pipeline.send(first);
        let mut client = self.link.client(Lane::Log)?;
        let responses =
            within(OPEN_TIMEOUT, client.append(UnboundedReceiverStream::new(requests))).await?;
        let responses =
            stream::unfold((pipeline, responses), async |(mut pipeline, mut responses)| {
                let response = pipeline.next(&mut responses).await?;
                Some((response.map(Into::into).map_err(failed), (pipeline, responses)))
            });
        Ok(responses.boxed())
    }
}

impl NetStreamAppend<Types> for Connection {
    fn stream_append<'s, S>(
        &'s mut self,
        input: S,
        _: RPCOption,
    ) -> BoxFuture<'s, Result<Responses<'s>, RPCError<Types>>>
    where
        S: Stream<Item = Request> + Send + Unpin + 'static,
    {
        self.append(input).map(|responses| responses.map_err(failed)).boxed()
    }
}

impl NetVote<Types> for Connection {
    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        let mut client = self.link.client(Lane::Control).map_err(failed)?;
        let ballot = client.request_vote(wire::Candidacy::from(request)).await.map_err(failed)?;
        ballot.into_inner().try_into().map_err(failed)
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        let mut client = self.link.client(Lane::Control).map_err(failed)?;
        let ballot = client.pre_vote(wire::Candidacy::from(request)).await.map_err(failed)?;
        ballot.into_inner().try_into().map_err(failed)
    }
}

impl NetSnapshot<Types> for Connection {
    type SnapshotData = ();

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        marker: Marker,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let at_least = marker.meta.last_log_id.map_or(0, |last| last.index);
        let mut client = self.link.client(Lane::Bulk).map_err(failed)?;
        // No deadline fits every backlog. Pings find a follower that has gone.
        tokio::select! {
            closed = cancel => Err(closed.into()),
            vote = client.catch_up(wire::CatchUpOrder { vote: Some(vote.into()), at_least }) => {
                Ok(SnapshotResponse::new(vote.map_err(failed)?.into_inner().into()))
            }
        }
    }
}

impl NetTransferLeader<Types> for Connection {
    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        let succession = wire::Succession {
            from: Some((*request.from_leader()).into()),
            to: *request.to_node_id(),
            last: request.last_log_id().map(|last| (*last).into()),
        };
        let mut client = self.link.client(Lane::Control).map_err(failed)?;
        client.hand_over(succession).await.map_err(failed)?;
        Ok(Ok(()))
    }
}

impl NetBackoff<Types> for Connection {
    fn backoff(&self) -> Option<Backoff> {
        None
    }
}
