//! Selectors as their callers see them.

mod errors;
mod language;
mod properties;
mod xpath;

use holdfast_client::proto::{Envelope, Header, Message, MessageId, header::Value};
use holdfast_selector::Selector;

const TRUE: Option<bool> = Some(true);
const FALSE: Option<bool> = Some(false);
const UNKNOWN: Option<bool> = None;

fn with_headers<const N: usize>(headers: [(&str, Option<Value>); N]) -> Envelope {
    let headers = headers.map(|(name, value)| Header { name: name.into(), value }).into();
    Envelope { message: Some(Message { headers, ..Default::default() }), ..Default::default() }
}

fn text(text: &str) -> Option<Value> {
    Some(Value::Text(text.into()))
}

fn sample() -> Envelope {
    let mut envelope = with_headers([
        ("age", Some(Value::Integer(17))),
        ("weight", Some(Value::Real(2.5))),
        ("nan", Some(Value::Real(f64::NAN))),
        ("yes", Some(Value::Boolean(true))),
        ("no", Some(Value::Boolean(false))),
        ("blob", Some(Value::Binary("UK".into()))),
        ("nothing", None),
        ("country", text("UK")),
        ("digits", text("150")),
        ("flag", text("True")),
        ("quote", text("it's 5%_\\")),
        ("trace-id", text("abc")),
        ("say \"and\"", text("quoted")),
        ("$größe_1€", text("wide")),
        ("xpath", text("name")),
        ("twice", text("first")),
        ("twice", text("last")),
    ]);
    envelope.id = Some(MessageId { index: 1042, position: 7 });
    envelope
}

fn matches(selector: &str, envelope: &Envelope) -> bool {
    Selector::parse(selector).unwrap_or_else(|error| panic!("{error}")).matches("orders", envelope)
}

/// Tells false from unknown by whether the negation matches.
#[track_caller]
fn check(envelope: &Envelope, expected: Option<bool>, selectors: &[&str]) {
    for selector in selectors {
        let (prefix, condition) = selector
            .split_inclusive(": ")
            .fold((String::new(), ""), |(prefix, previous), piece| (prefix + previous, piece));
        let negation = format!("{prefix}NOT ({condition})");
        let found = (matches(selector, envelope), matches(&negation, envelope));
        assert_eq!(found, (expected == TRUE, expected == FALSE), "{selector}");
    }
}
