//! Tests on a disk in memory that can fail, crash and rot. Those on real files are in `../tests`.

mod appending;
mod arbitrary_bytes;
mod catch_up;
mod memory_disk;
mod moving;
mod reading;
mod reclaiming;
mod recovery;
mod register;
mod restoring;
mod rig;
mod simulation;
