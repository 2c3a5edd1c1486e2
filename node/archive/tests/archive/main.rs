//! The index, the archive and offline reading, on a real state and a real journal.

mod archiving;
mod indexing;
mod reading;
mod recovering;
mod rig;
mod travelling;
