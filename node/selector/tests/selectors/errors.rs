//! What is refused, and how the refusal reads.

use holdfast_selector::limits::{DEPTH, PATTERN_BYTES, SELECTOR_BYTES};

use super::*;

#[track_caller]
fn refused(selector: &str, column: usize, reason: &str) {
    let error = Selector::parse(selector).expect_err(selector);
    assert!(error.column() == column && error.reason().contains(reason), "{error}");
}

#[test]
fn an_error_gives_its_column_and_what_was_expected() {
    for (selector, column, reason) in [
        ("a =", 4, "a name, a number"),
        ("a == 1", 4, "a name"),
        ("a != 1", 3, "<>"),
        ("é = 'x", 5, "never closed"),
        ("\"a = 1", 1, "never closed"),
        ("(a = 1", 7, "closing"),
        ("a = 1)", 6, "the end"),
        ("a = 1 b", 7, "the end"),
        ("1 < a < 3", 7, "the end"),
        ("a = NULL", 5, "use IS"),
        ("a IS 1", 6, "NULL"),
        ("a NOT 1", 7, "BETWEEN, IN or LIKE"),
        ("a IN ()", 7, "a string"),
        ("a IN (1)", 7, "a string"),
        ("a IN ('x' 'y')", 11, "comma"),
        ("a BETWEEN 1 OR 2", 13, "AND"),
        ("a LIKE b", 8, "a string"),
        ("1 IS NULL", 1, "a name"),
        ("a LIKE 'x' ESCAPE 'ab'", 19, "exactly one"),
        ("a LIKE 'x!' ESCAPE '!'", 8, "escape"),
        ("a > 'x'", 5, "a number"),
        ("TRUE + 1 = 2", 1, "a number"),
        ("a + 1", 6, "comparison"),
        ("'x' AND a", 5, "comparison"),
        ("escape = 1", 1, "a name"),
        ("a /* b */", 4, "a name"),
        ("XPATH '/a[@b=''c'']]'", 20, "XPath"),
        ("XPATH '/b[nope()]'", 8, "nope"),
        ("XPATH '/b[$x]'", 8, "variable"),
        ("XPATH '/b[contains(.)]'", 8, "argument"),
    ] {
        refused(selector, column, reason);
    }
}

#[test]
fn malformed_and_oversized_numbers_are_refused() {
    let literals = "9223372036854775808 0x10000000000000000 08 0x 0b2 1_ 0x_1 1_.5 1e 1.2.3 12abc \
                    1e999 1e-999 1e39f 1.5L 0x1.8 0x1p9999";
    for literal in literals.split(' ') {
        refused(&format!("a = {literal}"), 5, "number");
    }
}

#[test]
fn the_caret_stays_under_the_mistake_in_escaped_and_wide_text() {
    let error = Selector::parse("名 = '\x1b'\nAND ?\u{202e}").unwrap_err();
    let expected = r"invalid selector at column 13: expected a name, a number or a string in single quotes
  名 = '\u{1b}'\nAND ?\u{202e}
                     ^";
    assert_eq!(error.to_string(), expected);
}

#[test]
fn length_is_limited_and_the_error_stays_short() {
    assert!(matches(&("yes".to_owned() + &" ".repeat(SELECTOR_BYTES - 3)), &sample()));
    let long = format!("a{}", "é".repeat(SELECTOR_BYTES));
    refused(&long, SELECTOR_BYTES / 2 + 1, "65536 bytes");
    assert!(Selector::parse(&long).unwrap_err().to_string().len() < 500);
    let pattern = "a".repeat(PATTERN_BYTES + 1);
    refused(&format!("a LIKE '{pattern}'"), 8, "1024 bytes");
    refused(&format!("XPATH '{pattern}'"), 8 + PATTERN_BYTES, "1024 bytes");
}

#[test]
fn nesting_is_limited_but_chains_are_not() {
    for (open, close) in [("(", ")"), ("NOT ", ""), ("-", "")] {
        let nest = |depth| format!("{}age = 17{}", open.repeat(depth), close.repeat(depth));
        assert!(matches(&nest(DEPTH), &sample()));
        refused(&nest(10_000), DEPTH * open.len() + 1, "64 levels");
    }
    assert!(matches(&format!("{}yes", "no OR ".repeat(10_000)), &sample()));
    assert!(matches(&format!("{}0 = 30000", "1+".repeat(30_000)), &sample()));
    refused(&format!("XPATH '{}'", "(".repeat(1000)), 8 + DEPTH, "64 levels");
    refused(&format!("XPATH '{}1'", "-".repeat(1000)), 8, "64 levels");
}
