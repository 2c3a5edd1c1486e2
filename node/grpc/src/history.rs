//! What happened, and having it again.

use futures::stream;
use holdfast_broker::Log;
use holdfast_client::proto::{
    Amount, DestinationName, EraseRequest, Erased, JournalProof, ListReplaysRequest, LogEntries,
    LogRequest, PreviewChangeRequest, PurgeHistoryRequest, Replay, ReplayId, ReplayRequest,
    Replays, Samples, SearchRequest, SearchResponse, Storage, StorageRequest, TraceResponse,
    history_server::History,
};
use tonic::Request;

use crate::{Api, Replies, Reply, replies, reply};

#[tonic::async_trait]
impl History for Api {
    type SearchStream = Replies<SearchResponse>;
    type TraceStream = Replies<TraceResponse>;
    type ReadStatisticsStream = Replies<Samples>;
    type ReadEventsStream = Replies<LogEntries>;
    type ReadConnectionsStream = Replies<LogEntries>;

    async fn search(&self, request: Request<SearchRequest>) -> Reply<Self::SearchStream> {
        let (broker, request) = self.call(request);
        let search = broker.search(request).await?;
        replies(stream::try_unfold(search, async |mut search| {
            Ok(search.next_messages().await?.map(|found| (found, search)))
        }))
    }

    async fn trace(&self, request: Request<SearchRequest>) -> Reply<Self::TraceStream> {
        let (broker, request) = self.call(request);
        let search = broker.trace(request).await?;
        replies(stream::try_unfold(search, async |mut search| {
            Ok(search.next_traces().await?.map(|found| (found, search)))
        }))
    }

    async fn start_replay(&self, request: Request<ReplayRequest>) -> Reply<Replay> {
        let (broker, request, id) = self.change(request)?;
        reply(broker.start_replay(request, id).await)
    }

    async fn list_replays(&self, request: Request<ListReplaysRequest>) -> Reply<Replays> {
        reply(self.call(request).0.replays().await.map(|replays| Replays { replays }))
    }

    async fn cancel_replay(&self, request: Request<ReplayId>) -> Reply<Replay> {
        let (broker, request, id) = self.change(request)?;
        reply(broker.cancel_replay(request.id, id).await)
    }

    async fn purge_history(&self, request: Request<PurgeHistoryRequest>) -> Reply<Amount> {
        let (broker, request, id) = self.change(request)?;
        reply(broker.purge_history(request, id).await)
    }

    async fn preview_change(&self, request: Request<PreviewChangeRequest>) -> Reply<Amount> {
        let (broker, request) = self.call(request);
        reply(broker.preview_change(request).await)
    }

    async fn erase(&self, request: Request<EraseRequest>) -> Reply<Erased> {
        let (broker, request) = self.call(request);
        reply(broker.erase(request).await)
    }

    async fn verify_journal(&self, request: Request<DestinationName>) -> Reply<JournalProof> {
        let (broker, request) = self.call(request);
        reply(broker.verify_journal(request.name).await)
    }

    async fn get_storage(&self, request: Request<StorageRequest>) -> Reply<Storage> {
        reply(self.call(request).0.storage().await)
    }

    async fn read_statistics(
        &self,
        request: Request<LogRequest>,
    ) -> Reply<Self::ReadStatisticsStream> {
        let (broker, request) = self.call(request);
        let log = broker.statistics(request).await?;
        replies(stream::try_unfold(log, async |mut log| {
            Ok(log.next_samples().await?.map(|samples| (Samples { samples }, log)))
        }))
    }

    async fn read_events(&self, request: Request<LogRequest>) -> Reply<Self::ReadEventsStream> {
        let (broker, request) = self.call(request);
        entries(broker.events(request).await?)
    }

    async fn read_connections(
        &self,
        request: Request<LogRequest>,
    ) -> Reply<Self::ReadConnectionsStream> {
        let (broker, request) = self.call(request);
        entries(broker.connections(request).await?)
    }
}

fn entries(log: Log) -> Reply<Replies<LogEntries>> {
    replies(stream::try_unfold(log, async |mut log| {
        Ok(log.next_entries().await?.map(|entries| (LogEntries { entries }, log)))
    }))
}
