//! Who a data folder is and what it has voted for. The Raft id is made with the folder and dies
//! with it, so a node that has forgotten its vote can never pass for the one that cast it.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use holdfast_journal::{Found, Register};
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::watch;

use super::StorageError;
use crate::{
    raft::{Membership, Roster, Vote, fresh_id},
    wire::{self, Malformed},
};

const REGISTER: &str = "vote";
const FORMAT: u32 = 1;

/// The fields are described in `stored.proto`.
#[derive(Debug, Clone, Default)]
pub struct Identity {
    pub name: String,
    pub raft_id: u64,
    pub cluster_id: u64,
    pub former_cluster_id: u64,
    pub founding: Option<Membership>,
    pub roster: Arc<Roster>,
    pub admitted_at: u64,
    pub vote: Option<Vote>,
}

impl Identity {
    /// Reads a folder's identity without writing anything. Blocks.
    pub fn peek(folder: &Path) -> Result<Found<Self>, StorageError> {
        Ok(match Register::peek(folder, REGISTER)? {
            Found::Here(stored) => Found::Here(Self::decode(&stored)?),
            Found::Missing => Found::Missing,
            Found::Damaged => Found::Damaged,
        })
    }

    /// Whether data marked with that cluster id is this node's own.
    pub fn descends_from(&self, cluster_id: u64) -> bool {
        [self.cluster_id, self.former_cluster_id].contains(&cluster_id)
    }

    fn decode(stored: &[u8]) -> Result<Self, Malformed> {
        let stored = wire::Identity::decode(stored)?;
        if stored.format != FORMAT {
            return Err(Malformed::Field("identity format"));
        }
        Ok(Self {
            name: stored.name,
            raft_id: stored.raft_id,
            cluster_id: stored.cluster_id,
            former_cluster_id: stored.former_cluster_id,
            founding: stored.founding.map(TryInto::try_into).transpose()?,
            roster: Arc::new(stored.roster.unwrap_or_default().try_into()?),
            admitted_at: stored.admitted_at,
            vote: stored.vote.map(Into::into),
        })
    }

    fn encode(&self) -> Vec<u8> {
        let stored = wire::Identity {
            format: FORMAT,
            name: self.name.clone(),
            raft_id: self.raft_id,
            cluster_id: self.cluster_id,
            former_cluster_id: self.former_cluster_id,
            founding: self.founding.as_ref().map(Into::into),
            roster: Some((&*self.roster).into()),
            admitted_at: self.admitted_at,
            vote: self.vote.map(Into::into),
        };
        stored.encode_to_vec()
    }
}

/// The identity on disk, readable without waiting for a write.
pub struct IdentityFile {
    folder: PathBuf,
    register: Mutex<Register>,
    durable: Mutex<Arc<Identity>>,
    /// Runs ahead of `durable` while a vote is being saved.
    vote: watch::Sender<Option<Vote>>,
}

impl IdentityFile {
    /// Makes a new identity if there is no readable one. Blocks.
    pub fn open(folder: &Path, name: &str) -> Result<Self, StorageError> {
        let (mut register, stored) = Register::open(folder, REGISTER)?;
        let identity = match stored.here() {
            Some(stored) => Identity::decode(&stored)?,
            None => {
                let new =
                    Identity { name: name.into(), raft_id: fresh_id(), ..Identity::default() };
                register.store(&new.encode())?;
                new
            }
        };
        Ok(Self {
            folder: folder.to_owned(),
            register: Mutex::new(register),
            vote: watch::Sender::new(identity.vote),
            durable: Mutex::new(Arc::new(identity)),
        })
    }

    pub fn get(&self) -> Arc<Identity> {
        self.durable.lock().clone()
    }

    /// The newest vote, even if it is not on disk yet.
    pub fn vote(&self) -> Option<Vote> {
        *self.vote.borrow()
    }

    pub fn votes(&self) -> watch::Receiver<Option<Vote>> {
        self.vote.subscribe()
    }

    pub fn is_saving_vote(&self) -> bool {
        self.vote() != self.get().vote
    }

    /// Says that this vote is about to be saved.
    pub fn announce(&self, vote: Vote) {
        self.vote.send_replace(Some(vote));
    }

    /// Changes the identity durably. Blocks.
    pub fn update(&self, change: impl FnOnce(&mut Identity)) -> Result<(), StorageError> {
        let mut register = self.register.lock();
        let before = self.get();
        let mut after = Identity::clone(&before);
        change(&mut after);
        register.store(&after.encode())?;
        if after.vote != before.vote {
            self.vote.send_replace(after.vote);
        }
        *self.durable.lock() = Arc::new(after);
        Ok(())
    }

    /// Rewrites from memory whichever copies have gone bad. Blocks.
    pub fn scrub(&self) -> Result<(), StorageError> {
        let mut register = self.register.lock();
        let (reopened, stored) = Register::open(&self.folder, REGISTER)?;
        *register = reopened;
        let expected = self.get().encode();
        if stored.here().as_ref() != Some(&expected) {
            tracing::warn!("both copies of the vote were damaged, and have been written again");
            register.store(&expected)?;
        }
        Ok(())
    }
}
