//! Removes a tree that a pod built, and may have built maliciously.

use std::ffi::OsStr;

use rustix::{
    fs::{self, AtFlags, FileType, IFlags},
    io::Errno,
};
use uuid::Uuid;

use super::{Dir, btrfs};
use crate::error::Result;

/// How deep the removal recurses. This bounds the stack and the open descriptors.
const MAX_DEPTH: usize = 32;

/// Removes `name` from `top`, never following a symlink or entering a mount. What lies too deep is moved up
/// into `top` instead, so the caller repeats until `top` is empty.
pub fn remove_tree(top: &Dir, name: &OsStr) -> Result<()> {
    remove(top, top, name, 0)
}

fn remove(top: &Dir, parent: &Dir, name: &OsStr, depth: usize) -> Result<()> {
    match unlink(parent, name) {
        Ok(()) | Err(Errno::NOENT) => return Ok(()),
        Err(Errno::ISDIR) => {}
        Err(cause) => return Err(parent.error("remove", name, cause)),
    }
    if depth == MAX_DEPTH {
        return fs::renameat(parent, name, top, Uuid::new_v4().to_string())
            .map_err(|cause| parent.error("move", name, cause));
    }
    let Some(dir) = parent.child(name)? else { return Ok(()) };
    // A subvolume is destroyed in one step, because its files cannot be unlinked while it is over its limit. That fails
    // if it holds other subvolumes, which the loop below then reaches.
    if btrfs::is_subvolume(&dir)? && btrfs::destroy(parent, name).is_ok() {
        return Ok(());
    }
    // The loop goes on after an error, so that one entry which cannot be removed does not keep the space of all the
    // others.
    let mut outcome = Ok(());
    for entry in dir.names()? {
        outcome = outcome.and(remove(top, &dir, &entry, depth + 1));
    }
    outcome?;
    fs::unlinkat(parent, name, AtFlags::REMOVEDIR).map_err(|cause| parent.error("remove", name, cause))
}

/// Unlinks an entry even if `chattr` has made it immutable or append-only. A directory loses those flags and gives
/// `EISDIR`, so that its entries can go next.
fn unlink(parent: &Dir, name: &OsStr) -> rustix::io::Result<()> {
    let attempt = || fs::unlinkat(parent, name, AtFlags::empty());
    match attempt() {
        Err(Errno::PERM) => {}
        outcome => return outcome,
    }
    let entry = parent.entry(name).ok().flatten().ok_or(Errno::PERM)?;
    let file = entry.open_for_ioctl().ok().flatten().ok_or(Errno::PERM)?;
    let flags = fs::ioctl_getflags(&file).map_err(|_| Errno::PERM)?;
    fs::ioctl_setflags(&file, flags - IFlags::IMMUTABLE - IFlags::APPEND)?;
    let outcome = attempt();
    // The file may have another name outside the tree, and must stay protected there.
    if matches!(entry.file_type(), Ok(FileType::RegularFile)) && entry.stat().is_ok_and(|stat| stat.stx_nlink > 0) {
        fs::ioctl_setflags(&file, flags)?;
    }
    outcome
}
