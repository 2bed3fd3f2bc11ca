//! Copies files and trees with their holes, links and all metadata, by reflink where that works.

pub mod metadata;
mod tree;

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
};

use rustix::fs;
pub use tree::copy_tree;

use super::{Dir, Handle, holes::DataRanges};
use crate::error::Result;

/// A function that a long copy calls now and then. If it returns an error, the copy ends with that error.
pub type Checkpoint<'a> = &'a (dyn Fn() -> Result<()> + Sync);

/// Shares the source's blocks as they are at one instant. Returns false where the filesystem cannot.
pub fn reflink(from: &File, to: &File) -> bool {
    fs::ioctl_ficlone(to, from).is_ok()
}

/// Whether files in `dir` can share blocks. A failure to try counts as no, and costs only speed.
pub fn supports_reflinks(dir: &Dir) -> bool {
    let attempt = || {
        let (mut from, to) = (dir.scratch_file().ok()?, dir.scratch_file().ok()?);
        from.write_all(&[1; 4096]).ok().map(|()| reflink(&from, &to))
    };
    attempt().unwrap_or(false)
}

/// Copies a small file without holes, in a third of the system calls that [`copy_sparse`] needs.
fn copy_small(source: &Handle, from: &File, mut to: &File, size: u64) -> Result<()> {
    let mut content = Vec::with_capacity(size as usize);
    let copied = from.take(size).read_to_end(&mut content).and_then(|_| to.write_all(&content));
    copied.map_err(|cause| source.failure("copy", cause))
}

/// Copies a file and keeps its holes. Only the first `size` bytes are copied, so that a growing file cannot keep the
/// copy going. `from` is the open file of `source`.
pub fn copy_sparse(source: &Handle, mut from: &File, mut to: &File, size: u64, checkpoint: Checkpoint) -> Result<()> {
    for range in DataRanges::new(source, from, size)? {
        let copied = range.and_then(|range| {
            from.seek(SeekFrom::Start(range.start))?;
            to.seek(SeekFrom::Start(range.start))?;
            io::copy(&mut from.take(range.end - range.start), &mut to).map(|_| range.end)
        });
        if copied.map_err(|cause| source.failure("copy", cause))? < size {
            checkpoint()?;
        }
    }
    to.set_len(size).map_err(|cause| source.failure("copy", cause))
}
