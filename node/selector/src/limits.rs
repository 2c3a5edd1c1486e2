//! What bounds the time, stack and memory that a selector can take.

/// The longest selector, in bytes.
pub const SELECTOR_BYTES: usize = 64 << 10;
/// The deepest nesting of parentheses, `NOT` and signs; also of an XPath's operations.
pub const DEPTH: usize = 64;
/// The longest `LIKE` pattern or XPath, in bytes.
pub const PATTERN_BYTES: usize = 1024;

/// The largest body that `XPATH` reads.
pub const XML_BYTES: usize = 1 << 20;
/// The most elements, texts and comments in such a body, however they nest.
pub const XML_NODES: u32 = 100_000;
/// The most attributes of one element.
pub const XML_ATTRIBUTES: usize = 256;
/// The most namespace declarations in a body.
pub const XML_NAMESPACES: usize = 1024;
/// The most nodes visited and bytes read in one message, by short XPaths. Longer ones get fewer.
pub const XPATH_STEPS: usize = 1 << 21;
/// The most bytes read by an XPath whose cost is the product of two things that it reads.
pub const XPATH_PAIRWISE_BYTES: usize = 16 << 10;
