//! Background work that keeps the disk small and sound.

pub mod disk;
pub mod purge;
pub mod reclaim;
pub mod scrub;
