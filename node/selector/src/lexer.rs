//! Splits a selector into tokens, one at a time, so that the first mistake is the one reported.

use unicode_ident::{is_xid_continue, is_xid_start};

use crate::{
    error::{Cause, Mistake},
    number,
};

const KEYWORDS: [&str; 11] =
    ["AND", "BETWEEN", "ESCAPE", "FALSE", "IN", "IS", "LIKE", "NOT", "NULL", "OR", "TRUE"];
/// Each comes before any that it starts with.
const SYMBOLS: [&str; 13] = ["<>", "<=", ">=", "<", ">", "=", "+", "-", "*", "/", "(", ")", ","];

#[derive(Debug, PartialEq)]
pub(crate) enum Token<'a> {
    /// A symbol, or a keyword in upper case.
    Fixed(&'static str),
    Name(String),
    Text(String),
    Number(&'a str),
    /// A character that starts no token. The parser knows what should have been there.
    Stray,
    End,
}

pub(crate) struct Lexer<'a> {
    rest: &'a str,
    length: usize,
    /// Whether a hyphen continues a name rather than subtracts.
    pub hyphenated_names: bool,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        let rest = text.strip_prefix('\u{feff}').unwrap_or(text);
        Self { rest, length: text.len(), hyphenated_names: false }
    }

    /// Consumes `prefix` if it comes next.
    pub fn take_prefix(&mut self, prefix: &str) -> bool {
        let rest = self.rest.trim_ascii_start().strip_prefix(prefix);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    /// The next token and the byte at which it starts.
    pub fn next(&mut self) -> Result<(Token<'a>, usize), Mistake> {
        self.rest = self.rest.trim_ascii_start();
        let offset = self.length - self.rest.len();
        let unclosed = || Cause::Unclosed.at(offset);
        let mut characters = self.rest.chars();
        let token = match (characters.next(), characters.next()) {
            (None, _) => Token::End,
            (Some('\''), _) => Token::Text(self.quoted('\'').ok_or_else(unclosed)?),
            (Some('"'), _) => Token::Name(self.quoted('"').ok_or_else(unclosed)?),
            (Some('0'..='9'), _) | (Some('.'), Some('0'..='9')) => {
                Token::Number(self.take(number::length(self.rest)))
            }
            (Some(first), _) if starts_name(first) => self.word(),
            _ => {
                let symbol = SYMBOLS.into_iter().find(|symbol| self.take_prefix(symbol));
                symbol.map_or(Token::Stray, Token::Fixed)
            }
        };
        Ok((token, offset))
    }

    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }

    fn quoted(&mut self, quote: char) -> Option<String> {
        let mut content = String::new();
        loop {
            let (piece, rest) = self.rest[1..].split_once(quote)?;
            content.push_str(piece);
            self.rest = rest;
            if !rest.starts_with(quote) {
                return Some(content);
            }
            content.push(quote);
        }
    }

    fn word(&mut self) -> Token<'a> {
        let continues =
            |c| starts_name(c) || is_xid_continue(c) || (c == '-' && self.hyphenated_names);
        let word = self.take(self.rest.find(|c| !continues(c)).unwrap_or(self.rest.len()));
        // JMS does not reserve this word, so it stays a name wherever a name would make sense.
        if word.eq_ignore_ascii_case("XPATH") && self.rest.trim_ascii_start().starts_with('\'') {
            return Token::Fixed("XPATH");
        }
        let keyword = KEYWORDS.into_iter().find(|keyword| keyword.eq_ignore_ascii_case(word));
        keyword.map_or_else(|| Token::Name(word.into()), Token::Fixed)
    }
}

/// As in Java, currency signs count as letters.
fn starts_name(character: char) -> bool {
    is_xid_start(character) || matches!(character, '_' | '$' | '¢'..='¥' | '\u{20a0}'..='\u{20c0}')
}
