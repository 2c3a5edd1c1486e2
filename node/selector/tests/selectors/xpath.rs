//! `XPATH`, on good bodies and on hostile ones.

use holdfast_selector::limits::{DEPTH, XML_ATTRIBUTES, XML_BYTES, XML_NAMESPACES, XML_NODES};

use super::*;

fn body(bytes: impl Into<Vec<u8>>) -> Envelope {
    let mut envelope = sample();
    envelope.message.as_mut().unwrap().body = Some(bytes.into().into());
    envelope
}

#[test]
fn an_xpath_is_a_condition_on_the_body() {
    let order = body(
        "\u{feff}<?xml version='1.0'?>\r\n<order type='rush' xmlns:p='urn:p' xml:lang='en'>\
         <line n='2'>a&amp;<![CDATA[<b>]]></line><line n='3'/><!--note--><?go now?>\
         <p:total>120.5</p:total><x xmlns='urn:x'><y xmlns=''/></x></order>",
    );
    check(
        &order,
        TRUE,
        &[
            "XPATH '/order[@type=''rush'']'",
            "xpath '//line' AND age = 17",
            "XPATH 'sum(//@n) = 5'",
            "XPATH '/order/line[1] = \"a&<b>\"'",
            "XPATH '/order/p:total > 100'",
            "XPATH '//y'",
            "XPATH 'name(//p:*) = \"p:total\"'",
            "XPATH '//*[local-name() = \"x\"]'",
            "XPATH '//line[last()]/preceding-sibling::*/@n = 2'",
            "XPATH '//@n/../../@xml:lang'",
            "XPATH '//comment() = \"note\"'",
            "XPATH '//processing-instruction(\"go\") = \"now\"'",
            "XPATH '//line[1]/@n < //line[2]/@n'",
        ],
    );
    check(&order, FALSE, &["XPATH '/line'", "XPATH 'count(//line) = 3'", "XPATH '//x'"]);
}

#[test]
fn a_body_that_is_not_plain_xml_is_unknown() {
    check(&sample(), UNKNOWN, &["XPATH '/'"]);
    for bytes in [
        &b""[..],
        b"{}",
        b"<a>",
        b"<a>\xff</a>",
        b"<!DOCTYPE a [<!ENTITY e SYSTEM 'entity.txt'>]><a>&e;</a>",
        b"<!DOCTYPE a [<!ENTITY e 'x'><!ENTITY f '&e;&e;'>]><a>&f;&f;</a>",
    ] {
        check(&body(bytes), UNKNOWN, &["XPATH '/'"]);
        check(&body(bytes), TRUE, &["XPATH '/' OR yes"]);
    }
}

#[test]
fn a_body_is_read_up_to_each_limit_and_unknown_past_it() {
    let up_to = |limit: usize, document: fn(usize) -> String| {
        check(&body(document(limit)), TRUE, &["XPATH '//a[not(*)]'"]);
        check(&body(document(limit + 1)), UNKNOWN, &["XPATH '//a[not(*)]'"]);
    };
    up_to(XML_BYTES, |bytes| format!("<a>{}</a>", "x".repeat(bytes - 7)));
    up_to(XML_NODES as usize - 1, |depth| "<a>".repeat(depth) + &"</a>".repeat(depth));
    up_to(XML_NAMESPACES, |count| format!("<r>{}</r>", "<a xmlns:p='u'/>".repeat(count)));
    up_to(XML_ATTRIBUTES, |count| {
        format!("<a{}/>", (0..count).map(|n| format!(" a{n} = '>'")).collect::<String>())
    });
}

#[test]
fn a_query_that_would_run_for_long_is_unknown() {
    let wide = body(format!("<r>{}</r>", "<a b='1'>x</a>".repeat(20_000)));
    check(&wide, TRUE, &["XPATH 'count(//a[@b = 1][. = \"x\"]) = 20000'"]);
    check(
        &wide,
        UNKNOWN,
        &[
            "XPATH '//*[//*[//*[//z]]]'",
            "XPATH '//@b/following::z'",
            "XPATH '//a = //@b'",
            "XPATH 'translate(/, /, \"\")'",
        ],
    );
    let doubling = format!("XPATH '//a[{}z{}]'", "(.|/|/*)[".repeat(40), "]".repeat(40));
    check(&body("<r><a/></r>"), UNKNOWN, &[&doubling]);
}

#[test]
fn the_deepest_xpath_in_the_deepest_selector_fits_on_the_stack() {
    let xpath = format!("XPATH '{}a{}'", "a[".repeat(DEPTH), "]".repeat(DEPTH));
    let document = "<a>".repeat(DEPTH + 1) + &"</a>".repeat(DEPTH + 1);
    let selector = format!("{}{xpath}{}", "(yes AND ".repeat(DEPTH), ")".repeat(DEPTH));
    assert!(matches(&selector, &body(document)));
}
