//! Making the files of an archive.
//!
//! Every name is looked up from an open directory, one step at a time and never through a symlink, and nothing is
//! ever replaced. No order of members can therefore reach outside the top.

use std::{ffi::OsStr, fs::File, io::Read, os::unix::ffi::OsStrExt};

use rustix::{
    fs::{self, AtFlags, Mode},
    io::Errno,
};

use super::{Body, Member, Reader, refused};
use crate::{
    error::{Error, Result},
    sys::{Dir, Handle, btrfs, copy::metadata::clear_acls},
};

/// Fills the empty directory `top` with `first` and all that follows. It is durable when this returns.
pub fn unpack_tree(reader: &mut Reader<impl Read>, first: Member, top: &Dir) -> Result<()> {
    clear_acls(top);
    let (mut cursor, mut directories, mut next) = (Cursor { top, open: Vec::new() }, Vec::new(), Some(first));
    while let Some(member) = next {
        let made = make(reader, &member, &mut cursor);
        made.map_err(|error| match error {
            Error::Refused(_) => bad(&member.path, "leads through a symlink or a file"),
            Error::Io { cause, .. } if cause.kind() == std::io::ErrorKind::AlreadyExists => {
                bad(&member.path, "is in it twice")
            }
            error => error,
        })?;
        if matches!(member.body, Body::Directory) {
            directories.push(member);
        }
        next = reader.member()?;
    }
    // Directories get their metadata last, when no new entry can change their times or inherit their ACLs.
    for member in directories.iter().rev() {
        apply(member, cursor.go(&names(&member.path)?)?)?;
    }
    top.sync_filesystem()
}

/// Makes an image of `member`, which must be the archive's only one. It is durable when this returns.
pub fn unpack_file(reader: &mut Reader<impl Read>, member: &Member, parent: &Dir, name: &str) -> Result<()> {
    let file = parent.create(name)?;
    btrfs::skip_checksums(&file, None);
    apply(member, &fill(reader, member, file, parent, name.as_ref())?)?;
    match reader.member()? {
        Some(other) => Err(bad(&other.path, "follows an image")),
        None => parent.sync_filesystem(),
    }
}

fn make(reader: &mut Reader<impl Read>, member: &Member, cursor: &mut Cursor) -> Result<()> {
    let path = names(&member.path)?;
    if let Body::Directory = member.body {
        return cursor.go(&path).map(drop);
    }
    let (name, above) = path.split_last().ok_or_else(|| bad(&member.path, "has no name"))?;
    let (top, parent) = (cursor.top, cursor.go(above)?);
    let made = match &member.body {
        Body::HardLink(target) => {
            let path = names(target)?;
            let (old_name, above) = path.split_last().ok_or_else(|| bad(target, "cannot be linked to"))?;
            // Without a flag, a symlink is linked to itself rather than followed.
            return match fs::linkat(
                Cursor { top, open: Vec::new() }.go(above)?,
                *old_name,
                parent,
                *name,
                AtFlags::empty(),
            ) {
                Err(Errno::NOENT | Errno::PERM) => Err(bad(target, "is linked to, and is no earlier file")),
                linked => linked.map_err(|cause| parent.error("make", name, cause)),
            };
        }
        Body::Symlink(target) => fs::symlinkat(&target[..], parent, *name),
        Body::Special(major, minor) => {
            fs::mknodat(parent, *name, member.metadata.kind, Mode::empty(), fs::makedev(*major, *minor))
        }
        Body::File { .. } | Body::Directory => {
            return apply(member, &fill(reader, member, parent.create(name)?, parent, name)?);
        }
    };
    made.map_err(|cause| parent.error("make", name, cause))?;
    apply(member, &parent.entry(name)?.ok_or_else(|| parent.error("open", name, Errno::NOENT))?)
}

fn fill(reader: &mut Reader<impl Read>, member: &Member, file: File, parent: &Dir, name: &OsStr) -> Result<Handle> {
    let Body::File { size, extents } = &member.body else { return Err(bad(&member.path, "is not a file")) };
    let failure = |cause| parent.error("write", name, cause);
    reader.content(extents, &file, failure)?;
    file.set_len(*size).map_err(failure)?;
    Ok(Handle::new(file.into(), parent.path().join(name)))
}

fn apply(member: &Member, to: &Handle) -> Result<()> {
    member.metadata.apply(to).map_err(|cause| to.failure("set the metadata of", cause))
}

fn names(path: &[u8]) -> Result<Vec<&OsStr>> {
    let names: Vec<_> = path.split(|byte| *byte == b'/').filter(|name| !matches!(*name, b"" | b".")).collect();
    if path.starts_with(b"/") || path.contains(&0) || names.contains(&&b".."[..]) {
        return Err(bad(path, "is absolute, or holds \"..\" or a NUL"));
    }
    Ok(names.into_iter().map(OsStr::from_bytes).collect())
}

fn bad(path: &[u8], why: &str) -> Error {
    refused(format_args!("\"{}\" {why}", path.escape_ascii()))
}

/// Keeps open the directories that lead to the last member, because the next member is usually beside it.
struct Cursor<'a> {
    top: &'a Dir,
    open: Vec<(Box<OsStr>, Dir)>,
}

impl Cursor<'_> {
    /// Moves to the directory at `path`, and makes any that are missing on the way.
    fn go(&mut self, path: &[&OsStr]) -> Result<&Dir> {
        let shared = self.open.iter().zip(path).take_while(|((open, _), wanted)| **open == ***wanted).count();
        self.open.truncate(shared);
        for name in &path[shared..] {
            let parent = self.current();
            let dir = match parent.make(name, 0o755)? {
                Some(made) => made,
                None => parent.child(name)?.ok_or_else(|| parent.error("open", name, Errno::NOENT))?,
            };
            self.open.push(((*name).into(), dir));
        }
        Ok(self.current())
    }

    fn current(&self) -> &Dir {
        self.open.last().map_or(self.top, |(_, dir)| dir)
    }
}
