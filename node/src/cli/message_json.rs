//! A message as a JSON object: what `receive --json` prints and `send --jsonl` reads back.

use std::time::SystemTime;

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use holdfast_client::{
    Envelope, HeaderValue, Kind,
    proto::{self, Header},
    units::format_time,
};
use serde_json::{Map, Value, json};

/// What the broker says of a message. A sender cannot set these, so they are skipped on reading.
const BROKERS_KEYS: [&str; 10] = [
    "id",
    "destination",
    "timestamp",
    "delivery_count",
    "redelivered",
    "partition",
    "offset",
    "acceptance_number",
    "fate",
    "original_id",
];

#[derive(Debug, thiserror::Error)]
pub enum Malformed {
    #[error("it is not UTF-8 text; convert the input, or put binary data in \"body_base64\"")]
    Encoding,
    #[error("it is not valid JSON at column {0}; each line must be one whole object")]
    Syntax(usize),
    #[error("it is not a JSON object, such as {{\"body\": \"text\"}}")]
    NotAnObject,
    #[error(
        "{0:?} is not a key of a message: use body, body_base64, key, key_base64, headers, \
         duplicate_id or non_persistent"
    )]
    UnknownKey(String),
    #[error("{0:?} must be {1}")]
    Type(String, &'static str),
    #[error("it has both \"{0}\" and \"{0}_base64\"; keep one")]
    Twice(&'static str),
    #[error("it has no \"body\"; for a tombstone, give null")]
    NoBody,
}

pub fn to_json(destination: &str, envelope: &Envelope) -> Value {
    let message = envelope.message();
    let mut object = json!({
        "id": envelope.id().to_string(),
        "destination": destination,
        "timestamp": timestamp(envelope),
        "key": null,
    });
    put_bytes(&mut object, "key", message.key());
    object["headers"] =
        message.headers().map(|(name, value)| (name, header_to_json(value))).collect();
    // An object has room for only the last header of each name.
    if object["headers"].as_object().is_some_and(|named| named.len() < message.headers().count()) {
        object["header_list"] =
            message.headers().map(|(name, value)| json!([name, header_to_json(value)])).collect();
    }
    put_bytes(&mut object, "body", message.body());
    object["delivery_count"] = envelope.delivery_count().into();
    object["redelivered"] = envelope.is_redelivered().into();
    if envelope.kind() == Kind::Topic {
        object["partition"] = envelope.partition().into();
        object["offset"] = envelope.offset().into();
    }
    if let Some(number) = envelope.acceptance_number() {
        object["acceptance_number"] = number.into();
    }
    if let Some(id) = message.duplicate_id() {
        object["duplicate_id"] = id.into();
    }
    if !message.is_persistent() {
        object["non_persistent"] = true.into();
    }
    object
}

pub fn timestamp(envelope: &Envelope) -> String {
    let since_1970 =
        envelope.timestamp().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    format_time(since_1970.as_millis() as u64)
}

fn put_bytes(object: &mut Value, name: &str, bytes: Option<&Bytes>) {
    match bytes.map(|bytes| str::from_utf8(bytes).map_err(|_| bytes)).transpose() {
        Ok(text) => object[name] = text.into(),
        Err(bytes) => object[format!("{name}_base64")] = BASE64_STANDARD.encode(bytes).into(),
    }
}

pub fn header_to_json(value: Option<&HeaderValue>) -> Value {
    match value {
        None => Value::Null,
        Some(HeaderValue::Text(text)) => json!(text),
        Some(HeaderValue::Integer(integer)) => json!(integer),
        Some(HeaderValue::Real(real)) if real.is_finite() => json!(real),
        Some(HeaderValue::Real(real)) => json!({ "real": real.to_string() }),
        Some(HeaderValue::Boolean(boolean)) => json!(boolean),
        Some(HeaderValue::Binary(bytes)) => json!({ "base64": BASE64_STANDARD.encode(bytes) }),
    }
}

pub fn from_json(line: &[u8]) -> Result<proto::Message, Malformed> {
    let text = str::from_utf8(line).map_err(|_| Malformed::Encoding)?;
    let value = serde_json::from_str(text).map_err(|cause| Malformed::Syntax(cause.column()))?;
    let Value::Object(mut object) = value else { return Err(Malformed::NotAnObject) };
    let has_body = object.contains_key("body");
    let mut message = proto::Message {
        body: take_bytes(&mut object, "body")?,
        key: take_bytes(&mut object, "key")?,
        ..Default::default()
    };
    let header_list = object.remove("header_list").map(headers_from_list).transpose()?;
    for (key, value) in object {
        match (key.as_str(), value) {
            ("headers", Value::Object(headers)) => {
                message.headers =
                    headers.into_iter().map(header_from_json).collect::<Result<_, _>>()?;
            }
            ("duplicate_id", Value::String(id)) => message.duplicate_id = id,
            ("non_persistent", Value::Bool(flag)) => message.non_persistent = flag,
            ("headers" | "duplicate_id" | "non_persistent", Value::Null) => {}
            ("headers", _) => return Err(Malformed::Type(key, "an object")),
            ("duplicate_id", _) => return Err(Malformed::Type(key, "a string")),
            ("non_persistent", _) => return Err(Malformed::Type(key, "true or false")),
            (known, _) if BROKERS_KEYS.contains(&known) => {}
            _ => return Err(Malformed::UnknownKey(key)),
        }
    }
    if message.body.is_none() && !has_body {
        return Err(Malformed::NoBody);
    }
    Ok(proto::Message { headers: header_list.unwrap_or(message.headers), ..message })
}

fn headers_from_list(list: Value) -> Result<Vec<Header>, Malformed> {
    let pairs: Vec<(String, Value)> = serde_json::from_value(list)
        .map_err(|_| Malformed::Type("header_list".into(), "a list of [name, value] pairs"))?;
    pairs.into_iter().map(header_from_json).collect()
}

fn take_bytes(
    object: &mut Map<String, Value>,
    name: &'static str,
) -> Result<Option<Bytes>, Malformed> {
    let encoded_name = format!("{name}_base64");
    let mut take = |name: &str| object.remove(name).filter(|value| !value.is_null());
    match (take(name), take(&encoded_name)) {
        (None, None) => Ok(None),
        (Some(Value::String(text)), None) => Ok(Some(text.into())),
        (Some(_), None) => Err(Malformed::Type(name.into(), "a string in quotes, or null")),
        (None, Some(encoded)) => {
            decode(&encoded).map(Some).ok_or(Malformed::Type(encoded_name, "base64"))
        }
        (Some(_), Some(_)) => Err(Malformed::Twice(name)),
    }
}

fn decode(encoded: &Value) -> Option<Bytes> {
    BASE64_STANDARD.decode(encoded.as_str()?).ok().map(Bytes::from)
}

pub fn header_from_json((name, value): (String, Value)) -> Result<Header, Malformed> {
    let value = match value {
        Value::Null => return Ok(Header { name, value: None }),
        Value::String(text) => Some(text.into()),
        Value::Bool(boolean) => Some(boolean.into()),
        Value::Number(number) if number.is_f64() => number.as_f64().map(HeaderValue::Real),
        Value::Number(number) => number.as_i64().map(HeaderValue::Integer),
        Value::Object(object) if object.len() == 1 => {
            let real = || object.get("real")?.as_str()?.parse().ok().map(HeaderValue::Real);
            object.get("base64").and_then(decode).map(HeaderValue::Binary).or_else(real)
        }
        Value::Object(_) | Value::Array(_) => None,
    };
    if value.is_none() {
        let expected = "a header's value: a string, a signed 64-bit number, true, false, null or {\"base64\": \"...\"}";
        return Err(Malformed::Type(name, expected));
    }
    Ok(Header { name, value })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_header_reads_back_as_it_is_written() {
        let binary = Bytes::from_static(b"\xff");
        let values = [
            "7".into(),
            i64::MIN.into(),
            7.0.into(),
            1.071_566_039_146_582_6e-75.into(),
            f64::INFINITY.into(),
            true.into(),
            binary.into(),
        ];
        for value in values.map(Some).into_iter().chain([None]) {
            let line = json!({ "body": "", "headers": { "h": header_to_json(value.as_ref()) } });
            assert_eq!(from_json(line.to_string().as_bytes()).unwrap().headers[0].value, value);
        }
    }

    #[test]
    fn a_line_that_could_be_misread_is_refused_with_the_cause() {
        for (line, cause) in [
            (r#"{"bdy": "x"}"#, "\"bdy\" is not a key"),
            (r#"{"key": "x"}"#, "no \"body\""),
            (r#"{"body": 7}"#, "\"body\" must be a string"),
            (r#"{"body": "x", "body_base64": "eA=="}"#, "both"),
            (r#"{"body_base64": "!"}"#, "must be base64"),
            (r#"{"body": "x", "headers": {"list": []}}"#, "\"list\" must be"),
            (r#"{"body": "x"} {"body": "y"}"#, "column 15"),
            (r#"["x"]"#, "not a JSON object"),
        ] {
            let error = from_json(line.as_bytes()).unwrap_err().to_string();
            assert!(error.contains(cause), "{line}: {error}");
        }
    }
}
