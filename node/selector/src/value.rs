//! The values of expressions, and JMS's rules for comparing and calculating with them.

use std::cmp::Ordering;

/// True, false, or `None` for unknown.
pub(crate) type Truth = Option<bool>;

/// Three-valued `OR`, which stops at the first true.
pub(crate) fn any(truths: impl IntoIterator<Item = Truth>) -> Truth {
    let mut verdict = Some(false);
    for truth in truths {
        match truth {
            Some(true) => return truth,
            Some(false) => {}
            None => verdict = None,
        }
    }
    verdict
}

/// Three-valued `AND`, which stops at the first false.
pub(crate) fn all(truths: impl IntoIterator<Item = Truth>) -> Truth {
    not(any(truths.into_iter().map(not)))
}

pub(crate) fn not(truth: Truth) -> Truth {
    truth.map(|truth| !truth)
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Number {
    Exact(i64),
    Approximate(f64),
}

impl Number {
    pub fn negated(self) -> Self {
        match self {
            Self::Exact(exact) => Self::Exact(exact.wrapping_neg()),
            Self::Approximate(real) => Self::Approximate(-real),
        }
    }

    fn promoted(self) -> f64 {
        match self {
            Self::Exact(exact) => exact as f64,
            Self::Approximate(real) => real,
        }
    }

    fn order(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Exact(left), Self::Exact(right)) => Some(left.cmp(&right)),
            _ => self.promoted().partial_cmp(&other.promoted()),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Value<'a> {
    Null,
    Boolean(bool),
    Number(Number),
    Text(&'a str),
    /// Not null, but like no other value: bytes, or the result of arithmetic on a non-number.
    Incomparable,
}

impl Value<'_> {
    pub fn exact(number: impl TryInto<i64>) -> Self {
        Self::Number(Number::Exact(number.try_into().unwrap_or(i64::MAX)))
    }

    /// Text that spells a decimal number becomes that number.
    pub fn text_as_number(self) -> Self {
        let Self::Text(text) = self else { return self };
        let real = || text.parse().ok().filter(|real: &f64| real.is_finite());
        let number = text.parse().ok().map(Number::Exact);
        number.or_else(|| real().map(Number::Approximate)).map_or(self, Self::Number)
    }

    /// Text that spells `true` or `false` becomes that boolean.
    pub fn text_as_boolean(self) -> Self {
        match self {
            Self::Text(text) if text.eq_ignore_ascii_case("true") => Self::Boolean(true),
            Self::Text(text) if text.eq_ignore_ascii_case("false") => Self::Boolean(false),
            _ => self,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Comparison {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

impl Comparison {
    /// Whether only numbers can be compared this way.
    pub fn orders(self) -> bool {
        !matches!(self, Self::Equal | Self::Unequal)
    }

    pub fn apply(self, left: Value, right: Value) -> Truth {
        let order = match (left, right) {
            (Value::Null, _) | (_, Value::Null) => return None,
            (Value::Number(left), Value::Number(right)) => left.order(right),
            (Value::Text(left), Value::Text(right)) if !self.orders() => Some(left.cmp(right)),
            (Value::Boolean(left), Value::Boolean(right)) if !self.orders() => {
                Some(left.cmp(&right))
            }
            _ => return Some(false),
        };
        Some(match self {
            Self::Equal => order.is_some_and(Ordering::is_eq),
            // NaN has no order, and differs from everything.
            Self::Unequal => order.is_none_or(Ordering::is_ne),
            Self::Less => order.is_some_and(Ordering::is_lt),
            Self::AtMost => order.is_some_and(Ordering::is_le),
            Self::Greater => order.is_some_and(Ordering::is_gt),
            Self::AtLeast => order.is_some_and(Ordering::is_ge),
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
}

impl Operator {
    pub fn apply(self, left: Value, right: Value) -> Value<'static> {
        match (left, right) {
            (Value::Null, _) | (_, Value::Null) => Value::Null,
            (Value::Number(Number::Exact(left)), Value::Number(Number::Exact(right))) => {
                Value::exact(match self {
                    Self::Add => left.wrapping_add(right),
                    Self::Subtract => left.wrapping_sub(right),
                    Self::Multiply => left.wrapping_mul(right),
                    // Java would throw, but one message must not fail a whole consumer.
                    Self::Divide if right == 0 => return Value::Null,
                    Self::Divide => left.wrapping_div(right),
                })
            }
            (Value::Number(left), Value::Number(right)) => {
                let (left, right) = (left.promoted(), right.promoted());
                Value::Number(Number::Approximate(match self {
                    Self::Add => left + right,
                    Self::Subtract => left - right,
                    Self::Multiply => left * right,
                    Self::Divide => left / right,
                }))
            }
            _ => Value::Incomparable,
        }
    }
}
