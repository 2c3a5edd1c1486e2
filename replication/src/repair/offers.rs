//! Checkpoints made for peers. One is made only when asked for, and kept while it is being read and
//! a little longer, so that a broken transfer can resume.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tonic::Status;

use crate::{
    StorageError,
    raft::fresh_id,
    store::{Store, at, remove_folder},
    wire::{Checkpoint, CheckpointQuery, Chunk, FileQuery},
};

pub const OFFERS: &str = "offers";
const CHUNK_BYTES: u64 = 2 << 20;
const IDLE_LIFE: Duration = Duration::from_secs(20);
const MAX_OFFERS: usize = 8;

struct Offer {
    checkpoint: Checkpoint,
    used: Instant,
}

#[derive(Clone, Default)]
pub struct Offers {
    /// Oldest first.
    open: Arc<Mutex<Vec<Offer>>>,
    /// Held while one is made, so that a withdrawal cannot miss it.
    making: Arc<Mutex<()>>,
}

fn folder(store: &Store, id: u64) -> PathBuf {
    store.folder.join(OFFERS).join(format!("{id:016x}"))
}

impl Offers {
    pub async fn offer(
        &self,
        store: &Arc<Store>,
        query: CheckpointQuery,
    ) -> Result<Checkpoint, Status> {
        if store.state.applied_index() < Some(query.at_least) {
            return Err(Status::unavailable("it has not applied that far"));
        }
        if let Some(resumed) = self.touch(query.resume_id) {
            return Ok(resumed);
        }
        // Never an older one: a caller that starts afresh may have found that one damaged.
        let offers = self.clone();
        let make = move |store: &Store| {
            let _turn = offers.making.lock();
            let id = fresh_id();
            let checkpoint =
                make(store, id).inspect_err(|_| _ = remove_folder(&folder(store, id)))?;
            offers.open.lock().push(Offer { checkpoint: checkpoint.clone(), used: Instant::now() });
            offers.expire(store).map(|()| checkpoint)
        };
        Ok(store.blocking(make).await?)
    }

    fn touch(&self, id: u64) -> Option<Checkpoint> {
        let mut open = self.open.lock();
        let offer = open.iter_mut().find(|offer| offer.checkpoint.id == id)?;
        offer.used = Instant::now();
        Some(offer.checkpoint.clone())
    }

    pub async fn read(&self, store: &Arc<Store>, query: FileQuery) -> Result<Chunk, Status> {
        let FileQuery { checkpoint_id: id, name, offset } = query;
        let size = self.touch(id).and_then(|checkpoint| checkpoint.file_bytes.get(&name).copied());
        let size = size.ok_or_else(|| Status::not_found("the checkpoint is no longer on offer"))?;
        let offers = self.clone();
        let read = move |store: &Store| {
            let path = folder(store, id).join(name);
            read_chunk(&path, offset, size).map_err(at(&path)).inspect_err(|_| {
                offers.open.lock().retain(|offer| offer.checkpoint.id != id);
                _ = remove_folder(&folder(store, id));
            })
        };
        let content = store.blocking(read).await?;
        Ok(Chunk { checksum: crc32fast::hash(&content), content: content.into() })
    }

    /// Removes every checkpoint. A peer that was reading one asks for another. Blocks.
    pub fn withdraw(&self, store: &Store) -> Result<(), StorageError> {
        let _turn = self.making.lock();
        self.open.lock().clear();
        remove_folder(&store.folder.join(OFFERS))
    }

    /// Removes the checkpoints that nobody is reading. Blocks.
    pub fn expire(&self, store: &Store) -> Result<(), StorageError> {
        let mut open = self.open.lock();
        let surplus = open.len().saturating_sub(MAX_OFFERS);
        let mut expired: Vec<_> = open.drain(..surplus).collect();
        expired.extend(open.extract_if(.., |offer| offer.used.elapsed() > IDLE_LIFE));
        drop(open);
        expired.iter().try_for_each(|offer| remove_folder(&folder(store, offer.checkpoint.id)))
    }
}

fn make(store: &Store, id: u64) -> Result<Checkpoint, StorageError> {
    let (root, folder) = (store.folder.join(OFFERS), folder(store, id));
    fs::create_dir_all(&root).map_err(at(&root))?;
    // The files are links to this node's own, so damage in them is this node's to repair.
    let position = store.state.with(|machine| {
        let position = machine.checkpoint(&folder)?;
        machine.scrub(Some(&folder)).map(|()| position)
    })?;
    let position = position.ok_or(StorageError::NoState)?;
    let file_bytes = sizes(&folder).map_err(at(&folder))?;
    Ok(Checkpoint { id, mark: position.mark, file_bytes })
}

pub fn sizes(folder: &Path) -> io::Result<BTreeMap<String, u64>> {
    let size = |file: fs::DirEntry| {
        Ok((file.file_name().to_string_lossy().into(), file.metadata()?.len()))
    };
    fs::read_dir(folder)?.map(|file| size(file?)).collect()
}

fn read_chunk(path: &Path, offset: u64, size: u64) -> io::Result<Vec<u8>> {
    let mut content = vec![0; size.saturating_sub(offset).min(CHUNK_BYTES) as usize];
    File::open(path)?.read_exact_at(&mut content, offset)?;
    Ok(content)
}
