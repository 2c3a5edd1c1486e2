//! `LIKE` patterns. The runs between `%` signs each have a fixed length in characters, so the
//! leftmost place for each is always the best, and no choice is ever taken back.

use std::mem;

use crate::{error::Cause, limits::PATTERN_BYTES};

#[derive(Debug)]
pub(crate) struct Pattern {
    /// The runs that a `%` follows.
    leading: Vec<Run>,
    last: Run,
}

impl Pattern {
    pub fn new(pattern: &str, escape: Option<char>) -> Result<Self, Cause> {
        if pattern.len() > PATTERN_BYTES {
            return Err(Cause::PatternTooLong);
        }
        let (mut leading, mut run) = (Vec::new(), Run::default());
        let mut characters = pattern.chars();
        while let Some(character) = characters.next() {
            match character {
                _ if Some(character) == escape => match characters.next() {
                    Some(next) if matches!(next, '%' | '_') || next == character => run.push(next),
                    _ => {
                        let expected = "%, _ or the escape character after each escape character";
                        return Err(Cause::Expected(expected));
                    }
                },
                '%' => leading.push(mem::take(&mut run)),
                '_' => run.tail.push(None),
                _ => run.push(character),
            }
        }
        Ok(Self { leading, last: run })
    }

    pub fn matches(&self, text: &str) -> bool {
        let Some((first, middle)) = self.leading.split_first() else {
            return self.last.strip_from_start(text) == Some("");
        };
        first
            .strip_from_start(text)
            .and_then(|rest| self.last.strip_from_end(rest))
            .and_then(|rest| middle.iter().try_fold(rest, |rest, run| run.skip_past(rest)))
            .is_some()
    }
}

/// A stretch of a pattern without `%`.
#[derive(Debug, Default)]
struct Run {
    /// What comes before the first `_`. Usually that is all, and a substring search finds it.
    head: String,
    /// `None` stands for any character.
    tail: Vec<Option<char>>,
}

impl Run {
    fn push(&mut self, character: char) {
        if self.tail.is_empty() {
            self.head.push(character);
        } else {
            self.tail.push(Some(character));
        }
    }

    fn strip_from_start<'a>(&self, text: &'a str) -> Option<&'a str> {
        let mut rest = text.strip_prefix(&self.head)?.chars();
        self.tail.iter().all(|&wanted| fits(wanted, rest.next())).then_some(rest.as_str())
    }

    fn strip_from_end<'a>(&self, text: &'a str) -> Option<&'a str> {
        let mut rest = text.chars();
        let tail_fits = self.tail.iter().rev().all(|&wanted| fits(wanted, rest.next_back()));
        rest.as_str().strip_suffix(&self.head).filter(|_| tail_fits)
    }

    /// What follows the leftmost occurrence.
    fn skip_past<'a>(&self, mut text: &'a str) -> Option<&'a str> {
        loop {
            text = &text[text.find(&self.head)?..];
            if let Some(rest) = self.strip_from_start(text) {
                return Some(rest);
            }
            text = text.strip_prefix(|_| true)?;
        }
    }
}

fn fits(wanted: Option<char>, found: Option<char>) -> bool {
    found.is_some() && (wanted.is_none() || wanted == found)
}
