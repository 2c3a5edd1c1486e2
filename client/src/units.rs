//! Durations, sizes and times, as people write them.

use std::time::Duration;

use bytesize::ByteSize;
use jiff::{Span, SpanRelativeTo, Timestamp, civil::DateTime, tz::TimeZone};

use crate::proto::{Code, Failure};

/// Reads `90s`, `36h`, `7d`, `2 days` or `1h 30m`. A day is 24 hours.
pub fn parse_duration(text: &str) -> Result<Duration, Failure> {
    let lower = text.trim().to_lowercase();
    if lower == "0" {
        return Ok(Duration::ZERO);
    }
    let fixed = |span: Span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok();
    lower.parse().ok().and_then(fixed).and_then(|duration| duration.try_into().ok()).ok_or_else(|| {
        invalid(format!("{text:?} is not a duration: give a number and a unit up to weeks, such as 90s, 36h or 7d"))
    })
}

/// Writes whole milliseconds in the largest unit that is exact.
pub fn format_duration(duration: Duration) -> String {
    const UNITS: [(u128, &str); 4] =
        [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s")];
    let millis = duration.as_millis();
    match UNITS.iter().find(|(unit, _)| millis.is_multiple_of(*unit)) {
        _ if millis == 0 => "0s".into(),
        Some((unit, name)) => format!("{}{name}", millis / unit),
        None => format!("{millis}ms"),
    }
}

/// Reads `10G` or `10GB` (powers of 1,000), `10 GiB` (powers of 1,024) or plain bytes.
pub fn parse_size(text: &str) -> Result<u64, Failure> {
    match text.trim().parse::<ByteSize>() {
        Ok(size) if size.as_u64() < u64::MAX => Ok(size.as_u64()),
        _ => Err(invalid(format!("{text:?} is not a size, such as 512, 64MiB or 10GB"))),
    }
}

/// Writes a size in the largest unit that is exact.
pub fn format_size(bytes: u64) -> String {
    const UNITS: [(u64, &str); 8] = [
        (1 << 40, "TiB"),
        (1_000_000_000_000, "TB"),
        (1 << 30, "GiB"),
        (1_000_000_000, "GB"),
        (1 << 20, "MiB"),
        (1_000_000, "MB"),
        (1 << 10, "KiB"),
        (1000, "kB"),
    ];
    match UNITS.iter().find(|(unit, _)| bytes > 0 && bytes.is_multiple_of(*unit)) {
        Some((unit, name)) => format!("{}{name}", bytes / unit),
        None => format!("{bytes}B"),
    }
}

/// Writes a measured size, rounded for reading.
pub fn approximate_size(bytes: u64) -> String {
    ByteSize(bytes).display().iec().to_string()
}

/// Reads RFC 3339, `2026-03-01`, `2026-03-01 14:00` or `20260301140000` (local time), `now`, or a
/// duration before `now`.
pub fn parse_time(text: &str, now: Timestamp) -> Result<Timestamp, Failure> {
    let trimmed = text.trim();
    if trimmed.eq_ignore_ascii_case("now") {
        return Ok(now);
    }
    let local = || {
        let civil =
            trimmed.parse().or_else(|_| DateTime::strptime("%Y%m%d%H%M%S", trimmed)).ok()?;
        TimeZone::system().to_timestamp(civil).ok()
    };
    let ago = || now.checked_sub(parse_duration(trimmed.trim_end_matches("ago")).ok()?).ok();
    trimmed.parse().ok().or_else(local).or_else(ago).ok_or_else(|| {
        invalid(format!("{text:?} is not a time, such as 2026-03-01, 2026-03-01 14:00, 2026-03-01T14:00:00Z or 2h"))
    })
}

/// Writes milliseconds since 1970 as RFC 3339, in UTC.
pub fn format_time(millis: u64) -> String {
    let time =
        i64::try_from(millis).ok().and_then(|millis| Timestamp::from_millisecond(millis).ok());
    format!("{:.3}", time.unwrap_or(Timestamp::MAX))
}

fn invalid(message: String) -> Failure {
    Failure::new(Code::Invalid, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_in_every_usual_spelling() {
        for (text, written) in
            [("90s", "90s"), ("36h", "36h"), ("2 days", "2d"), (" 7D ", "7d"), ("1.5h", "90m")]
        {
            assert_eq!(format_duration(parse_duration(text).unwrap()), written);
        }
        for text in ["", "7", "-1s", "1 month", "soon"] {
            assert!(parse_duration(text).is_err(), "{text:?}");
        }
    }

    #[test]
    fn sizes_read_in_every_usual_spelling() {
        for (text, written) in
            [("10G", "10GB"), ("10gb", "10GB"), ("10 GiB", "10GiB"), ("1.5KiB", "1536B")]
        {
            assert_eq!(format_size(parse_size(text).unwrap()), written);
        }
        for text in ["", "-1", "ten", "99999999999 PiB"] {
            assert!(parse_size(text).is_err(), "{text:?}");
        }
    }

    #[test]
    fn times_read_in_every_usual_spelling() {
        let now: Timestamp = "2026-03-01T16:00:00Z".parse().unwrap();
        let read = |text| parse_time(text, now).unwrap();
        assert_eq!(read("2h"), read("2026-03-01T15:00:00+01:00"));
        assert_eq!(read("2 hours ago"), read("2h"));
        assert_eq!(read("20260301140000"), read("2026-03-01 14:00"));
        assert_eq!(read("2026-03-01"), read("2026-03-01 00:00"));
        assert!(parse_time("01/02/2026", now).is_err());
    }
}
