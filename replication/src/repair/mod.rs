//! Fetching what this node lacks, and serving what others do.
//!
//! To Raft a storage error is fatal, and it reads the log as it starts. So repair has its own calls,
//! which work beside Raft and before it: bodies by address ([`parts`]), entries by log id
//! ([`entries`]) and state as a checkpoint ([`catch_up`]). [`startup`] chooses among them.

pub mod catch_up;
pub mod damage;
pub mod entries;
pub mod gather;
pub mod offers;
pub mod parts;
pub mod source;
pub mod startup;
