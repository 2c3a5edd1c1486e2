//! The rules of JMS, and the names and prefixes added to them.

use super::*;

#[test]
fn blank_text_selects_everything() {
    for blank in ["", " \t\r\n\x0c", "\u{feff}\r\n"] {
        assert!(matches(blank, &Envelope::default()));
        assert!(Selector::parse(blank).unwrap().is_blank());
    }
}

#[test]
fn logic_has_three_values() {
    let operands = ["yes", "no", "missing"];
    let and = [[TRUE, FALSE, UNKNOWN], [FALSE, FALSE, FALSE], [UNKNOWN, FALSE, UNKNOWN]];
    let or = [[TRUE, TRUE, TRUE], [TRUE, FALSE, UNKNOWN], [TRUE, UNKNOWN, UNKNOWN]];
    for (row, left) in operands.iter().enumerate() {
        check(&sample(), [FALSE, TRUE, UNKNOWN][row], &[&format!("NOT {left}")]);
        for (column, right) in operands.iter().enumerate() {
            check(&sample(), and[row][column], &[&format!("{left} AND {right}")]);
            check(&sample(), or[row][column], &[&format!("{left} OR {right}")]);
        }
    }
}

#[test]
fn numbers_are_written_as_in_java() {
    for (literal, value) in [
        ("+62", "62"),
        ("57L", "57"),
        ("0", "0l"),
        ("017", "15"),
        ("0x1F", "31"),
        ("0b101", "5"),
        ("1__000", "1000"),
        ("0xFFFFFFFFFFFFFFFFL", "-1"),
        ("0xE+1", "15"),
        ("-0x10", "-16"),
        ("7E3", "7000"),
        ("-57.9e2", "-5790"),
        ("7.", "7"),
        (".5", "5e-1"),
        ("09.5", "9.5"),
        ("2d", "2"),
        ("0.1f", "0.10000000149011612"),
        ("0x1.8p1", "3"),
        ("0X.8P-1d", "0.25"),
        ("0x1p-1074", "4.9e-324"),
        ("0e5", "0"),
        ("-9223372036854775808", "1 + 9223372036854775807"),
    ] {
        check(&sample(), TRUE, &[&format!("{literal} = {value}")]);
    }
}

#[test]
fn operators_bind_in_order_and_from_the_left() {
    check(
        &sample(),
        TRUE,
        &[
            "2 + 3 * 4 = 14",
            "(2 + 3) * 4 = 20",
            "10 - 3 - 2 = 5",
            "24 / 4 / 2 = 3",
            "age-1 = 16",
            "-age + 20 = 3",
            "- -age = +age",
            "yes OR yes AND no",
            "NOT yes OR yes",
            "NOT age = 1",
            "age BETWEEN 1 AND 20 AND yes",
            "(age > 1) = TRUE",
            "not No is Not nulL aNd tRue",
        ],
    );
}

#[test]
fn arithmetic_follows_java() {
    check(
        &sample(),
        TRUE,
        &[
            "age / 2 = 8",
            "-age / 2 = -8",
            "age / 2.0 = 8.5",
            "weight * 2 = 5",
            "age = 17.0",
            "9007199254740993 > 9007199254740992",
            "9007199254740993 = 9007199254740992.0",
            "-9223372036854775808 / -1 < 0",
            "-(-9223372036854775808) < 0",
            "0x4000000000000000 * 4 = 0",
            "weight / 0 > 1e308",
            "0.0 = -0.0",
            "nan <> nan",
        ],
    );
    check(&sample(), FALSE, &["nan = nan", "nan < 1", "nan >= 1", "nan NOT BETWEEN 1 AND 2"]);
    check(&sample(), UNKNOWN, &["age / 0 = 1"]);
}

#[test]
fn unlike_types_compare_false() {
    check(
        &sample(),
        FALSE,
        &[
            "digits > 1",
            "digits = 150",
            "digits <> 150",
            "digits + 1 > 1",
            "-digits < 0",
            "yes = 1",
            "age = '17'",
            "flag = TRUE",
            "blob = 'UK'",
            "blob = blob",
            "country > digits",
            "yes > no",
            "digits BETWEEN 1 AND 200",
            "digits NOT BETWEEN 1 AND 2",
            "age IN ('17')",
            "age LIKE '17'",
        ],
    );
}

#[test]
fn null_makes_everything_unknown_but_the_test_for_it() {
    check(
        &sample(),
        UNKNOWN,
        &[
            "missing = 1",
            "nothing <> 'a'",
            "missing = missing",
            "missing + 1 > 0",
            "-missing < 0",
            "missing IN ('a')",
            "missing NOT IN ('a')",
            "missing LIKE '%'",
            "missing NOT LIKE 'a'",
            "missing BETWEEN 1 AND 2",
            "age BETWEEN 1 AND missing",
            "AGE = 17",
            "country",
        ],
    );
    check(&sample(), FALSE, &["age BETWEEN 18 AND missing", "age IS NULL", "blob IS NULL"]);
    check(&sample(), TRUE, &["missing IS NULL", "nothing IS NULL", "no IS NOT NULL"]);
}

#[test]
fn comparisons_ranges_sets_and_patterns_select() {
    check(
        &sample(),
        TRUE,
        &[
            "age <= 17",
            "age >= 17",
            "country <> 'uk'",
            "yes <> no",
            "age BETWEEN 17 AND 17",
            "age NOT BETWEEN 18 AND 19",
            "country IN ('US', 'UK')",
            "country NOT IN (' UK')",
            r"quote = 'it''s 5%_\'",
            "country LIKE 'U_'",
            "country NOT LIKE 'u%'",
            r"quote LIKE '%\'",
            r"quote LIKE '%\%\_\\' ESCAPE '\'",
            r"quote LIKE 'it''s 5%%_\' ESCAPE '%'",
        ],
    );
    check(
        &sample(),
        FALSE,
        &[
            "age < 17",
            "age > 17",
            "age BETWEEN 19 AND 15",
            "age NOT BETWEEN 17 AND 17",
            "country LIKE 'U!_' ESCAPE '!'",
            "country LIKE 'U.'",
            "country LIKE 'UK_'",
        ],
    );
}

#[test]
fn any_header_can_be_named() {
    check(
        &sample(),
        TRUE,
        &[
            r#""trace-id" = 'abc'"#,
            r#""say ""and""" = 'quoted'"#,
            "$größe_1€ = 'wide'",
            "xpath = 'name'",
            "twice = 'last'",
            "hyphenated_props: trace-id = 'abc' AND age - 1 = 16",
        ],
    );
}

#[test]
fn text_is_converted_on_request() {
    for (condition, expected) in [
        ("digits > 100", TRUE),
        ("150.0 = digits", TRUE),
        ("digits / 4 = 37", TRUE),
        ("digits BETWEEN 1 AND 200", TRUE),
        ("digits = '150.0'", FALSE),
        ("country > 1", FALSE),
        ("flag AND flag = TRUE", TRUE),
        ("hyphenated_props: trace-id = 'abc'", TRUE),
    ] {
        check(&sample(), expected, &[&format!("convert_string_expressions: {condition}")]);
    }
}

#[test]
fn built_in_names_read_the_envelope() {
    check(
        &sample(),
        TRUE,
        &[
            "JMSMessageID = 'ID:1042-7'",
            "JMSDeliveryMode = 'PERSISTENT'",
            "AMQDurable = 'DURABLE'",
            "JMSPriority = 4",
            "AMQExpiration = 0",
            "AMQGroupID IS NULL",
            "JMSType IS NULL",
            "HoldfastKey IS NULL",
            "NOT JMSRedelivered",
        ],
    );
    let mut envelope = Envelope {
        id: Some(MessageId { index: u64::MAX, position: u32::MAX }),
        timestamp_ms: 1234,
        partition: 3,
        offset: 99,
        delivery_count: 2,
        message: Some(Default::default()),
        ..Envelope::default()
    };
    let message = envelope.message.as_mut().unwrap();
    let handling = message.handling.get_or_insert_default();
    (handling.priority, handling.group) = (Some(9), "g".into());
    (message.key, message.body) = (Some("k".into()), Some("body".into()));
    message.non_persistent = true;
    check(
        &envelope,
        TRUE,
        &[
            "AMQUserID = 'ID:18446744073709551615-4294967295'",
            "JMSTimestamp + AMQTimestamp = 2468",
            "JMSDeliveryMode = 'NON_PERSISTENT'",
            "AMQDurable = 'NON_DURABLE'",
            "AMQPriority = 9",
            "JMSXGroupID = 'g'",
            "JMSRedelivered",
            "JMSXDeliveryCount = 2",
            "AMQSize = 5",
            "AMQAddress = 'orders'",
            "HoldfastKey = 'k'",
            "HoldfastPartition = 3",
            "HoldfastOffset = 99",
        ],
    );
}

#[test]
fn only_xpath_and_size_need_the_body() {
    let needs_body = |text| Selector::parse(text).unwrap().needs_body();
    assert!(needs_body("a OR XPATH '/a'") && needs_body("1 < AMQSize AND a"));
    assert!(!needs_body("") && !needs_body("xpath = 'AMQSize'"));
}

#[test]
fn a_selector_can_be_used_from_other_threads() {
    let selector = Selector::parse("age = 17").unwrap();
    let shared = std::sync::Arc::new(selector.clone());
    assert!(std::thread::spawn(move || shared.matches("q", &sample())).join().unwrap());
}
