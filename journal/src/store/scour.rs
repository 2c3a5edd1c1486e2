//! Removes the bytes that recycling leaves behind: in spare files, and after the last record of a
//! segment that was written over an old one.

use std::sync::atomic::Ordering::SeqCst;

use super::Store;
use crate::{Error, disk::Access, segment::Kind};

impl Store {
    pub fn has_stale_bytes(&self) -> bool {
        self.spares.stale.load(SeqCst)
    }

    pub fn scour(&self) -> Result<(), Error> {
        // Only its holder recycles.
        let _shape = self.shape.lock();
        let mut active = self.pause()?;
        let used = self.spares.withdraw_used();
        if active.as_ref().is_some_and(|active| active.recycled) {
            self.end_segment(&mut active);
        }
        drop(active);
        self.spares.remove(used)?;

        // A trim that a crash undoes is made again at the next start.
        let sealed: Vec<_> = self.segments.lock().sealed.values().cloned().collect();
        for segment in sealed.iter().filter(|it| it.shelf.is_none()) {
            if segment.layout.lock().places.is_some()
                && let Some(file) =
                    self.folder.find(&segment.id.name(Kind::Segment), Access::Write)?
            {
                file.shorten(segment.bytes())?;
            }
        }
        self.folder.sync()?;
        self.spares.stale.store(false, SeqCst);
        self.wants_spare.store(true, SeqCst);
        Ok(())
    }
}
