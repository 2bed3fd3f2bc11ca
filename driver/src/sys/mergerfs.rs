//! What mergerfs tells about itself. It joins several disks, called branches, into one tree.
//!
//! Its default create policy preserves paths. With such a policy it moves an entry only into a folder that already exists
//! on the entry's branch, so whether a move works cannot be learned by trying it once.

use std::io;

use rustix::{buffer::spare_capacity, fs};

use super::{Dir, Filesystem, Handle, MountTable};
use crate::error::Result;

pub const CURE: &str = "add ignorepponrename=true to its mount options";

fn attribute(entry: &Handle, name: &str) -> Option<Vec<u8>> {
    let mut value = Vec::with_capacity(65_536);
    fs::getxattr(entry.pinned_path(), format!("user.mergerfs.{name}"), spare_capacity(&mut value)).ok()?;
    Some(value)
}

/// Whether this entry is on mergerfs.
pub fn holds(entry: &Handle) -> Result<bool> {
    Ok(entry.filesystem()? == Filesystem::Fuse && MountTable::read()?.filesystem_type(entry)? == "fuse.mergerfs")
}

/// Whether this entry is on mergerfs, and has parts on several branches. A mount without extended attributes does not
/// say, which counts as yes.
pub fn spans_branches(entry: &Handle) -> Result<bool> {
    Ok(holds(entry)? && attribute(entry, "allpaths").is_none_or(|paths| paths.contains(&0)))
}

/// Whether the mount's settings let any entry move to any folder. They can be read only in the mount's top directory.
pub fn moves_freely(top: &Dir) -> Option<bool> {
    let control = top.entry(".mergerfs").ok()??;
    let policy = attribute(&control, "func.create")?;
    let preserves_paths = policy.starts_with(b"ep") || policy.starts_with(b"msp");
    Some(!preserves_paths || attribute(&control, "ignorepponrename")? == b"true")
}

pub(super) fn cannot_move() -> io::Error {
    let why = format!("mergerfs does not move it to a folder that is on another of its disks; {CURE}");
    io::Error::new(io::ErrorKind::CrossesDevices, why)
}
