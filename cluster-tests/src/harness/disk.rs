//! A small ext4 file system on a loop device, which can really fill up, stall and lose power.

use std::{
    fs::{self, File},
    io,
    os::fd::AsRawFd,
    path::PathBuf,
    process::Command,
};

use rustix::fs::{FallocateFlags, fallocate, statvfs};

use super::{Scratch, Undo, run, wait_until};

const EXT4_IOC_SHUTDOWN: libc::Ioctl = 0x8004_587d;
const EXT4_GOING_FLAGS_NOLOGFLUSH: u32 = 2;

/// A mounted file system. Needs root.
pub struct Disk {
    _unmount: Undo,
    scratch: Scratch,
}

impl Disk {
    /// Makes and mounts one of this size.
    pub fn new(bytes: u64) -> Self {
        let scratch = Scratch::default();
        let script = r#"fsfreeze --unfreeze "$1"; umount --lazy "$1""#;
        let unmount = Undo::new(script, &[scratch.path().join("mount").as_os_str()]);
        let disk = Self { _unmount: unmount, scratch };
        let image = File::create(disk.image()).and_then(|image| image.set_len(bytes));
        image.and_then(|()| fs::create_dir(disk.path())).expect("cannot make a disk image");
        run(Command::new("mkfs.ext4").args(["-q", "-m", "0", "-b", "4096"]).arg(disk.image()));
        disk.mount();
        disk
    }

    /// Where it is mounted.
    pub fn path(&self) -> PathBuf {
        self.scratch.path().join("mount")
    }

    /// Takes up all but this much of the free space.
    pub fn fill(&self, leave_bytes: u64) {
        let filler = File::options().create(true).append(true).open(self.path().join("filler"));
        let filler = filler.expect("cannot make a filler");
        let space = statvfs(self.path()).expect("cannot measure the disk");
        let excess = (space.f_bavail * space.f_frsize).saturating_sub(leave_bytes);
        let end = filler.metadata().expect("cannot measure the filler").len();
        match fallocate(&filler, FallocateFlags::empty(), end, excess.max(1)) {
            Ok(()) | Err(rustix::io::Errno::NOSPC) => {}
            Err(cause) => panic!("cannot fill the disk: {cause}"),
        }
    }

    /// Gives back what [`Disk::fill`] took.
    pub fn unfill(&self) {
        fs::remove_file(self.path().join("filler")).expect("cannot remove the filler");
    }

    /// Blocks every write until the result is dropped. A blocked process cannot even be killed.
    #[must_use]
    pub fn stall(&self) -> Undo {
        let release = Undo::new(r#"fsfreeze --unfreeze "$1""#, &[self.path().as_os_str()]);
        run(Command::new("fsfreeze").arg("--freeze").arg(self.path()));
        release
    }

    /// Drops whatever has not been synced, and fails all further I/O.
    #[expect(unsafe_code, reason = "no crate wraps this ioctl")]
    pub(super) fn cut_power(&self) {
        let root = File::open(self.path()).expect("cannot open the mount");
        // SAFETY: the descriptor is open, and the request only reads the u32 that is pointed to.
        let result = unsafe {
            libc::ioctl(root.as_raw_fd(), EXT4_IOC_SHUTDOWN, &EXT4_GOING_FLAGS_NOLOGFLUSH)
        };
        assert_eq!(result, 0, "cannot shut the file system down: {}", io::Error::last_os_error());
    }

    pub(super) fn restore_power(&self) {
        // A process forked by another test holds copies of our descriptors until it executes.
        run(Command::new("umount").arg("--lazy").arg(self.path()));
        wait_until("the loop device to be released", || {
            run(Command::new("losetup").arg("--associated").arg(self.image())).is_empty()
        });
        self.mount();
    }

    fn mount(&self) {
        run(Command::new("mount").args(["-o", "loop"]).arg(self.image()).arg(self.path()));
    }

    fn image(&self) -> PathBuf {
        self.scratch.path().join("image")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::harness::prerequisites;

    #[test]
    fn a_power_cut_keeps_what_was_synced_and_nothing_else() {
        if !prerequisites::root() {
            return;
        }
        let disk = Disk::new(32 << 20);
        let path = disk.path().join("file");
        fs::write(&path, "synced").unwrap();
        File::open(&path).unwrap().sync_all().unwrap();
        io::Write::write_all(&mut File::options().write(true).open(&path).unwrap(), b"cached")
            .unwrap();
        disk.cut_power();
        disk.restore_power();
        assert_eq!(fs::read_to_string(path).unwrap(), "synced");
    }
}
