//! Writes a new, dense segment away from the write path, for a rewrite, a restore or a catch-up.

use super::{FrameWriter, Kind, Layout, Segment, SegmentId, framed_bytes};
use crate::{
    Error, Record,
    disk::{Access, Folder},
};

const WRITE_BYTES: u64 = 1 << 20;
/// Syncing as it goes keeps a draft from queueing a whole segment ahead of the log's next sync.
const SYNC_BYTES: u64 = 8 << 20;

/// A segment in the making. Its file is removed on drop, unless it was kept.
pub struct Draft {
    folder: Folder,
    writer: FrameWriter,
    pub segment: std::sync::Arc<Segment>,
    waiting: Vec<(Record, bool)>,
    waiting_bytes: u64,
    synced_bytes: u64,
    kept: bool,
}

impl Draft {
    /// Adds a record to the draft, which begins with the first. Indexes must rise.
    pub fn push(
        draft: &mut Option<Self>,
        folder: &Folder,
        record: Record,
        whole: bool,
    ) -> Result<(), Error> {
        let draft = match draft {
            Some(draft) => draft,
            None => draft.insert(Self::new(folder, record.index)?),
        };
        draft.waiting_bytes += framed_bytes(&record);
        draft.waiting.push((record, whole));
        if draft.waiting_bytes >= WRITE_BYTES {
            draft.write()?;
        }
        if draft.writer.offset - draft.synced_bytes >= SYNC_BYTES {
            draft.writer.file.sync()?;
            draft.synced_bytes = draft.writer.offset;
        }
        Ok(())
    }

    pub fn bytes(&self) -> u64 {
        self.writer.offset + self.waiting_bytes
    }

    /// Makes the content durable and writes the index. The name still needs a sync of the folder.
    pub fn finish(mut self) -> Result<Self, Error> {
        self.write()?;
        self.writer.file.sync()?;
        self.segment.settle(&self.folder, Kind::Draft)?;
        Ok(self)
    }

    /// Leaves the file in place, once something durable may refer to it.
    pub fn keep(mut self) {
        self.kept = true;
    }

    fn new(folder: &Folder, start: u64) -> Result<Self, Error> {
        let id = SegmentId { start, salt: folder.salt() };
        Ok(Self {
            folder: folder.clone(),
            writer: FrameWriter::new(id, folder.open(&id.name(Kind::Draft), Access::Create)?),
            segment: Segment::new(id, Layout::empty(id)).into(),
            waiting: Vec::new(),
            waiting_bytes: 0,
            synced_bytes: 0,
            kept: false,
        })
    }

    fn write(&mut self) -> Result<(), Error> {
        if self.waiting.is_empty() {
            return Ok(());
        }
        // A draft is synced before it becomes a segment, so its frames vouch for themselves.
        let records = self.waiting.iter().map(|(record, whole)| (record, *whole));
        let written = self.writer.write(records, u64::MAX)?;
        self.segment.layout.lock().extend(written);
        self.waiting.clear();
        self.waiting_bytes = 0;
        Ok(())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !self.kept {
            // If this fails too, the next start removes the file.
            let _ = self.writer.id.remove(&self.folder, Kind::Draft);
        }
    }
}
