//! A message body as an XML document, if it is one and is within the limits.

use std::cell::Cell;

use roxmltree::{Document, ParsingOptions};

use super::node::BUDGET;
use crate::limits::{XML_ATTRIBUTES, XML_BYTES, XML_NAMESPACES, XML_NODES};

pub(crate) struct Body<'a> {
    pub(super) document: Document<'a>,
    /// The work that the selector's XPaths may still do on it, between them.
    pub(super) budget: Cell<usize>,
}

impl<'a> Body<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        if bytes.len() > XML_BYTES {
            return None;
        }
        let text = str::from_utf8(bytes).ok().filter(|text| is_cheap_to_parse(text))?;
        // Without a DTD there are no entities, whether external or expanding.
        let options =
            ParsingOptions { allow_dtd: false, nodes_limit: XML_NODES, ..Default::default() };
        let document = Document::parse_with_options(text, options).ok()?;
        Some(Self { document, budget: Cell::new(BUDGET) })
    }
}

/// Parsing is quadratic in an element's attributes and in namespaces, so they are counted first.
/// Text that looks like them is counted too, but none is missed: a tag never holds a `<`.
fn is_cheap_to_parse(text: &str) -> bool {
    let attributes = |tag: &str| {
        let values = tag.split('=').skip(1);
        values.filter(|value| value.trim_ascii_start().starts_with(['"', '\''])).count()
    };
    text.matches("xmlns").count() <= XML_NAMESPACES
        && text.split('<').all(|tag| attributes(tag) <= XML_ATTRIBUTES)
}
