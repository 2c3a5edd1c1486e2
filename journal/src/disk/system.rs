//! The real file system.

use std::{
    fs,
    hash::{BuildHasher, RandomState},
    io::{self, IoSlice},
    os::unix::fs::FileExt,
    path::PathBuf,
    sync::Arc,
};

use memmap2::Mmap;
use rustix::io::Errno;

use super::{Access, Disk, Handle};

pub struct SystemDisk(pub PathBuf);

struct SystemFile {
    file: fs::File,
    map: Option<Mmap>,
}

impl Disk for SystemDisk {
    fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn Handle>> {
        let file = fs::File::options()
            .read(true)
            .write(matches!(access, Access::Write | Access::Create))
            .create(access == Access::Create)
            .truncate(access == Access::Create)
            .open(self.0.join(name))?;
        let map = (access == Access::Map).then(|| map(&file)).transpose()?;
        Ok(Box::new(SystemFile { file, map }))
    }

    fn list(&self) -> io::Result<Vec<String>> {
        let names = fs::read_dir(&self.0)?.map(|entry| Ok(entry?.file_name().into_string().ok()));
        names.filter_map(Result::transpose).collect()
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.0.join(from), self.0.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.0.join(name))
    }

    fn sync(&self) -> io::Result<()> {
        fs::File::open(&self.0)?.sync_all()
    }

    fn child(&self, name: &str) -> Arc<dyn Disk> {
        Arc::new(Self(self.0.join(name)))
    }

    fn make(&self) -> io::Result<()> {
        let path = std::path::absolute(&self.0)?;
        let missing = path.ancestors().take_while(|folder| !folder.exists()).count();
        fs::create_dir_all(&path)?;
        let mut parents = path.ancestors().skip(1).take(missing);
        parents.try_for_each(|parent| fs::File::open(parent)?.sync_all())
    }

    fn remove_self(&self) -> io::Result<()> {
        fs::remove_dir(&self.0)
    }

    fn salt(&self) -> u64 {
        // Keyed by the operating system's randomness, so that no client can forge a record.
        RandomState::new().hash_one(())
    }
}

#[expect(unsafe_code)]
fn map(file: &fs::File) -> io::Result<Mmap> {
    // SAFETY: the journal changes a sealed file only while no reader is inside it, and the folder
    // lock keeps other nodes out. Bytes are copied out of the map before they are checked, so a
    // change from outside is seen as damage; a truncation from outside can raise SIGBUS.
    unsafe { Mmap::map(file) }
}

impl Handle for SystemFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let Some(map) = &self.map else { return self.file.read_exact_at(buffer, offset) };
        let bytes = map.get(offset as usize..).and_then(|rest| rest.get(..buffer.len()));
        buffer.copy_from_slice(bytes.ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn write(&self, mut offset: u64, mut slices: &mut [IoSlice<'_>]) -> io::Result<()> {
        while !slices.is_empty() {
            // rustix passes on at most IOV_MAX slices, which shows here as a short write.
            let written = match rustix::io::pwritev(&self.file, slices, offset) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Err(Errno::INTR) => continue,
                result => result?,
            };
            offset += written as u64;
            IoSlice::advance_slices(&mut slices, written);
        }
        Ok(())
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        match rustix::fs::fallocate(&self.file, rustix::fs::FallocateFlags::empty(), 0, size) {
            // Such a file system allocates as it writes.
            Err(Errno::OPNOTSUPP) => Ok(()),
            result => Ok(result?),
        }
    }

    fn resize(&self, size: u64) -> io::Result<()> {
        self.file.set_len(size)
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }

    fn uncache(&self) -> io::Result<()> {
        Ok(rustix::fs::fadvise(&self.file, 0, None, rustix::fs::Advice::DontNeed)?)
    }
}
