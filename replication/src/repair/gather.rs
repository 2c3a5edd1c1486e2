//! Fetches parts by address, one entry at a time: streamed from one peer, with the others asked for
//! whatever that one lacks.

use std::{collections::BTreeMap, sync::Arc, time::Duration, vec};

use bytes::Bytes;
use holdfast_journal::Record;
use tokio::time;
use tonic::{Status, Streaming};

use crate::{
    Live,
    node::Node,
    peer::link::{self, Lane, Link},
    store::entry::NO_LABEL,
    wire::{self, Addresses, PartsCopy},
};

/// Pings find a peer that has gone. This finds one whose disk has.
const TIMEOUT: Duration = Duration::from_secs(10);

/// What the peers had of one entry.
#[derive(Default)]
pub struct Gathered {
    pub index: u64,
    pub found: BTreeMap<u32, Bytes>,
    /// Dead in a peer's applied state. This node cannot lead before it has applied as much, so it
    /// never needs these.
    pub dead: Vec<u32>,
    pub missing: Vec<u32>,
    /// The peers that could not say whether they have what is missing.
    pub unsure: Vec<String>,
}

impl Gathered {
    pub fn record(&self) -> Option<Record> {
        let parts = || self.found.iter().map(|(position, part)| (*position, part)).collect();
        (!self.found.is_empty()).then(|| Record {
            index: self.index,
            label: NO_LABEL,
            parts: parts(),
        })
    }

    /// Takes a peer's copy, and says whether that peer was sure.
    fn take(&mut self, mut copy: PartsCopy) -> Result<bool, Status> {
        if copy.index != self.index {
            return Err(wire::Malformed::Field("index").into());
        }
        let mut here: BTreeMap<_, _> = wire::unpack(&wire::verified(copy.parts)?).collect();
        copy.dead.sort_unstable();
        self.missing.retain(|position| {
            match here.remove(position) {
                Some(part) => _ = self.found.insert(*position, part),
                None if copy.dead.binary_search(position).is_ok() => self.dead.push(*position),
                None => return true,
            }
            false
        });
        Ok(!copy.undecided)
    }
}

struct Peer {
    link: Arc<Link>,
    /// It is not asked again after a failure.
    failed: bool,
    /// Its copies of all that is still wanted.
    stream: Option<Streaming<PartsCopy>>,
}

pub struct Gathering {
    wanted: vec::IntoIter<Live>,
    peers: Vec<Peer>,
}

impl Gathering {
    pub fn new(node: &Node, preferred: Option<u64>, wanted: Vec<Live>) -> Self {
        let mut links = node.peers();
        links.sort_by_cached_key(|link| (Some(link.id) != preferred, link.answering().is_none()));
        let peer = |link: Arc<Link>| {
            let failed = link.recent().is_none() && link.heard.lock().failure.is_some();
            Peer { failed: failed && Some(link.id) != preferred, link, stream: None }
        };
        Self { wanted: wanted.into_iter(), peers: links.into_iter().map(peer).collect() }
    }

    pub fn peer_count(&self) -> usize {
        self.peers.len()
    }

    pub async fn next(&mut self) -> Option<Gathered> {
        let Live { index, positions } = self.wanted.next()?;
        let mut gathered = Gathered { index, missing: positions, ..Gathered::default() };
        let mut rest = Some(self.wanted.as_slice());
        for peer in &mut self.peers {
            let mut sure = false;
            if !peer.failed {
                let copy = peer.copy(&gathered, rest.take()).await;
                let taken = copy.and_then(|copy| gathered.take(copy));
                (peer.failed, sure) = (taken.is_err(), taken.unwrap_or(false));
            }
            if gathered.missing.is_empty() {
                break;
            } else if !sure {
                gathered.unsure.push(peer.link.name.clone());
            }
        }
        Some(gathered)
    }
}

impl Peer {
    /// Given the `rest`, this peer is the one to stream from.
    async fn copy(
        &mut self,
        gathered: &Gathered,
        rest: Option<&[Live]>,
    ) -> Result<PartsCopy, Status> {
        let mut stream = match self.stream.take() {
            Some(stream) => stream,
            None => {
                let first = Live { index: gathered.index, positions: gathered.missing.clone() };
                let wanted = [first].into_iter().chain(rest.unwrap_or_default().iter().cloned());
                let addresses = Addresses { entries: wanted.map(Into::into).collect() };
                link::within(TIMEOUT, self.link.client(Lane::Bulk)?.fetch_parts(addresses)).await?
            }
        };
        let copy = time::timeout(TIMEOUT, stream.message()).await.unwrap_or(Ok(None))?;
        self.stream = rest.map(|_| stream);
        copy.ok_or_else(|| Status::unavailable("it stopped sending"))
    }
}
