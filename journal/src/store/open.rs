//! Start-up: finishes an interrupted change, then carries out what the survey decides.

use std::collections::BTreeSet;

use parking_lot::Mutex;

use super::{Options, Segments, Store};
use crate::{
    Error, Recovery, Register,
    disk::{Access, Folder},
    ledger::{self, Change},
    preamble::Preamble,
    recovery,
    segment::{Kind, SegmentId},
    spares::Spares,
    tail::Tail,
};

impl Store {
    pub fn open(folder: Folder, options: Options) -> Result<(Self, Recovery), Error> {
        let (mut register, stored) = Register::open_in(folder.clone(), ledger::NAME)?;
        let names = folder.list()?;
        let ledger = recovery::ledger(stored, &names, options.create);
        // A segment is synced before the next one begins, so only the last can hold unsynced bytes.
        if let Some((id, kind)) = recovery::segment_files(&names, &ledger.change).pop_last() {
            folder.open(&id.name(kind), Access::Write)?.sync_for_reading()?;
        }
        let interrupted = ledger.change.clone();
        let mut survey = recovery::survey(&folder, &names, ledger)?;

        redo(&folder, &interrupted)?;
        register.store(&survey.ledger.encode())?;
        redo(&folder, &survey.ledger.change)?;
        remove_leftovers(&folder)?;
        survey.recovery.mended.extend(register.mended().map(str::to_owned));
        for id in survey.bad_preambles {
            let name = id.name(Kind::Segment);
            let file = folder.open(&name, Access::Write)?;
            file.write(0, &Preamble::SEGMENT.encode())?;
            file.sync()?;
            survey.recovery.mended.push(name);
        }

        let sealed = survey.segments.into_iter().map(|(it, _)| (it.id.start, it)).collect();
        let store = Self {
            spares: Spares::open(&folder, &options, &names)?,
            folder,
            options,
            shape: Mutex::default(),
            active: Mutex::default(),
            tail: Mutex::new(Tail::new(survey.ledger.extent, options.cache_bytes)),
            ledger: Mutex::new((register, survey.ledger)),
            readers: Default::default(),
            segments: Mutex::new(Segments { sealed, active: None }),
            appended: Default::default(),
            rotated: Default::default(),
            maps: Default::default(),
            wants_spare: true.into(),
            unsettled: true.into(),
            staging_open: false.into(),
            pins: Default::default(),
        };
        store.settle();
        Ok((store, survey.recovery))
    }
}

fn redo(folder: &Folder, change: &Change) -> Result<(), Error> {
    if *change == Change::default() {
        return Ok(());
    }
    super::change::carry_out(folder, change, |id| folder.remove(&id.name(Kind::Segment)))?;
    folder.sync()
}

/// Removes drafts that no change committed, and indexes of nothing.
fn remove_leftovers(folder: &Folder) -> Result<(), Error> {
    let files: Vec<_> = folder.list()?.iter().filter_map(|name| SegmentId::parse(name)).collect();
    let holds_records = |kind| matches!(kind, Kind::Segment | Kind::Staged);
    let wanted: BTreeSet<_> =
        files.iter().filter(|it| holds_records(it.1)).map(|it| it.0).collect();
    let mut leftovers = files.iter().filter(|(id, _)| !wanted.contains(id));
    leftovers.try_for_each(|(id, kind)| folder.remove(&id.name(*kind)))
}
