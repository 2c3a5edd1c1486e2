//! Raft over the journal: peers, catch-up, membership and repair. Knows opaque entries, and is the
//! only crate that names openraft.

mod machine;

pub use machine::{Committed, Flushed, Live, MachineError, Position, StateMachine, StateView};
