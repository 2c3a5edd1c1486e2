//! Statistics, the event log and the connection log: writing to them, and reading them.

use holdfast_client::proto::{Failure, LogEntry, LogRequest, Sample};
use holdfast_state::{
    LogReader,
    format::{LogKind, Record, command::Verb, note::Content},
};

use super::finder::check_destinations;
use crate::{Broker, blocking};

impl Broker {
    pub async fn statistics(&self, request: LogRequest) -> Result<Log, Failure> {
        self.log(LogKind::Statistics, request).await
    }

    pub async fn events(&self, request: LogRequest) -> Result<Log, Failure> {
        self.log(LogKind::Events, request).await
    }

    pub async fn connections(&self, request: LogRequest) -> Result<Log, Failure> {
        self.log(LogKind::Connections, request).await
    }

    async fn log(&self, log: LogKind, request: LogRequest) -> Result<Log, Failure> {
        check_destinations(&request.destination)?;
        self.barrier().await?;
        Ok(Log(Some(self.read(move |machine| machine.read_log(log, request)).await?)))
    }

    /// Adds to the event log in this handle's client's name, without waiting.
    pub(crate) fn record_event(&self, kind: &str, message: String) {
        self.record(LogKind::Events, kind, message);
    }

    fn record(&self, log: LogKind, kind: &str, message: String) {
        let entry =
            LogEntry { time_ms: 0, kind: kind.into(), by: self.session.client().into(), message };
        self.session.offer(Verb::Record(Record { log: log.into(), entry: Some(entry) }));
    }

    /// Enters a client in the connection log, until the result is dropped.
    pub fn connect(&self, client: &str, protocol: &str) -> Connection {
        let broker = self.as_client(client);
        broker.record(LogKind::Connections, "connected", format!("to {} by {protocol}", self.name));
        Connection(broker)
    }
}

/// A client's connection to this node.
pub struct Connection(Broker);

impl Connection {
    /// The broker, acting in the client's name.
    pub fn broker(&self) -> &Broker {
        &self.0
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.0.record(LogKind::Connections, "disconnected", format!("from {}", self.0.name));
    }
}

/// One of the logs, being read oldest first.
pub struct Log(Option<LogReader>);

impl Log {
    pub async fn next_samples(&mut self) -> Result<Option<Vec<Sample>>, Failure> {
        let sample =
            |content| if let Content::Sample(sample) = content { Some(sample) } else { None };
        Ok(self.next().await?.map(|page| page.into_iter().filter_map(sample).collect()))
    }

    pub async fn next_entries(&mut self) -> Result<Option<Vec<LogEntry>>, Failure> {
        let entry = |content| if let Content::Entry(entry) = content { Some(entry) } else { None };
        Ok(self.next().await?.map(|page| page.into_iter().filter_map(entry).collect()))
    }

    async fn next(&mut self) -> Result<Option<Vec<Content>>, Failure> {
        let Some(mut reader) = self.0.take() else { return Ok(None) };
        let page;
        (page, self.0) = blocking(move || Ok((reader.next_page()?, Some(reader)))).await?;
        Ok(page)
    }
}
