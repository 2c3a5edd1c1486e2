//! Message selectors: JMS's subset of SQL-92, with Artemis's additions. See docs/selectors.md.
//!
//! A verdict depends on the selector and the message alone. There is no clock and no I/O here, and
//! limits count work rather than time, so every node reaches the same one.

mod error;
mod expression;
mod field;
mod lexer;
mod like;
pub mod limits;
mod number;
mod parser;
mod value;
mod xml;

use std::{fmt, str::FromStr, sync::Arc};

use holdfast_client::proto::Envelope;

pub use crate::error::SyntaxError;
use crate::{field::Subject, parser::Parsed};

/// A condition on messages. Cheap to clone. The default selects everything.
#[derive(Clone, Debug, Default)]
pub struct Selector {
    text: Arc<str>,
    parsed: Option<Arc<Parsed>>,
}

impl Selector {
    /// Blank text selects everything.
    pub fn parse(text: &str) -> Result<Self, SyntaxError> {
        let parsed = parser::parse(text).map_err(|mistake| SyntaxError::new(text, mistake))?;
        Ok(Self { text: text.into(), parsed: parsed.map(Arc::new) })
    }

    /// Whether the condition is true, rather than false or unknown. Only `XPATH` allocates.
    pub fn matches(&self, destination: &str, envelope: &Envelope) -> bool {
        self.parsed.as_ref().is_none_or(|parsed| {
            let subject = Subject::new(destination, envelope, parsed.converts_text);
            parsed.condition.truth(&subject) == Some(true)
        })
    }

    /// If not, [`matches`](Self::matches) may be given an envelope whose body was left out.
    pub fn needs_body(&self) -> bool {
        self.parsed.as_ref().is_some_and(|parsed| parsed.needs_body)
    }

    /// Whether the text was blank, so that messages need not be read at all.
    pub fn is_blank(&self) -> bool {
        self.parsed.is_none()
    }
}

impl FromStr for Selector {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        Self::parse(text)
    }
}

/// The text as it was given.
impl fmt::Display for Selector {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}
