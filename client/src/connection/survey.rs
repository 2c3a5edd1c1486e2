//! Asks every known address who leads, over and over. Each is asked at its own pace, so that a
//! silent node holds up nothing.

use std::{collections::BTreeSet, time::Duration};

use futures::{StreamExt, future::BoxFuture, stream::FuturesUnordered};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};
use tonic::transport::Channel;

use super::{directory::Directory, retry::root_cause};
use crate::proto::{LocateRequest, Location, cluster_client::ClusterClient};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

pub(super) struct Answer {
    pub address: String,
    pub channel: Channel,
    pub location: Location,
}

pub(super) struct Survey<'a> {
    directory: &'a Mutex<Directory>,
    started: Instant,
    asking: BTreeSet<String>,
    probes: FuturesUnordered<BoxFuture<'a, (String, Option<Answer>)>>,
}

impl<'a> Survey<'a> {
    pub fn new(directory: &'a Mutex<Directory>) -> Self {
        Self {
            directory,
            started: Instant::now(),
            asking: BTreeSet::new(),
            probes: FuturesUnordered::new(),
        }
    }

    pub async fn next(&mut self) -> Answer {
        loop {
            let known: Vec<String> = self.directory.lock().addresses().cloned().collect();
            for address in known {
                if self.asking.insert(address.clone()) {
                    self.ask(address, Duration::ZERO);
                }
            }
            if let Some((address, answer)) = self.probes.next().await {
                // The pause adds a twentieth to an outage, however long that turns out to be.
                self.ask(
                    address,
                    (self.started.elapsed() / 20).clamp(SHORTEST_PAUSE, LONGEST_PAUSE),
                );
                if let Some(answer) = answer {
                    return answer;
                }
            }
        }
    }

    fn ask(&mut self, address: String, pause: Duration) {
        let directory = self.directory;
        self.probes.push(Box::pin(async move {
            if !pause.is_zero() {
                sleep(pause).await;
            }
            let answer = probe(directory, &address).await;
            (address, answer)
        }));
    }
}

async fn probe(directory: &Mutex<Directory>, address: &str) -> Option<Answer> {
    let channel = directory.lock().channel(address)?;
    let mut node = ClusterClient::new(channel.clone());
    let cause = match timeout(ANSWER_TIMEOUT, node.locate(LocateRequest {})).await {
        Ok(Ok(response)) => {
            let location = response.into_inner();
            let believed = directory.lock().answered(address, &location);
            return believed.then(|| Answer { address: address.into(), channel, location });
        }
        Ok(Err(status)) => root_cause(&status),
        Err(_) => "no answer".into(),
    };
    directory.lock().failed(address, cause);
    None
}
