//! Background work that keeps the disk small and sound.

pub mod disk;
pub mod erasure;
pub mod folders;
mod linger;
mod moving;
pub mod purge;
pub mod reclaim;
mod rewrite;
pub mod scrub;
