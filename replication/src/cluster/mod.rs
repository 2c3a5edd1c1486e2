//! Who is a member, who leads, and what time it is.

pub mod admin;
pub mod clock;
pub mod failover;
pub mod formation;
pub mod membership;
pub mod probe;
pub mod route;
pub mod seat;
pub mod view;
