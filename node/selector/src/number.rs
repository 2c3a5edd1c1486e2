//! Numeric literals, which JMS takes from Java. Every exact one is a `long`.

use crate::value::Number;

/// The length of the literal that `text` starts with. It takes in any letters that follow, so that
/// `12abc` is one bad number.
pub(crate) fn length(text: &str) -> usize {
    let exponent = if text.starts_with("0x") || text.starts_with("0X") { b'p' } else { b'e' };
    let mut previous = 0_u8;
    let belongs = |&byte: &u8| {
        let signs_exponent = matches!(byte, b'+' | b'-') && previous == exponent;
        previous = byte.to_ascii_lowercase();
        byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'_') || signs_exponent
    };
    text.bytes().take_while(belongs).count()
}

/// The sign is passed in because the lowest `long` has no positive counterpart.
pub(crate) fn parse(literal: &str, negative: bool) -> Option<Number> {
    let literal = literal.to_ascii_lowercase();
    let number = match literal.strip_prefix("0x") {
        Some(hex) => match without_underscores(hex, 16)? {
            hex if hex.contains('p') => Number::Approximate(hexadecimal_real(&hex)?),
            hex => bits(&hex, 16)?,
        },
        None => match without_underscores(&literal, 10)?.as_str() {
            binary if binary.starts_with("0b") => bits(&binary[2..], 2)?,
            real if real.contains(['.', 'e', 'f', 'd']) => Number::Approximate(decimal_real(real)?),
            octal if octal.starts_with('0') => bits(octal, 8)?,
            decimal => {
                let magnitude: i128 = decimal.strip_suffix('l').unwrap_or(decimal).parse().ok()?;
                let signed = if negative { -magnitude } else { magnitude };
                return signed.try_into().ok().map(Number::Exact);
            }
        },
    };
    Some(if negative { number.negated() } else { number })
}

/// Underscores may stand only between digits.
fn without_underscores(text: &str, radix: u32) -> Option<String> {
    let digit = |character: char| character.is_digit(radix);
    let placed_well = text.match_indices('_').all(|(at, _)| {
        let (before, after) = (&text[..at], &text[at + 1..]);
        let continues = |character| digit(character) || character == '_';
        before.ends_with(continues) && after.starts_with(continues)
    });
    placed_well.then(|| text.replace('_', ""))
}

/// Outside decimal, a literal spells out all 64 bits, the sign included.
fn bits(digits: &str, radix: u32) -> Option<Number> {
    let bits = u64::from_str_radix(digits.strip_suffix('l').unwrap_or(digits), radix).ok()?;
    Some(Number::Exact(bits.cast_signed()))
}

fn decimal_real(text: &str) -> Option<f64> {
    let real = match text.strip_suffix('f') {
        Some(single) => single.parse::<f32>().ok()?.into(),
        None => text.strip_suffix('d').unwrap_or(text).parse().ok()?,
    };
    in_range(real, text.split('e').next()?.contains(|digit| matches!(digit, '1'..='9')))
}

fn hexadecimal_real(text: &str) -> Option<f64> {
    let (digits, exponent) = text.split_once('p')?;
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let mantissa = u128::from_str_radix(&[whole, fraction].concat(), 16).ok()?;
    let power: i16 = exponent.strip_suffix(['f', 'd']).unwrap_or(exponent).parse().ok()?;
    let power = i32::from(power) - 4 * i32::try_from(fraction.len()).ok()?;
    // In halves, since the whole power of two can be out of range when the product is not.
    let real = mantissa as f64 * 2_f64.powi(power / 2) * 2_f64.powi(power - power / 2);
    in_range(if exponent.ends_with('f') { f64::from(real as f32) } else { real }, mantissa != 0)
}

/// Refuses a literal that was rounded to infinity or to zero.
fn in_range(real: f64, has_nonzero_digit: bool) -> Option<f64> {
    (real.is_finite() && (real != 0.0) == has_nonzero_digit).then_some(real)
}
