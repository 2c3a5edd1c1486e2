//! How much of each kind a run has had, so that a clean one can be seen to mean something.

use std::collections::HashSet;

use super::body;
use crate::history::{Event, Outcome};

pub(super) fn totals(history: &[Event]) -> String {
    let (mut confirmed, mut refused, mut unknown) = (HashSet::new(), 0, 0);
    let (mut delivered, mut redelivered, mut switches) = (0, 0, 0);
    let (mut begun, mut committing, mut decided) = (HashSet::new(), HashSet::new(), HashSet::new());
    let (mut committed, mut prepared, mut scheduled) = (0, 0, 0);
    let (mut large, mut condemned) = (0, HashSet::new());
    for event in history {
        match event {
            Event::Answered(label, Outcome::Confirmed(_)) => _ = confirmed.insert(label),
            Event::Answered(_, Outcome::Refused) => refused += 1,
            Event::Answered(_, Outcome::Unknown) => unknown += 1,
            Event::Delivered(delivery) => {
                delivered += 1;
                redelivered += u64::from(delivery.count > 1);
            }
            Event::Switched(..) => switches += 1,
            Event::Offered(label, _) => large += u64::from(label.sequence >= body::LARGE),
            Event::Scheduled(..) => scheduled += 1,
            Event::Condemned(label) => _ = condemned.insert(label),
            Event::Enlisted(transaction, _) => _ = begun.insert(transaction),
            Event::Prepared(_) => prepared += 1,
            Event::Committing(transaction) => _ = committing.insert(transaction),
            Event::Decided(transaction, commit) => {
                decided.insert(transaction);
                committed += u64::from(*commit);
            }
            _ => {}
        }
    }
    format!(
        "{} messages confirmed ({refused} sends refused, {unknown} in doubt), {delivered} \
         deliveries ({redelivered} marked redelivered), {switches} switches of journaling, \
         {} transactions ({committed} committed, {} in doubt, {prepared} prepared), {large} large \
         messages, {scheduled} scheduled, {} dead-lettered",
        confirmed.len(),
        begun.len(),
        committing.difference(&decided).count(),
        condemned.len()
    )
}
