//! Reads and sets a file's owner, extended attributes, mode and times.

use std::{fmt, io};

use rustix::{
    buffer::spare_capacity,
    fs::{self, AtFlags, CWD, FileType, Gid, Mode, Statx, StatxTimestamp, Timespec, Timestamps, Uid, XattrFlags},
    io::Errno,
};

use crate::{error::Result, sys::Handle};

/// The kernel's limit on a list of names, and on a value.
const XATTR_MAX: usize = 65_536;

pub struct Metadata {
    pub kind: FileType,
    pub mode: u32,
    pub owner: u32,
    pub group: u32,
    pub accessed: Timespec,
    pub modified: Timespec,
    /// The names and values of the extended attributes, which include the ACLs.
    pub attributes: Vec<(Vec<u8>, Vec<u8>)>,
}

pub fn copy(from: &Handle, stat: &Statx, to: &Handle) -> Result<()> {
    Metadata::of(from, stat)?.apply(to).map_err(|cause| from.failure("copy the metadata of", cause))
}

impl Metadata {
    pub fn of(entry: &Handle, stat: &Statx) -> Result<Self> {
        let time = |time: StatxTimestamp| Timespec { tv_sec: time.tv_sec, tv_nsec: time.tv_nsec.into() };
        Ok(Self {
            kind: FileType::from_raw_mode(stat.stx_mode.into()),
            mode: u32::from(stat.stx_mode) & 0o7777,
            owner: stat.stx_uid,
            group: stat.stx_gid,
            accessed: time(stat.stx_atime),
            modified: time(stat.stx_mtime),
            attributes: attributes(entry).map_err(|cause| entry.failure("read the attributes of", cause))?,
        })
    }

    /// Sets the metadata on an entry. The owner comes first, because changing it clears the setuid bit and file
    /// capabilities.
    pub fn apply(&self, to: &Handle) -> io::Result<()> {
        let (owner, group) = (Uid::from_raw(self.owner), Gid::from_raw(self.group));
        fs::chownat(to, "", Some(owner), Some(group), AtFlags::EMPTY_PATH).map_err(|cause| {
            let what = format_args!("the owner {}:{}", self.owner, self.group);
            explain(cause, what, "On NFS, export it with no_root_squash")
        })?;
        for (name, value) in &self.attributes {
            match fs::setxattr(to.pinned_path(), &name[..], value, XattrFlags::empty()) {
                Err(Errno::NOTSUP | Errno::INVAL | Errno::ACCESS) if is_setting(name) => {}
                set => set.map_err(|cause| {
                    let what = format_args!("the extended attribute {}", name.escape_ascii());
                    explain(cause, what, "Use another pool, or remove the attribute")
                })?,
            }
        }
        if self.kind != FileType::Symlink {
            let mode = Mode::from_raw_mode(self.mode);
            if_unopened(fs::fchmod(to, mode), || fs::chmod(to.pinned_path(), mode))?;
        }
        let times = Timestamps { last_access: self.accessed, last_modification: self.modified };
        Ok(if_unopened(fs::futimens(to, &times), || fs::utimensat(CWD, to.pinned_path(), &times, AtFlags::empty()))?)
    }
}

/// Whether an attribute is a setting of the filesystem or the host that the file came from, rather than the file's own.
/// Another filesystem may refuse it, and nothing is lost.
fn is_setting(name: &[u8]) -> bool {
    name.starts_with(b"btrfs.") || matches!(name, b"security.selinux" | b"system.nfs4_acl")
}

/// Says what the filesystem could not store, if that is the cause.
fn explain(cause: Errno, what: fmt::Arguments, cure: &str) -> io::Error {
    if !matches!(cause, Errno::NOTSUP | Errno::PERM | Errno::NOSYS) {
        return cause.into();
    }
    io::Error::new(io::ErrorKind::Unsupported, format!("the pool's filesystem does not take {what}: {cause}. {cure}"))
}

/// Repeats a call by path if it failed because the handle is not an open file. A descriptor is faster, but a symlink or
/// a special file is never opened.
fn if_unopened<T>(
    tried: rustix::io::Result<T>,
    by_path: impl FnOnce() -> rustix::io::Result<T>,
) -> rustix::io::Result<T> {
    if matches!(tried, Err(Errno::BADF)) { by_path() } else { tried }
}

fn attributes(source: &Handle) -> rustix::io::Result<Vec<(Vec<u8>, Vec<u8>)>> {
    // Most files have no attributes, and a buffer of one byte is enough to find that out.
    let length = if_unopened(fs::flistxattr(source, &mut [0u8; 1][..]), || {
        fs::listxattr(source.pinned_path(), &mut [0u8; 1][..])
    });
    if matches!(length, Ok(0) | Err(Errno::NOTSUP)) {
        return Ok(Vec::new());
    }
    let (source, mut names, mut found) = (&source.pinned_path(), Vec::with_capacity(XATTR_MAX), Vec::new());
    fs::listxattr(source, spare_capacity(&mut names))?;
    // XFS lists each ACL a second time in a form of its own, which would be meaningless on another filesystem.
    let is_wanted = |name: &&[u8]| !name.is_empty() && !name.starts_with(b"trusted.SGI_ACL_");
    for name in names.split(|byte| *byte == 0).filter(is_wanted) {
        let mut value = Vec::with_capacity(XATTR_MAX);
        match fs::getxattr(source, name, spare_capacity(&mut value)) {
            Ok(_) => found.push((name.to_vec(), value.as_slice().to_vec())),
            // The attribute was removed meanwhile.
            Err(Errno::NODATA) => {}
            Err(cause) => return Err(cause),
        }
    }
    Ok(found)
}

/// Removes the ACLs that a new directory may have inherited. It would hand them on to everything that is copied into
/// it.
pub fn clear_acls(dir: &Handle) {
    for name in ["system.posix_acl_access", "system.posix_acl_default"] {
        // This fails if there is no such ACL, which is fine.
        let _ = fs::removexattr(dir.pinned_path(), name);
    }
}
