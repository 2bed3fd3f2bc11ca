//! Owners, extended attributes, modes and times.

use std::{io, path::Path};

use rustix::{
    buffer::spare_capacity,
    fs::{self, AtFlags, CWD, FileType, Gid, Mode, Statx, StatxTimestamp, Timespec, Timestamps, Uid, XattrFlags},
    io::Errno,
};

use crate::{error::Result, sys::Handle};

/// The kernel's limit on a list of names, and on a value.
const XATTR_MAX: usize = 65_536;

/// In this order, since a new owner clears the setuid bit and file capabilities. ACLs are attributes too.
pub fn copy(from: &Handle, stat: &Statx, to: &Handle) -> Result<()> {
    // These paths lead to the inodes themselves, even if they are symlinks.
    let (source, target) = (from.pinned_path(), to.pinned_path());
    let copy = || -> io::Result<()> {
        fs::chownat(to, "", Some(Uid::from_raw(stat.stx_uid)), Some(Gid::from_raw(stat.stx_gid)), AtFlags::EMPTY_PATH)?;
        copy_attributes(&source, &target)?;
        if FileType::from_raw_mode(stat.stx_mode.into()) != FileType::Symlink {
            fs::chmod(&target, Mode::from_raw_mode(stat.stx_mode.into()))?;
        }
        let time = |time: StatxTimestamp| Timespec { tv_sec: time.tv_sec, tv_nsec: time.tv_nsec.into() };
        let times = Timestamps { last_access: time(stat.stx_atime), last_modification: time(stat.stx_mtime) };
        Ok(fs::utimensat(CWD, &target, &times, AtFlags::empty())?)
    };
    copy().map_err(|cause| from.failure("copy the metadata of", cause))
}

fn copy_attributes(source: &Path, target: &Path) -> rustix::io::Result<()> {
    let mut names = Vec::with_capacity(XATTR_MAX);
    match fs::listxattr(source, spare_capacity(&mut names)) {
        Err(Errno::NOTSUP) => return Ok(()),
        listed => listed?,
    };
    for name in names.split(|byte| *byte == 0).filter(|name| !name.is_empty()) {
        let mut value = Vec::with_capacity(XATTR_MAX);
        match fs::getxattr(source, name, spare_capacity(&mut value))
            .and_then(|_| fs::setxattr(target, name, &value, XattrFlags::empty()))
        {
            // It was removed meanwhile, or is a setting of btrfs and the copy goes elsewhere.
            Err(Errno::NODATA) => {}
            Err(Errno::NOTSUP) if name.starts_with(b"btrfs.") => {}
            copied => copied?,
        }
    }
    Ok(())
}

/// A new directory may have inherited ACLs, which it would hand on to everything that is copied into it.
pub fn clear_acls(dir: &Handle) {
    for name in ["system.posix_acl_access", "system.posix_acl_default"] {
        // It fails if there is none.
        let _ = fs::removexattr(dir.pinned_path(), name);
    }
}
