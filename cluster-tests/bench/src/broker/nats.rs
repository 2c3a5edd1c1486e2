//! NATS JetStream: a file stream with three replicas, and a durable pull consumer.
//!
//! The stream has the default retention by limits, which spares it a removal for each ack.

use std::{fs, process::Command, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use async_nats::{
    Client, ConnectOptions, Subject,
    jetstream::{
        self,
        consumer::{AckPolicy, pull},
        stream::{self, ClusterInfo, StorageType},
    },
};
use bytes::Bytes;
use futures::{StreamExt, TryFutureExt};

use super::{
    Broker, NODES, Nodes, Receiver, Sender,
    nodes::{free_ports, node_name, node_named, peer_program},
    retry,
};
use crate::{load::WINDOW, options::Contender, session::Session};

const CONSUMER: &str = "bench";
/// Long enough that a stall of the disk is neither an error nor a cause of redelivery.
const TIMEOUT: Duration = Duration::from_secs(60);
/// A request that reaches a cluster without a leader is never answered, and is best asked again.
const API_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Nats {
    ports: Vec<u16>,
    nodes: Nodes,
}

impl Nats {
    async fn connect(&self, node: usize) -> Result<Client> {
        let options = ConnectOptions::new().ignore_discovered_servers().max_reconnects(1);
        Ok(options.connect(format!("127.0.0.1:{}", self.ports[node])).await?)
    }
}

fn api(client: Client, timeout: Duration) -> jetstream::Context {
    let mut context = jetstream::new(client);
    context.set_timeout(timeout);
    context
}

/// The leader of a stream or consumer whose replicas are all up to date.
fn leader(group: Option<&ClusterInfo>) -> Result<usize> {
    let group = group.context("it is not replicated")?;
    let current = group.replicas.iter().filter(|replica| replica.current).count();
    ensure!(current == NODES - 1, "{current} of its followers are current");
    node_named(group.leader.as_deref().unwrap_or_default())
}

impl Broker for Nats {
    type Sender = NatsSender;
    type Receiver = NatsReceiver;

    async fn start(session: &Session, contender: Contender) -> Result<Self> {
        let binary = peer_program(session, "nats/bin/nats-server")?;
        let mut nodes = Nodes::new(session, contender)?;
        let ports = free_ports::<{ 2 * NODES }>()?;
        let (clients, peers) = ports.split_at(NODES);
        let routes: Vec<_> = peers.iter().map(|port| format!("nats://127.0.0.1:{port}")).collect();
        let sync = if contender == Contender::Nats { "sync_interval: always" } else { "" };
        for node in 0..NODES {
            let (name, client, peer) = (node_name(node), clients[node], peers[node]);
            let config = nodes.folder.path.join(format!("{name}.conf"));
            let text = format!(
                "server_name: {name}\nlisten: 127.0.0.1:{client}\n\
                 jetstream {{\nstore_dir: {name}\n{sync}\n}}\n\
                 cluster {{\nname: bench\nlisten: 127.0.0.1:{peer}\nroutes: {routes:?}\n}}\n"
            );
            fs::write(&config, text)?;
            let mut command = Command::new(&binary);
            command.arg("--config").arg(config);
            nodes.launch(command)?;
        }
        let cluster = Self { ports: clients.to_vec(), nodes };
        let client = retry("NATS to start", async || cluster.connect(0).await).await?;
        session.record_version("NATS", client.server_info().version);
        Ok(cluster)
    }

    fn nodes(&mut self) -> &mut Nodes {
        &mut self.nodes
    }

    async fn revive(&mut self, node: usize) -> Result<()> {
        self.nodes.relaunch(node);
        retry("NATS to start", async || self.connect(node).await).await.map(drop)
    }

    async fn create(&self, queue: &str) -> Result<usize> {
        let config = stream::Config {
            name: queue.into(),
            subjects: vec![queue.into()],
            storage: StorageType::File,
            num_replicas: NODES,
            ..Default::default()
        };
        retry("a NATS stream", async || {
            let api = api(self.connect(0).await?, API_TIMEOUT);
            leader(api.create_stream(&config).await?.get_info().await?.cluster.as_ref())
        })
        .await
    }

    async fn delete(&self, queue: &str) -> Result<()> {
        api(self.connect(0).await?, TIMEOUT).delete_stream(queue).await?;
        Ok(())
    }

    async fn sender(&self, queue: &str, node: usize) -> Result<NatsSender> {
        let client = self.connect(node).await?;
        // A failover leaves many sends unanswered, and those must not hold up later ones.
        let publisher = jetstream::ContextBuilder::new().timeout(TIMEOUT).max_ack_inflight(1 << 16);
        let publisher = publisher.build(client.clone());
        Ok(NatsSender { publisher, api: api(client, API_TIMEOUT), subject: queue.into() })
    }

    /// Connects to the consumer's own leader, which need not be the stream's.
    async fn receiver(&self, queue: &str, node: usize) -> Result<NatsReceiver> {
        let config = pull::Config {
            durable_name: Some(CONSUMER.into()),
            ack_policy: AckPolicy::Explicit,
            ack_wait: TIMEOUT,
            max_ack_pending: WINDOW as i64,
            ..Default::default()
        };
        let node = retry("a NATS consumer", async || {
            let api = api(self.connect(node).await?, API_TIMEOUT);
            let mut consumer = api.create_consumer_on_stream(config.clone(), queue).await?;
            leader(consumer.info().await?.cluster.as_ref())
        })
        .await?;
        let client = self.connect(node).await?;
        let consumer: jetstream::consumer::PullConsumer =
            api(client.clone(), TIMEOUT).get_consumer_from_stream(CONSUMER, queue).await?;
        let messages = consumer.stream().max_messages_per_batch(WINDOW).messages().await?;
        Ok(NatsReceiver { client, messages })
    }
}

pub struct NatsSender {
    publisher: jetstream::Context,
    api: jetstream::Context,
    subject: Subject,
}

impl Sender for NatsSender {
    async fn send(&self, body: Bytes) -> Result<impl Future<Output = Result<()>>> {
        let confirm = self.publisher.publish(self.subject.clone(), body).await?;
        Ok(IntoFuture::into_future(confirm).map_ok(drop).err_into())
    }

    async fn held(&self) -> Result<u64> {
        let stream = self.api.get_stream(self.subject.as_str()).await?;
        let state = &stream.cached_info().state;
        if state.consumer_count == 0 {
            return Ok(state.messages);
        }
        let consumer = stream.consumer_info(CONSUMER).await?;
        Ok(consumer.num_pending + consumer.num_ack_pending as u64)
    }
}

pub struct NatsReceiver {
    client: Client,
    messages: pull::Stream,
}

impl Receiver for NatsReceiver {
    async fn take(&mut self, look: impl FnOnce(&[u8])) -> Result<()> {
        let message = self.messages.next().await.context("the consumer ended")??;
        look(&message.payload);
        message.ack().await.map_err(|cause| anyhow!(cause))
    }

    async fn close(self) -> Result<()> {
        Ok(self.client.flush().await?)
    }
}
