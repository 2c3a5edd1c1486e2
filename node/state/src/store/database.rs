//! Opening, flushing, copying and checking the RocksDB folder.

use std::{
    fs,
    path::Path,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use rocksdb::{
    BlockBasedIndexType, BlockBasedOptions, BottommostLevelCompaction, Cache, CompactOptions, DB,
    DBCompressionType, IteratorMode, LogLevel, Options, ReadOptions, WriteBatch, WriteOptions,
    checkpoint::Checkpoint,
};

use super::{Result, StateError};

const LINKS: &str = "scrub";
const MEMTABLE_BYTES: usize = 16 << 20;
const BLOCK_CACHE_BYTES: usize = 16 << 20;

/// An open state folder. Its calls block, and need no lock on the machine.
#[derive(Clone)]
pub struct Database(Arc<Shared>);

struct Shared {
    db: DB,
    /// The entry that each view is at. A view keeps the values of its time in the files.
    views: Mutex<Vec<Weak<Option<u64>>>>,
    /// Held while the scrub has links to the files.
    scrubbing: Mutex<()>,
}

impl Database {
    fn new(db: DB) -> Self {
        Self(Arc::new(Shared { db, views: Mutex::default(), scrubbing: Mutex::default() }))
    }

    pub(crate) fn open(folder: &Path, create: bool) -> Result<Self> {
        let mut options = options();
        options.create_if_missing(create);
        Ok(Self::new(DB::open(&options, folder)?))
    }

    /// Opens a checkpoint, or a stopped node's state, without writing to it.
    pub fn open_read_only(folder: &Path) -> Result<Self> {
        Ok(Self::new(DB::open_for_read_only(&options(), folder, false)?))
    }

    pub(crate) fn raw(&self) -> &DB {
        &self.0.db
    }

    pub(crate) fn write(&self, batch: WriteBatch) -> Result<()> {
        let mut options = WriteOptions::default();
        options.disable_wal(true);
        Ok(self.raw().write_opt(batch, &options)?)
    }

    /// Makes what the machine has committed durable.
    pub fn flush(&self) -> Result<()> {
        Ok(self.raw().flush()?)
    }

    /// Notes that a view is at this entry, for as long as the result lives.
    pub(crate) fn note_view(&self, index: Option<u64>) -> Arc<Option<u64>> {
        let (note, mut views) = (Arc::new(index), self.0.views.lock());
        views.retain(|view| view.strong_count() > 0);
        views.push(Arc::downgrade(&note));
        note
    }

    /// Rewrites every file, so that none has the bytes of a value that was replaced up to an entry.
    /// With `false` a reader still holds on to some, and it must be called again.
    pub fn shed(&self, through: u64) -> Result<bool> {
        if self.0.views.lock().iter().filter_map(Weak::upgrade).any(|index| *index < Some(through))
        {
            return Ok(false);
        }
        self.flush()?;
        let old = self.raw().live_files()?;
        let mut options = CompactOptions::default();
        options.set_exclusive_manual_compaction(true);
        options.set_bottommost_level_compaction(BottommostLevelCompaction::Force);
        self.raw().compact_range_opt(None::<&[u8]>, None::<&[u8]>, &options);
        let _turn = self.0.scrubbing.lock();
        self.clear_links()?;
        // A compaction does not report its failure, and an open iterator delays the deletions.
        let folder = self.raw().path();
        Ok(!old.iter().any(|file| folder.join(file.name.trim_start_matches('/')).exists()))
    }

    /// Writes what the machine has committed into a new folder.
    pub fn checkpoint(&self, folder: &Path) -> Result<()> {
        Ok(Checkpoint::new(self.raw())?.create_checkpoint(folder)?)
    }

    /// Reads every file of a folder that is not open against its checksums.
    pub fn scrub_folder(folder: &Path) -> Result<()> {
        let mut options = ReadOptions::default();
        options.fill_cache(false);
        Self::open_read_only(folder)?
            .raw()
            .iterator_opt(IteratorMode::Start, options)
            .try_for_each(|row| Ok(row.map(drop)?))
    }

    /// Checks this database's files. It reads hard links to them, since its own caches and open
    /// descriptors would hide damage.
    pub fn scrub(&self) -> Result<()> {
        let (_turn, links) = (self.0.scrubbing.lock(), self.raw().path().join(LINKS));
        self.clear_links()?;
        let verdict = self.checkpoint(&links).and_then(|()| Self::scrub_folder(&links));
        verdict.and(self.clear_links())
    }

    fn clear_links(&self) -> Result<()> {
        match fs::remove_dir_all(self.raw().path().join(LINKS)) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                Err(StateError::Storage(error.to_string()))
            }
            _ => Ok(()),
        }
    }
}

fn options() -> Options {
    let mut table = BlockBasedOptions::default();
    table.set_block_cache(&Cache::new_lru_cache(BLOCK_CACHE_BYTES));
    table.set_block_size(4 << 10);
    table.set_bloom_filter(10.0, false);
    // Otherwise indexes and filters would grow with the backlog, outside the cache's bound.
    table.set_cache_index_and_filter_blocks(true);
    table.set_pin_l0_filter_and_index_blocks_in_cache(true);
    // In pieces, so that a look-up that misses the cache does not read a whole file's filter.
    table.set_index_type(BlockBasedIndexType::TwoLevelIndexSearch);
    table.set_partition_filters(true);
    table.set_pin_top_level_index_and_filter(true);

    let mut options = Options::default();
    options.set_block_based_table_factory(&table);
    options.set_atomic_flush(true);
    options.set_write_buffer_size(MEMTABLE_BYTES);
    // Compaction looks up every new key, and most are not there.
    options.set_memtable_whole_key_filtering(true);
    options.set_memtable_prefix_bloom_ratio(0.02);
    options.set_target_file_size_base(MEMTABLE_BYTES as u64);
    options.set_max_bytes_for_level_base(4 * MEMTABLE_BYTES as u64);
    // A build of RocksDB from source has no codecs, and must open the same files.
    options.set_compression_type(DBCompressionType::None);
    options.set_max_open_files(256);
    options.set_max_manifest_file_size(1 << 20);
    options.set_manifest_preallocation_size(0);
    options.set_log_level(LogLevel::Warn);
    options.set_keep_log_file_num(2);
    options.set_stats_dump_period_sec(0);
    options
}
