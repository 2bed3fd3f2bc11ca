//! Measures and allocates disk space, and waits for it to be freed.

use std::{
    fs::File,
    io::{self, Read},
    os::unix::fs::MetadataExt,
    thread,
    time::Duration,
};

use rustix::{
    fs::{self, FallocateFlags, FileType},
    io::Errno,
};

use super::{Dir, Filesystem, Handle, Tally, btrfs, raw, walk};
use crate::error::Result;

const POLL: Duration = Duration::from_millis(50);

/// The bytes that a file, or a directory with all below it, takes on disk.
pub fn disk_usage(entry: &Handle) -> Result<u64> {
    match entry.file_type()? {
        FileType::Directory => Ok(walk(&Dir::of(entry)?, |_| Ok(true))?.unwrap_or_default().bytes),
        _ => entry.allocated(),
    }
}

/// What removing a file or a directory would free. Blocks that it shares with a snapshot or a clone do not count.
pub fn unshared_usage(entry: &Handle) -> Result<Tally> {
    let can_share = matches!(entry.filesystem()?, Filesystem::Btrfs | Filesystem::Xfs);
    let mut shared = 0u64;
    let whole = if entry.file_type()? == FileType::Directory {
        let counted = walk(&Dir::of(entry)?, |visit| {
            if can_share
                && visit.kind == FileType::RegularFile
                && let Some(file) = visit.parent.entry(visit.name)?
            {
                shared = shared.saturating_add(shared_bytes(&file)?);
            }
            Ok(true)
        });
        counted?.unwrap_or_default()
    } else {
        shared = if can_share { shared_bytes(entry)? } else { 0 };
        Tally { bytes: entry.allocated()?, inodes: 1 }
    };
    Ok(Tally { bytes: whole.bytes.saturating_sub(shared), ..whole })
}

fn shared_bytes(entry: &Handle) -> Result<u64> {
    const SHARED: u32 = 0x2000;
    const LAST: u32 = 1;
    let Some(file) = entry.open_for_ioctl()? else { return Ok(0) };
    let (mut position, mut sum) = (0, 0);
    loop {
        let extents = raw::extents(&file, position).map_err(|cause| entry.failure("map", cause))?;
        sum += extents.iter().filter(|extent| extent.flags & SHARED != 0).map(|extent| extent.length).sum::<u64>();
        match extents.last() {
            Some(last) if last.flags & LAST == 0 => position = last.start + last.length,
            _ => return Ok(sum),
        }
    }
}

impl Dir {
    /// Makes a file that holds this much space.
    pub fn allocate(&self, name: &str, bytes: u64) -> Result<()> {
        let mut file = self.create(name)?;
        let filled = match fs::fallocate(&file, FallocateFlags::empty(), 0, bytes) {
            Ok(()) if file.metadata().is_ok_and(|stat| stat.blocks() * 512 >= bytes) => Ok(()),
            // ZFS accepts the call and sets nothing aside. It would also compress zeros away, so the bytes are random.
            Ok(()) | Err(Errno::NOTSUP) => File::open("/dev/urandom")
                .and_then(|random| io::copy(&mut random.take(bytes), &mut file))
                .and_then(|_| file.sync_all()),
            Err(cause) => Err(cause.into()),
        };
        filled.or_else(|cause| self.remove_file(name).and(Err(self.error("allocate", name, cause))))
    }

    /// Waits until what was removed counts as free. Filesystems free blocks in the background, or at a commit.
    pub fn await_freed_space(&self) -> Result<()> {
        if self.filesystem()? == Filesystem::Btrfs {
            btrfs::await_cleaner(self)?;
        }
        for _ in 0..200 {
            let before = self.space()?[0].available;
            self.sync_filesystem()?;
            thread::sleep(POLL);
            if self.space()?[0].available <= before {
                break;
            }
        }
        Ok(())
    }
}
