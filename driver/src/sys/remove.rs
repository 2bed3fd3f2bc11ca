//! Removing a tree that a pod built, and may have built to mislead.

use std::ffi::OsStr;

use rustix::{
    fs::{self, AtFlags},
    io::Errno,
};
use uuid::Uuid;

use super::{Dir, btrfs};
use crate::error::Result;

/// Bounds the stack and the open descriptors.
const MAX_DEPTH: usize = 32;

/// Removes `name` from `top`, never following a symlink or entering a mount. What lies too deep is moved up
/// into `top` instead, so the caller repeats until `top` is empty.
pub fn remove_tree(top: &Dir, name: &OsStr) -> Result<()> {
    remove(top, top, name, 0)
}

fn remove(top: &Dir, parent: &Dir, name: &OsStr, depth: usize) -> Result<()> {
    match fs::unlinkat(parent, name, AtFlags::empty()) {
        Ok(()) | Err(Errno::NOENT) => return Ok(()),
        Err(Errno::ISDIR) => {}
        Err(cause) => return Err(parent.error("remove", name, cause)),
    }
    if depth == MAX_DEPTH {
        return fs::renameat(parent, name, top, Uuid::new_v4().to_string())
            .map_err(|cause| parent.error("move", name, cause));
    }
    let Some(dir) = parent.child(name)? else { return Ok(()) };
    // A subvolume goes in one step, and its files could not be unlinked while it is over its limit. This fails if it
    // holds other subvolumes, which the loop below then reaches.
    if btrfs::is_subvolume(&dir)? && btrfs::destroy(parent, name).is_ok() {
        return Ok(());
    }
    // One entry that cannot go must not keep the space of all the others.
    let mut outcome = Ok(());
    for entry in dir.names()? {
        outcome = outcome.and(remove(top, &dir, &entry, depth + 1));
    }
    outcome?;
    fs::unlinkat(parent, name, AtFlags::REMOVEDIR).map_err(|cause| parent.error("remove", name, cause))
}
