//! Opening, flushing, copying and checking the RocksDB folder.

use std::{fs, path::Path, sync::Arc};

use rocksdb::{
    BlockBasedOptions, BottommostLevelCompaction, Cache, CompactOptions, DB, DBCompressionType,
    IteratorMode, LogLevel, Options, ReadOptions, WriteBatch, WriteOptions, checkpoint::Checkpoint,
};

use super::{Result, StateError};

const MEMTABLE_BYTES: usize = 16 << 20;
const BLOCK_CACHE_BYTES: usize = 16 << 20;

/// An open state folder. Its calls block, and need no lock on the machine.
#[derive(Clone)]
pub struct Database(Arc<DB>);

impl Database {
    pub(crate) fn open(folder: &Path, create: bool) -> Result<Self> {
        let mut options = options();
        options.create_if_missing(create);
        Ok(Self(Arc::new(DB::open(&options, folder)?)))
    }

    /// Opens a checkpoint, or a stopped node's state, without writing to it.
    pub fn open_read_only(folder: &Path) -> Result<Self> {
        Ok(Self(Arc::new(DB::open_for_read_only(&options(), folder, false)?)))
    }

    pub(crate) fn raw(&self) -> &DB {
        &self.0
    }

    pub(crate) fn write(&self, batch: WriteBatch) -> Result<()> {
        let mut options = WriteOptions::default();
        options.disable_wal(true);
        Ok(self.0.write_opt(batch, &options)?)
    }

    /// Makes what the machine has committed durable.
    pub fn flush(&self) -> Result<()> {
        Ok(self.0.flush()?)
    }

    /// Rewrites every file, so that none has the bytes of a value that has since been replaced.
    pub fn shed(&self) -> Result<()> {
        self.flush()?;
        let mut options = CompactOptions::default();
        options.set_bottommost_level_compaction(BottommostLevelCompaction::ForceOptimized);
        self.0.compact_range_opt(None::<&[u8]>, None::<&[u8]>, &options);
        Ok(())
    }

    /// Writes what the machine has committed into a new folder.
    pub fn checkpoint(&self, folder: &Path) -> Result<()> {
        Ok(Checkpoint::new(&self.0)?.create_checkpoint(folder)?)
    }

    /// Reads every file of a folder that is not open against its checksums.
    pub fn scrub_folder(folder: &Path) -> Result<()> {
        let mut options = ReadOptions::default();
        options.fill_cache(false);
        Self::open_read_only(folder)?
            .0
            .iterator_opt(IteratorMode::Start, options)
            .try_for_each(|row| Ok(row.map(drop)?))
    }

    /// Checks this database's files. It reads hard links to them, since its own caches and open
    /// descriptors would hide damage.
    pub fn scrub(&self) -> Result<()> {
        let links = self.0.path().join("scrub");
        let clear = || match fs::remove_dir_all(&links) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                Err(StateError::Storage(error.to_string()))
            }
            _ => Ok(()),
        };
        clear()?;
        let verdict = self.checkpoint(&links).and_then(|()| Self::scrub_folder(&links));
        verdict.and(clear())
    }
}

fn options() -> Options {
    let mut table = BlockBasedOptions::default();
    table.set_block_cache(&Cache::new_lru_cache(BLOCK_CACHE_BYTES));
    table.set_block_size(16 << 10);
    table.set_bloom_filter(10.0, false);
    // Otherwise indexes and filters would grow with the backlog, outside the cache's bound.
    table.set_cache_index_and_filter_blocks(true);
    table.set_pin_l0_filter_and_index_blocks_in_cache(true);

    let mut options = Options::default();
    options.set_block_based_table_factory(&table);
    options.set_atomic_flush(true);
    options.set_write_buffer_size(MEMTABLE_BYTES);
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
