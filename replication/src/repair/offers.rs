//! Checkpoints made for peers. One is made only when asked for, and kept while it is being read and
//! a little longer, so that a broken transfer can resume.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom},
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
const MAX_OFFERS: usize = 4;

struct Offer {
    checkpoint: Checkpoint,
    index: u64,
    used: Instant,
}

#[derive(Default)]
pub struct Offers {
    /// Oldest first.
    open: Arc<Mutex<Vec<Offer>>>,
    /// Held while one is made, so that two callers share it.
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
        let (open, making) = (self.open.clone(), self.making.clone());
        // All on the blocking thread, so that a caller who hangs up leaves an offer to resume.
        let find_or_make = move |store: &Store| {
            let _turn = making.lock();
            let fits = |offer: &&mut Offer| {
                offer.checkpoint.id == query.resume_id || offer.index >= query.at_least
            };
            if let Some(offer) = open.lock().iter_mut().find(fits) {
                offer.used = Instant::now();
                return Ok(offer.checkpoint.clone());
            }
            let id = fresh_id();
            let offer = make(store, id).inspect_err(|_| _ = remove_folder(&folder(store, id)))?;
            let checkpoint = offer.checkpoint.clone();
            open.lock().push(offer);
            Ok(checkpoint)
        };
        Ok(store.blocking(find_or_make).await?)
    }

    pub async fn read(&self, store: &Arc<Store>, query: FileQuery) -> Result<Chunk, Status> {
        let FileQuery { checkpoint_id, name, offset } = query;
        let has_file = |offer: &&mut Offer| {
            offer.checkpoint.id == checkpoint_id && offer.checkpoint.file_bytes.contains_key(&name)
        };
        let used =
            self.open.lock().iter_mut().find(has_file).map(|offer| offer.used = Instant::now());
        used.ok_or_else(|| Status::not_found("the checkpoint is no longer on offer"))?;
        let read = move |store: &Store| {
            let path = folder(store, checkpoint_id).join(name);
            read_chunk(&path, offset).map_err(at(&path))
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

fn make(store: &Store, id: u64) -> Result<Offer, StorageError> {
    let (root, folder) = (store.folder.join(OFFERS), folder(store, id));
    fs::create_dir_all(&root).map_err(at(&root))?;
    // The files are links to this node's own, so damage in them is this node's to repair.
    let position = store.state.with(|machine| {
        let position = machine.checkpoint(&folder)?;
        machine.scrub(Some(&folder)).map(|()| position)
    })?;
    let position = position.ok_or(StorageError::NoState)?;
    let file_bytes = sizes(&folder).map_err(at(&folder))?;
    let checkpoint = Checkpoint { id, mark: position.mark, file_bytes };
    Ok(Offer { checkpoint, index: position.index, used: Instant::now() })
}

pub fn sizes(folder: &Path) -> io::Result<BTreeMap<String, u64>> {
    let size = |file: fs::DirEntry| {
        Ok((file.file_name().to_string_lossy().into(), file.metadata()?.len()))
    };
    fs::read_dir(folder)?.map(|file| size(file?)).collect()
}

fn read_chunk(path: &Path, offset: u64) -> io::Result<Vec<u8>> {
    let (mut file, mut content) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(offset))?;
    file.take(CHUNK_BYTES).read_to_end(&mut content)?;
    Ok(content)
}
