//! Copies files and trees with their holes, links and all metadata, by reflink where that works.

pub mod metadata;
mod tree;

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
};

use rustix::{fs, io::Errno};
pub use tree::copy_tree;

use super::{Dir, Handle};
use crate::error::Result;

const CHUNK: u64 = 16 << 20;

/// A function that a long copy calls now and then. If it returns an error, the copy ends with that error.
pub type Checkpoint<'a> = &'a (dyn Fn() -> Result<()> + Sync);

/// Shares the source's blocks as they are at one instant. Returns false where the filesystem cannot.
pub fn reflink(from: &File, to: &File) -> bool {
    fs::ioctl_ficlone(to, from).is_ok()
}

pub fn supports_reflinks(dir: &Dir) -> Result<bool> {
    let (mut from, to) = (dir.scratch_file()?, dir.scratch_file()?);
    from.write_all(&[1; 4096]).map_err(|cause| dir.failure("write in", cause))?;
    Ok(reflink(&from, &to))
}

pub fn supports_direct_io(dir: &Dir) -> Result<bool> {
    Ok(fs::fcntl_setfl(dir.scratch_file()?, fs::OFlags::DIRECT).is_ok())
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
    let mut position = 0;
    let mut copy_chunk = || -> io::Result<bool> {
        let (start, hole) = match fs::seek(from, fs::SeekFrom::Data(position))
            .and_then(|start| Ok((start, fs::seek(from, fs::SeekFrom::Hole(start))?)))
        {
            Ok((start, hole)) if start < size => (start, hole),
            Ok(_) | Err(Errno::NXIO) => return Ok(false),
            Err(cause) => return Err(cause.into()),
        };
        position = hole.clamp(start + 1, size).min(start + CHUNK);
        from.seek(SeekFrom::Start(start))?;
        to.seek(SeekFrom::Start(start))?;
        io::copy(&mut from.take(position - start), &mut to)?;
        Ok(position < size)
    };
    while size > 0 && copy_chunk().map_err(|cause| source.failure("copy", cause))? {
        checkpoint()?;
    }
    to.set_len(size).map_err(|cause| source.failure("copy", cause))
}
