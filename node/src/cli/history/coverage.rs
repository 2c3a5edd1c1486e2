//! Saying what a search or a replay could not see.

use holdfast_client::{
    proto::{Coverage, Gap, gap::Cause},
    units::format_time,
};
use serde_json::{Value, json};

use crate::cli::output::{count, note, word};

const GAPS_SHOWN: usize = 20;

/// Warns on stderr. `record` is what was searched: "history" or "the trace".
pub fn warn(record: &str, coverage: &Coverage) {
    for gap in coverage.gaps.iter().take(GAPS_SHOWN) {
        let cause = match gap.cause() {
            Cause::Expired => "it expired",
            Cause::Evicted => "it was evicted by a size limit or a low disk",
            Cause::Purged => "it was purged",
            Cause::NeverKept => "it was never kept",
        };
        note(format!(
            "warning: {record} lacks what {} accepted from {} to {}: {cause}",
            gap.destination,
            format_time(gap.first_ms),
            format_time(gap.last_ms),
        ));
    }
    if let more @ 1.. = coverage.gaps.len().saturating_sub(GAPS_SHOWN) {
        note(format!("warning: and {}", count(more as u64, "more gap")));
    }
    for (messages, noun) in
        [(coverage.non_persistent, "non-persistent message"), (coverage.erased, "erased message")]
    {
        if messages > 0 {
            note(format!("note: the range also had {}", count(messages, noun)));
        }
    }
}

pub fn gaps_json(gaps: &[Gap]) -> Value {
    let each = gaps.iter().map(|gap| {
        json!({
            "destination": gap.destination,
            "first": format_time(gap.first_ms),
            "last": format_time(gap.last_ms),
            "cause": word(gap.cause().as_str_name()),
        })
    });
    each.collect()
}
