//! What replication needs of the state machine above it.

use std::{collections::BTreeMap, ops::Range, path::Path, sync::Arc};

use bytes::Bytes;
use holdfast_journal::Parts;

/// How far a state has got.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Position {
    /// The index of the last applied entry.
    pub index: u64,
    /// Replication's own record of that point (log id and membership). It is stored atomically
    /// with the state and handed back unchanged.
    pub mark: Bytes,
}

/// An entry that is committed, and synced in this node's journal.
#[derive(Debug, Clone)]
pub struct Committed {
    /// The state's position once this entry is applied.
    pub position: Position,
    /// Cluster time as the leader stamped it, in milliseconds since 1970; 0 on Raft's own entries.
    pub time_ms: u64,
    /// What was submitted; `None` for Raft's own entries.
    pub parts: Option<Parts>,
}

/// The parts of one entry that the state still refers to.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Live {
    /// The entry.
    pub index: u64,
    /// Rising, and never empty.
    pub positions: Vec<u32>,
}

/// Reads parts of an entry from this node's files, with `None` for each that is not intact there.
pub type ReadParts<'a> = dyn Fn(u64, &[u32]) -> Vec<Option<Bytes>> + 'a;

/// The result of making the state durable.
pub struct Flushed {
    /// A view of a state that is now on disk.
    pub view: Arc<dyn StateView>,
    /// Hints for reclaim: since the last flush and up to `view`, at most this many bytes have
    /// died within this range of entries.
    pub released: Vec<(Range<u64>, u64)>,
}

/// A local failure of the state machine, never a refusal of a command.
#[derive(Debug, thiserror::Error)]
pub enum MachineError {
    /// Its files are corrupt or incomplete. A checkpoint from a peer mends that.
    #[error("the state is damaged: {0}")]
    Damaged(String),
    /// Anything else, such as a failed write or a newer format. The node stops.
    #[error("{0}")]
    Failed(String),
}

/// The state at one position, unchanged by later entries. Every call may block.
pub trait StateView: Send + Sync {
    /// `None` before the first entry.
    fn position(&self) -> Option<Position>;

    /// The first `limit` entries in the range that have live parts. A part that is dead at one
    /// position is dead at every later one.
    fn live(&self, indexes: Range<u64>, limit: usize) -> Result<Vec<Live>, MachineError>;

    /// The same for the live parts that are more than history, and so are likely to be read soon.
    fn held(&self, indexes: Range<u64>, limit: usize) -> Result<Vec<Live>, MachineError> {
        self.live(indexes, limit)
    }

    /// The erases after an entry, oldest first: the index of each, and of an entry whose parts it
    /// killed. Those parts must leave this node's files at once.
    fn erasures(&self, _after: u64) -> Result<Vec<(u64, u64)>, MachineError> {
        Ok(Vec::new())
    }
}

/// A deterministic state machine that lives in a folder. Every call may block.
pub trait StateMachine: Send + Sync + 'static {
    /// Takes the state from the folder, in place of any that is open. A checkpoint is such a
    /// folder. With `create`, an empty state is made there; without, a missing one is damage.
    fn open(&self, folder: &Path, create: bool) -> Result<Option<Position>, MachineError>;

    /// Applies consecutive entries.
    fn apply(&self, entries: &[Committed]) -> Result<(), MachineError>;

    /// A view of everything applied so far.
    fn view(&self) -> Result<Arc<dyn StateView>, MachineError>;

    /// Makes everything applied so far durable.
    fn flush(&self) -> Result<Flushed, MachineError>;

    /// Writes a durable copy of the state into a new folder of plain files, by hard links where it can.
    fn checkpoint(&self, folder: &Path) -> Result<Option<Position>, MachineError>;

    /// Reads a checkpoint, or a stopped node's state, without changing it.
    fn inspect(&self, folder: &Path) -> Result<Arc<dyn StateView>, MachineError>;

    /// Checks the open state's files on disk against their checksums, or those of the given folder.
    fn scrub(&self, folder: Option<&Path>) -> Result<(), MachineError>;

    /// Answers what another node's broker asked through `Replica::ask`.
    fn answer(&self, question: Bytes) -> Bytes;

    /// Rids the state's own files of what was erased up to an entry that it has applied. With
    /// `false` something still holds on to it, and this is called again later.
    fn shed(&self, _through: u64) -> Result<bool, MachineError> {
        Ok(true)
    }

    /// Called just before this node drops every part of these entries that is not in `keep`.
    /// With `false` nothing is dropped, and it asks again later. It may also ask again after `true`.
    fn before_dropping(
        &self,
        _indexes: Range<u64>,
        _keep: &BTreeMap<u64, Vec<u32>>,
        _read: &ReadParts,
    ) -> bool {
        true
    }

    /// Called after the segments in a subfolder of `history-dir` have changed, and for each
    /// subfolder after a start. With `false` it is called again later.
    fn segments_changed(&self, _folder: &Path) -> bool {
        true
    }
}
