//! Tools for testing real Holdfast clusters from outside, through the binary and the public API.
//! The tests themselves are in `tests/cluster`.

pub mod harness;
