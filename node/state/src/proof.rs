//! Proving that a journal has no gaps. Three records are kept by separate paths: where the source
//! was told to write, when settings changed; what each journal took in, when messages arrived; and
//! the journal's runs. The proof checks them against each other.

use std::{collections::BTreeMap, ops::Range};

use holdfast_client::proto::{Code, Failure, Fate, JournalProof, Kind};

use crate::{
    Machine, Slice, View,
    format::{Destination, Intake, Journaling},
    runs::{Located, RunKey},
    store::{Result, schema},
};

const PROBLEMS: usize = 100;

impl Machine {
    /// Notes where a destination's messages go from now on. Called whenever its rules change.
    pub(crate) fn note_journaling(&mut self, id: u64) {
        let journal = self
            .catalog
            .rules(id)
            .journal
            .as_ref()
            .and_then(|name| self.catalog.id_of(name))
            .unwrap_or(0);
        if self.catalog.get(id).journaling.last().map_or(0, |last| last.journal) != journal {
            let source = self.catalog.get_mut(id);
            let first_acceptance = source.accepted + 1;
            source.journaling.pop_if(|last| last.first_acceptance == first_acceptance);
            source.journaling.push(Journaling { first_acceptance, journal });
        }
    }

    /// Starts a proof, over the state as it is now, for a source or for a journal's source.
    pub fn prove_journal(&mut self, name: &str) -> Result<Result<Proof, Failure>> {
        let id = match self.catalog.find(name, Kind::Unspecified) {
            Ok(id) => id,
            Err(failure) => return Ok(Err(failure)),
        };
        let named = self.catalog.get(id);
        let source_name = if named.is_journal() { &named.journal_of } else { &named.name };
        let family = self.catalog.iter().filter(|(other, it, _)| match it.is_journal() {
            true => it.journal_of == *source_name && !it.deleted,
            false => it.name == *source_name && (*other == id || !it.journaling.is_empty()),
        });
        let (journals, sources): (BTreeMap<_, _>, BTreeMap<_, _>) =
            family.map(|(id, it, _)| (id, it.clone())).partition(|(_, it)| it.is_journal());
        if journals.is_empty() && sources.values().all(|source| source.journaling.is_empty()) {
            return Ok(Err(Failure::new(
                Code::NotFound,
                format!("journaling has never been on for {}", named.title()),
            )));
        }
        let names = journals.values().map(|journal| journal.name.clone()).collect();
        let result = JournalProof {
            source: source_name.clone(),
            journals: names,
            ..JournalProof::default()
        };
        let mut proof = Proof { view: self.view()?, journals: Vec::new(), result };
        proof.account(&sources, &journals);
        proof.journals.extend(journals.into_iter().map(|(id, journal)| Walk {
            id,
            journal,
            next_run: 0,
            held: 0,
        }));
        Ok(Ok(proof))
    }
}

impl Destination {
    pub(crate) fn note_intake(&mut self, source: u64, first_acceptance: u64, count: u64) {
        match self.intake.last_mut() {
            Some(last)
                if last.source == source
                    && last.first_acceptance + last.count == first_acceptance =>
            {
                last.count += count
            }
            _ => self.intake.push(Intake { source, first_acceptance, count }),
        }
    }

    /// The acceptance number that the message at an offset of this journal must have.
    fn acceptance_at(&self, mut offset: u64) -> Option<u64> {
        self.intake.iter().find_map(|intake| match offset.checked_sub(intake.count) {
            None => Some(intake.first_acceptance + offset),
            Some(beyond) => {
                offset = beyond;
                None
            }
        })
    }

    fn removed_by(&self, fate: Fate) -> u64 {
        self.removed.get(&(fate as u32)).copied().unwrap_or(0)
    }
}

struct Walk {
    id: u64,
    journal: Destination,
    next_run: u64,
    held: u64,
}

/// A proof under way. Its caller reads the body of every held message that it gives out.
pub struct Proof {
    view: View,
    journals: Vec<Walk>,
    result: JournalProof,
}

impl Proof {
    fn account(
        &mut self,
        sources: &BTreeMap<u64, Destination>,
        journals: &BTreeMap<u64, Destination>,
    ) {
        let mut expected: BTreeMap<(u64, u64), Vec<Range<u64>>> = BTreeMap::new();
        for (&id, source) in sources {
            self.result.accepted += source.accepted;
            let starts = [Journaling { first_acceptance: 1, journal: 0 }]
                .into_iter()
                .chain(source.journaling.iter().copied());
            let ends = source
                .journaling
                .iter()
                .map(|next| next.first_acceptance)
                .chain([source.accepted + 1]);
            for (Journaling { first_acceptance: first, journal }, end) in
                starts.zip(ends).filter(|(it, end)| it.first_acceptance < *end)
            {
                match journal {
                    0 => self.result.sent_while_off += end - first,
                    deleted if !journals.contains_key(&deleted) => {
                        self.result.removed += end - first
                    }
                    _ => extend(expected.entry((journal, id)).or_default(), first..end),
                }
            }
        }
        let mut taken: BTreeMap<(u64, u64), Vec<Range<u64>>> = BTreeMap::new();
        for (&id, journal) in journals {
            for &Intake { source, first_acceptance: first, count } in &journal.intake {
                match sources.contains_key(&source) {
                    true => extend(taken.entry((id, source)).or_default(), first..first + count),
                    // The source was deleted, and its journal is the only record of it.
                    false => self.result.accepted += count,
                }
            }
            self.result.consumed += journal.removed_by(Fate::Acked);
            self.result.removed += [Fate::Expired, Fate::Purged, Fate::DeadLettered, Fate::Moved]
                .map(|it| journal.removed_by(it))
                .iter()
                .sum::<u64>();
            self.result.erased += journal.removed_by(Fate::Erased);
            if let lost @ 1.. = journal.removed_by(Fate::Lost) {
                self.problem(format!(
                    "{} lost {lost} messages whose bodies no replica had",
                    journal.title()
                ));
            }
        }
        for key in expected.keys().chain(taken.keys()).collect::<std::collections::BTreeSet<_>>() {
            let [should, did] =
                [&expected, &taken].map(|ranges| ranges.get(key).cloned().unwrap_or_default());
            if should != did {
                let title = journals[&key.0].title();
                self.problem(format!(
                    "{title} should have taken the acceptance numbers {should:?}, but took {did:?}"
                ));
            }
        }
    }

    pub fn problem(&mut self, problem: String) {
        if self.result.problems.len() < PROBLEMS {
            self.result.problems.push(problem);
        }
    }

    /// The held messages of the next few runs; `None` once all have been checked.
    pub fn next_page(&mut self) -> Result<Option<Vec<Slice>>> {
        const PAGE_RUNS: usize = 64;
        let Some(walk) = self.journals.last_mut() else { return Ok(None) };
        let (mut slices, mut problems) = (Vec::new(), Vec::new());
        let (partition, title) = (walk.journal.partitions[0], walk.journal.title());
        let rows =
            self.view.scan(schema::ADDRESSES, [walk.id, walk.next_run]..=[walk.id, u64::MAX]);
        let rows = rows.take(PAGE_RUNS).collect::<Result<Vec<_>>>()?;
        for ([_, run], address) in &rows {
            walk.next_run = run + 1;
            let key = RunKey::at(walk.id, address);
            let run = self.view.get(schema::RUNS, &key.encode())?.ok_or_else(|| key.missing())?;
            if walk.journal.acceptance_at(key.first_offset) != Some(run.first_acceptance) {
                problems.push(format!(
                    "{title} has acceptance number {} out of place, at offset {}",
                    run.first_acceptance, key.first_offset
                ));
            }
            let located = Located { key, run: std::borrow::Cow::Owned(run) };
            let held: Vec<u64> =
                located.held_from(partition.first).map(|(offset, _)| offset).collect();
            walk.held += held.len() as u64;
            let consecutive = held.chunk_by(|one, next| one + 1 == *next);
            slices
                .extend(consecutive.map(|offsets| {
                    located.slice(offsets[0]..offsets[0] + offsets.len() as u64, 1)
                }));
        }
        if rows.len() < PAGE_RUNS {
            let accounted = walk.held + walk.journal.removed.values().sum::<u64>();
            if accounted != partition.next {
                problems.push(format!(
                    "{title} took {} messages, but only {accounted} are held or were removed",
                    partition.next
                ));
            }
            self.result.held += walk.held;
            self.journals.pop();
        }
        problems.into_iter().for_each(|problem| self.problem(problem));
        Ok(Some(slices))
    }

    pub fn finish(self) -> JournalProof {
        self.result
    }
}

fn extend(ranges: &mut Vec<Range<u64>>, more: Range<u64>) {
    match ranges.last_mut() {
        Some(last) if last.end == more.start => last.end = more.end,
        _ => ranges.push(more),
    }
}
