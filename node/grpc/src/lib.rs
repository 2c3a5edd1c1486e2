//! The gRPC front end. It translates between the API's calls and the broker's, and decides nothing.

mod admin;
mod caller;
mod cluster;
mod history;
mod messaging;
mod transactions;

use std::time::Duration;

use futures::{Stream, TryStreamExt, stream::BoxStream};
use holdfast_broker::Broker;
use holdfast_client::{
    limits,
    proto::{
        self, Failure, admin_server::AdminServer, cluster_server::ClusterServer,
        history_server::HistoryServer, messaging_server::MessagingServer,
        transactions_server::TransactionsServer,
    },
};
use tokio::net::TcpListener;
use tonic::{
    Response, Status,
    server::NamedService,
    transport::{Server, server::TcpIncoming},
};
use tonic_health::{ServingStatus, server::HealthReporter};

/// What a client may send ahead of the broker's taking it: the node's memory for each connection.
const STREAM_WINDOW_BYTES: u32 = 2 << 20;
const CONNECTION_WINDOW_BYTES: u32 = 8 << 20;
const FRAME_BYTES: u32 = 1 << 20;
/// A silent client's messages return within the sum of these.
const PING_EVERY: Duration = Duration::from_secs(10);
const PING_TIMEOUT: Duration = Duration::from_secs(10);
const HEALTH_EVERY: Duration = Duration::from_millis(250);

/// The API could not be served.
#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error("the API's descriptors are malformed: {0}")]
    Reflection(#[from] tonic_reflection::server::Error),
    #[error("the API listener failed: {0}")]
    Transport(#[from] tonic::transport::Error),
}

#[derive(Clone)]
struct Api(Broker);

type Reply<T> = Result<Response<T>, Status>;
type Replies<T> = BoxStream<'static, Result<T, Status>>;

/// Serves the API, with reflection and the standard health service, until the future is dropped.
pub async fn serve(broker: Broker, listener: TcpListener) -> Result<(), ServeError> {
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let (reporter, health) = tonic_health::server::health_reporter();
    let api = Api(broker.clone());
    let server = Server::builder()
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        .max_frame_size(FRAME_BYTES)
        .http2_keepalive_interval(Some(PING_EVERY))
        .http2_keepalive_timeout(Some(PING_TIMEOUT))
        .add_service(
            MessagingServer::new(api.clone()).max_decoding_message_size(limits::FRAME_BYTES),
        )
        .add_service(
            TransactionsServer::new(api.clone()).max_decoding_message_size(limits::FRAME_BYTES),
        )
        .add_service(AdminServer::new(api.clone()))
        .add_service(HistoryServer::new(api.clone()))
        .add_service(ClusterServer::new(api))
        .add_service(health)
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?)
        .serve_with_incoming(
            TcpIncoming::from(listener).with_nodelay(Some(true)).map_ok(caller::Socket::from),
        );
    tokio::select! {
        biased;
        () = report_health(&broker, &reporter) => Ok(()),
        served = server => Ok(served?),
    }
}

async fn report_health(broker: &Broker, reporter: &HealthReporter) {
    let mut reported = None;
    loop {
        let status =
            if broker.is_serving() { ServingStatus::Serving } else { ServingStatus::NotServing };
        if reported.replace(status) != Some(status) {
            for service in ["", MessagingServer::<Api>::NAME, AdminServer::<Api>::NAME] {
                reporter.set_service_status(service, status).await;
            }
        }
        tokio::time::sleep(HEALTH_EVERY).await;
    }
}

fn reply<T>(result: Result<T, Failure>) -> Reply<T> {
    Ok(Response::new(result?))
}

fn replies<T>(
    stream: impl Stream<Item = Result<T, Failure>> + Send + 'static,
) -> Reply<Replies<T>> {
    Ok(Response::new(Box::pin(stream.err_into())))
}
