//! Making the files of an archive.
//!
//! Every name is looked up from an open directory, one step at a time and never through a symlink. A member that
//! comes again takes the earlier one's name, as with tar, and nothing that exists is ever written to. No order of members
//! can therefore reach outside the top.

use std::{collections::BTreeMap, ffi::OsStr, fs::File, io::Read, os::unix::ffi::OsStrExt};

use rustix::{
    fs::{self, AtFlags, Mode},
    io::Errno,
};

use super::{Body, Member, Reader, refused};
use crate::{
    error::{Error, Result},
    sys::{Descent, Dir, Handle, btrfs, copy::metadata::clear_acls},
};

/// Fills the empty directory `top` with `first` and all that follows. It is durable when this returns.
pub fn unpack_tree(reader: &mut Reader<impl Read>, first: Member, top: &Dir) -> Result<()> {
    clear_acls(top);
    let (mut cursor, mut directories, mut next) = (Cursor::new(top), BTreeMap::new(), Some(first));
    while let Some(member) = next {
        let made = make(reader, &member, &mut cursor);
        made.map_err(|error| match error {
            Error::Refused(_) => bad(&member.path, "leads through a symlink or a file"),
            error => error,
        })?;
        if matches!(member.body, Body::Directory) {
            directories.insert(names(&member.path)?.join(OsStr::new("/")), member.metadata);
        }
        next = reader.member()?;
    }
    // Directories get their metadata last, when no new entry can change their times or inherit their ACLs.
    for (path, metadata) in directories.iter().rev() {
        let dir = cursor.go(&names(path.as_bytes())?)?;
        metadata.apply(dir).map_err(|cause| dir.failure("set the metadata of", cause))?;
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
    // tar writes a file that it was given twice as a link to itself.
    let is_own_link = matches!(&member.body, Body::HardLink(target) if names(target)? == path);
    let (top, parent) = (cursor.top, cursor.go(above)?);
    if is_own_link && parent.has(name)? {
        return Ok(());
    }
    if let Some(earlier) = parent.entry(name)? {
        let kind = earlier.file_type()?;
        let is_link = matches!(member.body, Body::HardLink(_)) && kind != fs::FileType::Directory;
        if !is_link && kind != member.metadata.kind {
            return Err(bad(&member.path, "is in it twice, as two types of file"));
        }
        parent.remove_file(name)?;
    }
    let made = match &member.body {
        Body::HardLink(target) => {
            let path = names(target)?;
            let (old_name, above) = path.split_last().ok_or_else(|| bad(target, "cannot be linked to"))?;
            let mut cursor = Cursor::new(top);
            let old_parent = cursor.go(above)?;
            // Without a flag, a symlink is linked to itself rather than followed.
            return match fs::linkat(old_parent, *old_name, parent, *name, AtFlags::empty()) {
                Err(Errno::NOENT) => Err(bad(target, "is linked to, and is no earlier file")),
                Err(_) if matches!(old_parent.child(old_name), Ok(Some(_))) => {
                    Err(bad(target, "is linked to, and is no earlier file"))
                }
                linked => linked.map_err(|cause| parent.error("make the hard link", name, cause)),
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

/// Stays in the directory of the last member, because the next member is usually beside it.
struct Cursor<'a> {
    top: &'a Dir,
    names: Vec<Box<OsStr>>,
    descent: Descent<'a>,
}

impl<'a> Cursor<'a> {
    fn new(top: &'a Dir) -> Self {
        Self { top, names: Vec::new(), descent: Descent::new(top) }
    }

    /// Moves to the directory at `path`, and makes any that are missing on the way.
    fn go(&mut self, path: &[&OsStr]) -> Result<&Dir> {
        let shared = self.names.iter().zip(path).take_while(|(entered, wanted)| ***entered == ***wanted).count();
        for _ in self.names.drain(shared..) {
            self.descent.leave()?;
        }
        for name in &path[shared..] {
            let parent = self.descent.current();
            let dir = match parent.make(name, 0o755)? {
                Some(made) => made,
                None => parent.child(name)?.ok_or_else(|| parent.error("open", name, Errno::NOENT))?,
            };
            self.descent.enter(dir)?;
            self.names.push((*name).into());
        }
        Ok(self.descent.current())
    }
}
