//! `XPATH`: `roxmltree` reads the body and `xpath-eval` runs the query. Neither bounds its own
//! work, so that is what this module adds.

mod body;
mod node;
mod query;

pub(crate) use self::{body::Body, query::XPath};
