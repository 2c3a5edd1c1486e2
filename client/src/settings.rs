//! Every replicated setting, declared once. Flags, API keys, validation, defaults and the
//! reference page all follow from [`ALL`].
//!
//! The state machine reads these defaults, so changing one changes what `apply` does.

use std::time::Duration;

use crate::{
    limits, names,
    proto::{Code, Failure, Kind},
    units,
};

/// The number that stands for `forever` and `none`.
pub const UNLIMITED: u64 = u64::MAX;

const MINUTE_MS: u64 = 60_000;
const DAY_MS: u64 = 24 * 60 * MINUTE_MS;

/// A setting's value. Switches are 0 or 1, periods are milliseconds, and sizes are bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Value<'a> {
    /// The value of every form but [`Form::Prefix`].
    Number(u64),
    /// The value of a [`Form::Prefix`].
    Text(&'a str),
}

/// How a setting's value is written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Form {
    /// `on` or `off`.
    Switch,
    /// A duration.
    Duration,
    /// A duration or `forever`.
    Period,
    /// A size or `none`.
    SizeLimit,
    /// A number or `none`.
    CountLimit,
    /// A number from 1 up to this one.
    Count(u64),
    /// The start of a destination name.
    Prefix,
}

/// What a setting can be set on, apart from the cluster's defaults.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// Nothing else.
    Cluster,
    /// Policies.
    Names,
    /// Policies, queues and topics.
    Destinations,
    /// Policies and queues.
    Queues,
    /// Policies and topics.
    Topics,
}

/// The declaration of one setting.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Setting {
    /// Its flag, without the dashes, and its key in files and the API.
    pub name: &'static str,
    /// How its value is written.
    pub form: Form,
    /// What it can be set on.
    pub scope: Scope,
    /// Its value when nothing sets it.
    pub default: Value<'static>,
    /// Its value for a journal when nothing sets it, or `None` if journals cannot have it.
    pub journal_default: Option<Value<'static>>,
    /// One line on what it does.
    pub help: &'static str,
}

macro_rules! declare {
    ($($constant:ident $name:literal: $form:expr, $scope:ident, $default:expr, $journal:expr, $help:literal;)*) => {
        $(
            #[doc = $help]
            pub const $constant: &Setting = &Setting {
                name: $name, form: $form, scope: Scope::$scope, default: $default, journal_default: $journal, help: $help,
            };
        )*
        /// Every setting, in the order in which they are shown.
        pub const ALL: &[&Setting] = &[$($constant),*];
    };
}

const OFF: Value = Value::Number(0);
const ON: Value = Value::Number(1);
const NO_LIMIT: Value = Value::Number(UNLIMITED);

declare! {
    JOURNALING "journaling": Form::Switch, Destinations, OFF, None,
        "Keep a reference to every accepted message in a journal destination";
    DUPLICATE_WINDOW "duplicate-window": Form::Duration, Destinations, Value::Number(10 * MINUTE_MS), None,
        "How long a duplicate id is remembered";
    MAX_MESSAGE_SIZE "max-message-size": Form::SizeLimit, Destinations, NO_LIMIT, None,
        "Refuse larger messages, below the fixed limit of 8 MiB";
    MAX_MESSAGES "max-messages": Form::CountLimit, Destinations, NO_LIMIT, Some(NO_LIMIT),
        "Refuse sends while this many messages are held";
    MAX_BYTES "max-bytes": Form::SizeLimit, Destinations, NO_LIMIT, Some(NO_LIMIT),
        "Refuse sends that would hold more than this";
    PARTITIONS "partitions": Form::Count(limits::PARTITIONS), Topics, Value::Number(1), None,
        "The number of partitions; fixed at creation, and raised only on the topic itself";
    RETENTION "retention": Form::Period, Topics, Value::Number(7 * DAY_MS), Some(NO_LIMIT),
        "Remove messages older than this";
    RETENTION_BYTES "retention-bytes": Form::SizeLimit, Topics, NO_LIMIT, Some(NO_LIMIT),
        "Remove the oldest messages while the whole topic holds more than this";
    EVICT_UNREAD "evict-unread": Form::Switch, Topics, OFF, Some(OFF),
        "Let retention remove what a durable subscription has not acked";
    AUTO_CREATE "auto-create": Form::Switch, Names, ON, None,
        "Create a destination when it is first sent to or received from";
    QUEUE_JOURNAL_PREFIX "queue-journal-prefix": Form::Prefix, Cluster, Value::Text("JOURNAL_"), None,
        "What goes before a queue's name to name its journal";
    TOPIC_JOURNAL_PREFIX "topic-journal-prefix": Form::Prefix, Cluster, Value::Text("JOURNAL_"), None,
        "What goes before a topic's name to name its journal";
}

/// The setting of that name.
pub fn find(name: &str) -> Result<&'static Setting, Failure> {
    ALL.iter().copied().find(|setting| setting.name == name).ok_or_else(|| {
        let known: Vec<&str> = ALL.iter().map(|setting| setting.name).collect();
        Failure::new(
            Code::Invalid,
            format!("there is no setting {name:?}; the settings are {}", known.join(", ")),
        )
    })
}

impl Setting {
    /// Whether a queue or topic can have it.
    pub fn applies_to(&self, kind: Kind) -> bool {
        matches!(
            (self.scope, kind),
            (Scope::Destinations, _) | (Scope::Queues, Kind::Queue) | (Scope::Topics, Kind::Topic)
        )
    }

    /// What stands for its value in help text.
    pub fn placeholder(&self) -> &'static str {
        match self.form {
            Form::Switch => "on|off",
            Form::Duration => "DURATION",
            Form::Period => "DURATION|forever",
            Form::SizeLimit => "SIZE|none",
            Form::CountLimit => "N|none",
            Form::Count(_) => "N",
            Form::Prefix => "PREFIX",
        }
    }

    /// Reads a value as a person wrote it.
    pub fn parse<'a>(&self, text: &'a str) -> Result<Value<'a>, Failure> {
        let word = text.trim().to_lowercase();
        let unlimited = matches!(word.as_str(), "none" | "forever" | "unlimited");
        let expected = |what: &str| Failure::new(Code::Invalid, format!("{text:?} is not {what}"));
        let value = match self.form {
            Form::Prefix => {
                names::check_name("prefix", text, limits::PREFIX_BYTES).map(|()| Value::Text(text))
            }
            Form::Switch => match word.as_str() {
                "on" | "true" | "yes" => Ok(ON),
                "off" | "false" | "no" => Ok(OFF),
                _ => Err(expected("on or off")),
            },
            // "none" could as well mean "keep nothing", so a period does not take it.
            Form::Period if unlimited && word != "none" => Ok(NO_LIMIT),
            Form::SizeLimit | Form::CountLimit if unlimited => Ok(NO_LIMIT),
            Form::Duration | Form::Period => units::parse_duration(text)
                .map(|duration| Value::Number(duration.as_millis() as u64)),
            Form::SizeLimit => units::parse_size(text).map(Value::Number),
            Form::CountLimit => {
                word.parse().map(Value::Number).map_err(|_| expected("a whole number or none"))
            }
            Form::Count(most) => match word.parse() {
                Ok(count) if (1..=most).contains(&count) => Ok(Value::Number(count)),
                _ => Err(expected(&format!("a number from 1 to {most}"))),
            },
        };
        value.map_err(|failure| Failure::new(Code::Invalid, format!("{}: {failure}", self.name)))
    }

    /// Writes a value so that [`Setting::parse`] reads it back.
    pub fn format(&self, value: Value<'_>) -> String {
        match (self.form, value) {
            (_, Value::Text(text)) => text.into(),
            (Form::Switch, value) => if value == OFF { "off" } else { "on" }.into(),
            (Form::Period, NO_LIMIT) => "forever".into(),
            (_, NO_LIMIT) => "none".into(),
            (Form::Duration | Form::Period, Value::Number(millis)) => {
                units::format_duration(Duration::from_millis(millis))
            }
            (Form::SizeLimit, Value::Number(bytes)) => units::format_size(bytes),
            (_, Value::Number(number)) => number.to_string(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_default_reads_back_as_it_is_written() {
        for setting in ALL {
            for value in [Some(setting.default), setting.journal_default].into_iter().flatten() {
                assert_eq!(setting.parse(&setting.format(value)), Ok(value), "{}", setting.name);
            }
        }
    }

    #[test]
    fn a_bad_value_is_refused_with_the_settings_name() {
        for (setting, text) in
            [(JOURNALING, "maybe"), (RETENTION, "none"), (PARTITIONS, "0"), (MAX_BYTES, "big")]
        {
            assert!(setting.parse(text).unwrap_err().message.starts_with(setting.name));
        }
    }
}
