//! Calls about what happened: searching it, having it again, and ending it.

mod log;
mod search;

use std::sync::Arc;

use tonic::transport::Channel;

pub use self::{
    log::Log,
    search::{Found, Search, Traces},
};
use crate::{
    DefaultsOf, Error, Kind, SettingsChange, admin,
    connection::{Effect, Pages, Router, call},
    limits,
    proto::{self, Amount, Filter, history_client::HistoryClient, preview_change_request::Change},
};

/// Searches, replays and ends history, and reads the traces and logs. Reads are linearizable.
///
/// A call that walks history takes as long as it needs: the client's timeout counts only the time
/// in which no node is working on it.
#[derive(Debug, Clone)]
pub struct History {
    pub(crate) router: Arc<Router>,
}

fn node(channel: Channel) -> HistoryClient<Channel> {
    HistoryClient::new(channel).max_decoding_message_size(limits::FRAME_BYTES)
}

macro_rules! history_call {
    ($make:path, $history:ident.$method:ident, $effect:expr, $question:expr) => {
        $make(&$history.router, $effect, $question, |channel, request| async move {
            node(channel).$method(request).await
        })
        .await
    };
}

impl History {
    /// The messages in history that meet a filter, consumed or not, in the order of acceptance.
    pub fn search(&self, filter: Filter, limit: Option<u64>) -> Search {
        Search::new(self.clone(), filter, limit)
    }

    /// What became of each message that meets a filter, also after its body has gone.
    pub fn trace(&self, filter: Filter, limit: Option<u64>) -> Traces {
        Traces::new(self.clone(), filter, limit)
    }

    /// Starts a job that sends messages again, and gives it once it has counted them.
    pub async fn replay(&self, request: proto::ReplayRequest) -> Result<proto::Replay, Error> {
        history_call!(call, self.start_replay, long(request.dry_run), request)
    }

    /// The running replays and the last 100 that ended, oldest first.
    pub async fn replays(&self) -> Result<Vec<proto::Replay>, Error> {
        let question = proto::ListReplaysRequest {};
        Ok(history_call!(call, self.list_replays, Effect::Read, question)?.replays)
    }

    /// Stops a replay. The copies that it has sent stay.
    pub async fn cancel_replay(&self, id: u64) -> Result<proto::Replay, Error> {
        history_call!(call, self.cancel_replay, Effect::Change, proto::ReplayId { id })
    }

    /// Ends history up to a time, and says how much went. Held messages stay held.
    pub async fn purge(&self, request: proto::PurgeHistoryRequest) -> Result<Amount, Error> {
        history_call!(call, self.purge_history, long(request.dry_run), request)
    }

    /// Removes messages from everywhere. If its node fails it is done again, and then counts only
    /// what was still left.
    pub async fn erase(&self, request: proto::EraseRequest) -> Result<proto::Erased, Error> {
        history_call!(call, self.erase, long(request.dry_run), request)
    }

    /// What [`Admin::edit`](crate::Admin::edit) would remove, if applied to existing messages.
    pub async fn preview_edit(
        &self,
        kind: Kind,
        name: &str,
        settings: SettingsChange,
    ) -> Result<Amount, Error> {
        self.preview(Change::Destination(admin::configure(kind, name, settings))).await
    }

    /// The same for [`Admin::set_policy`](crate::Admin::set_policy).
    pub async fn preview_policy(
        &self,
        pattern: &str,
        settings: SettingsChange,
    ) -> Result<Amount, Error> {
        self.preview(Change::Policy(admin::policy(pattern, settings))).await
    }

    /// The same for [`Admin::edit_defaults`](crate::Admin::edit_defaults).
    pub async fn preview_defaults(
        &self,
        of: DefaultsOf,
        settings: SettingsChange,
    ) -> Result<Amount, Error> {
        self.preview(Change::Defaults(admin::defaults(of, settings))).await
    }

    async fn preview(&self, change: Change) -> Result<Amount, Error> {
        let question = proto::PreviewChangeRequest { change: Some(change) };
        history_call!(call, self.preview_change, Effect::Scan, question)
    }

    /// Accounts for every message that a journal's source accepted. Takes the name of either.
    pub async fn verify_journal(&self, name: &str) -> Result<proto::JournalProof, Error> {
        let question = admin::named(Kind::Unspecified, name);
        history_call!(call, self.verify_journal, Effect::Scan, question)
    }

    /// What holds the disk, and where today's rates lead.
    pub async fn storage(&self) -> Result<proto::Storage, Error> {
        history_call!(call, self.get_storage, Effect::Scan, proto::StorageRequest {})
    }

    /// Each destination's counts, minute by minute.
    pub async fn statistics(&self, range: proto::LogRequest) -> Result<Log<proto::Sample>, Error> {
        let pages = history_call!(Pages::open, self.read_statistics, Effect::Read, range)?;
        Ok(Log::new(pages.map(|page| page.samples)))
    }

    /// The cluster's events: changes and who made them, elections and repairs.
    pub async fn events(&self, range: proto::LogRequest) -> Result<Log<proto::LogEntry>, Error> {
        let pages = history_call!(Pages::open, self.read_events, Effect::Read, range)?;
        Ok(Log::new(pages.map(|page| page.entries)))
    }

    /// Clients' comings and goings.
    pub async fn connections(
        &self,
        range: proto::LogRequest,
    ) -> Result<Log<proto::LogEntry>, Error> {
        let pages = history_call!(Pages::open, self.read_connections, Effect::Read, range)?;
        Ok(Log::new(pages.map(|page| page.entries)))
    }

    async fn messages(
        &self,
        request: proto::SearchRequest,
    ) -> Result<Pages<proto::SearchResponse>, Error> {
        history_call!(Pages::open, self.search, Effect::Scan, request)
    }

    async fn traces(
        &self,
        request: proto::SearchRequest,
    ) -> Result<Pages<proto::TraceResponse>, Error> {
        history_call!(Pages::open, self.trace, Effect::Scan, request)
    }
}

fn long(dry_run: bool) -> Effect {
    if dry_run { Effect::Scan } else { Effect::LongChange }
}
