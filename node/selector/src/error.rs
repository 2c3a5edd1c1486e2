//! Why a text is not a selector, and how that is shown to the person who wrote it.

use std::fmt;

use holdfast_client::proto::{Code, Failure};
use unicode_width::UnicodeWidthStr;

use crate::limits::{DEPTH, PATTERN_BYTES, SELECTOR_BYTES};

/// How many characters are shown on each side of a mistake.
const CONTEXT: usize = 60;

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error("expected {0}")]
    Expected(&'static str),
    #[error("this quote is never closed")]
    Unclosed,
    #[error("this number is malformed, or does not fit in 64 bits")]
    Number,
    #[error("a selector is limited to {SELECTOR_BYTES} bytes")]
    TooLong,
    #[error("a pattern or XPath is limited to {PATTERN_BYTES} bytes")]
    PatternTooLong,
    #[error("nesting is limited to {DEPTH} levels")]
    TooDeep,
    #[error("in the XPath: {0}")]
    XPath(String),
}

impl Cause {
    pub fn at(self, offset: usize) -> Mistake {
        Mistake { offset, cause: self }
    }
}

/// A cause, and the byte of the text at which it arose.
pub(crate) struct Mistake {
    offset: usize,
    cause: Cause,
}

/// Displays as three lines, safe for a terminal: the column and cause, the text, and a caret.
#[derive(Clone, Debug)]
pub struct SyntaxError {
    column: usize,
    cause: Cause,
    before: String,
    after: String,
}

impl SyntaxError {
    pub(crate) fn new(text: &str, Mistake { offset, cause }: Mistake) -> Self {
        let (before, after) = text.split_at(text.floor_char_boundary(offset));
        let preceding = before.chars().count();
        let mut shown_before = printable(before.chars().skip(preceding.saturating_sub(CONTEXT)));
        let mut shown_after = printable(after.chars().take(CONTEXT));
        if preceding > CONTEXT {
            shown_before.insert_str(0, "...");
        }
        if after.chars().nth(CONTEXT).is_some() {
            shown_after.push_str("...");
        }
        Self { column: preceding + 1, cause, before: shown_before, after: shown_after }
    }

    /// In characters from the start of the whole text, counting from 1.
    pub fn column(&self) -> usize {
        self.column
    }

    /// What was expected or which limit was passed, on one line.
    pub fn reason(&self) -> String {
        printable(self.cause.to_string().chars())
    }
}

fn printable(characters: impl Iterator<Item = char>) -> String {
    let mut text = String::new();
    for character in characters {
        match character {
            '\'' | '"' | '\\' => text.push(character),
            _ => text.extend(character.escape_debug()),
        }
    }
    text
}

impl fmt::Display for SyntaxError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "invalid selector at column {}: {}", self.column, self.reason())?;
        writeln!(formatter, "  {}{}", self.before, self.after)?;
        write!(formatter, "  {}^", " ".repeat(self.before.width()))
    }
}

impl std::error::Error for SyntaxError {}

impl From<SyntaxError> for Failure {
    fn from(error: SyntaxError) -> Self {
        Failure::new(Code::Invalid, error.to_string())
    }
}
