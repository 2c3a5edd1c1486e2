//! The Rust client for Holdfast, with the API's types.

pub mod limits;
pub mod names;
pub mod proto;
pub mod settings;
pub mod units;
