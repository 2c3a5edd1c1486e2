//! The syntax tree and its evaluation. Chains of operators are lists, so that the tree is only as
//! deep as the text is nested.

use std::collections::BTreeSet;

use crate::{
    field::{Field, Subject},
    like::Pattern,
    value::{self, Comparison, Number, Operator, Truth, Value},
    xml::XPath,
};

#[derive(Debug)]
pub(crate) enum Expression {
    Number(Number),
    Text(String),
    Field(Field),
    Arithmetic(Box<Expression>, Vec<(Operator, Expression)>),
    Condition(Box<Condition>),
}

#[derive(Debug)]
pub(crate) enum Condition {
    Constant(bool),
    /// A field that should hold a boolean.
    Flag(Field),
    Not(Box<Condition>),
    All(Vec<Condition>),
    Any(Vec<Condition>),
    Compare(Expression, Comparison, Expression),
    Between {
        tested: Expression,
        low: Expression,
        high: Expression,
        negated: bool,
    },
    In(Field, BTreeSet<String>),
    Like(Field, Pattern),
    IsNull(Field),
    XPath(XPath),
}

impl From<Condition> for Expression {
    fn from(condition: Condition) -> Self {
        Self::Condition(Box::new(condition))
    }
}

impl Expression {
    fn value<'a>(&'a self, subject: &'a Subject) -> Value<'a> {
        match self {
            Self::Number(number) => Value::Number(*number),
            Self::Text(text) => Value::Text(text),
            Self::Field(field) => subject.read(field),
            Self::Arithmetic(first, rest) => {
                rest.iter().fold(first.number(subject), |left, (operator, right)| {
                    operator.apply(left, right.number(subject))
                })
            }
            Self::Condition(condition) => {
                condition.truth(subject).map_or(Value::Null, Value::Boolean)
            }
        }
    }

    /// The value in a place that calls for a number.
    fn number<'a>(&'a self, subject: &'a Subject) -> Value<'a> {
        let value = self.value(subject);
        if subject.converts_text { value.text_as_number() } else { value }
    }
}

impl Condition {
    pub fn negated_if(self, negated: bool) -> Self {
        if negated { Self::Not(Box::new(self)) } else { self }
    }

    pub fn truth(&self, subject: &Subject) -> Truth {
        match self {
            Self::Constant(constant) => Some(*constant),
            Self::Flag(field) => {
                match converted(subject.read(field), Value::Boolean(true), subject) {
                    Value::Boolean(flag) => Some(flag),
                    _ => None,
                }
            }
            Self::Not(inner) => value::not(inner.truth(subject)),
            Self::All(parts) => value::all(parts.iter().map(|part| part.truth(subject))),
            Self::Any(parts) => value::any(parts.iter().map(|part| part.truth(subject))),
            Self::Compare(left, comparison, right) if comparison.orders() => {
                comparison.apply(left.number(subject), right.number(subject))
            }
            Self::Compare(left, comparison, right) => {
                let (left, right) = (left.value(subject), right.value(subject));
                comparison.apply(converted(left, right, subject), converted(right, left, subject))
            }
            Self::Between { tested, low, high, negated } => {
                let [tested, low, high] = [tested, low, high].map(|part| part.number(subject));
                let is = |comparison: Comparison, bound| comparison.apply(tested, bound);
                // Not each other's negation: for text and for NaN, both are false.
                if *negated {
                    value::any([is(Comparison::Less, low), is(Comparison::Greater, high)])
                } else {
                    value::all([is(Comparison::AtLeast, low), is(Comparison::AtMost, high)])
                }
            }
            Self::In(field, set) => test_text(subject.read(field), |text| set.contains(text)),
            Self::Like(field, like) => test_text(subject.read(field), |text| like.matches(text)),
            Self::IsNull(field) => Some(matches!(subject.read(field), Value::Null)),
            Self::XPath(xpath) => xpath.truth(subject.xml()?),
        }
    }
}

/// Gives text the type of `peer`, if the selector asked for that.
fn converted<'a>(value: Value<'a>, peer: Value, subject: &Subject) -> Value<'a> {
    match peer {
        Value::Number(_) if subject.converts_text => value.text_as_number(),
        Value::Boolean(_) if subject.converts_text => value.text_as_boolean(),
        _ => value,
    }
}

fn test_text(value: Value, test: impl FnOnce(&str) -> bool) -> Truth {
    match value {
        Value::Null => None,
        Value::Text(text) => Some(test(text)),
        _ => Some(false),
    }
}
