//! Subvolumes and their qgroups.

use std::{
    ffi::OsStr,
    fs::File,
    io,
    os::fd::{AsFd, AsRawFd},
    path::PathBuf,
    thread,
    time::Duration,
};

use rustix::fs::{IFlags, ioctl_getflags, ioctl_setflags};
use uuid::Uuid;

use super::{
    Dir, Filesystem, Handle,
    raw::{self, BtrfsInfo, InodeLookup, Plain, QgroupLimit, RootRefs, TreeSearch, VolumeArgs},
};
use crate::error::{Error, Result};

/// The inode number of every subvolume's root.
const ROOT_INODE: u64 = 256;

pub fn is_subvolume(entry: &Handle) -> Result<bool> {
    Ok(entry.stat()?.stx_ino == ROOT_INODE && entry.filesystem()? == Filesystem::Btrfs)
}

/// Builds the argument of an ioctl that takes a name. A name has at most 255 bytes, so a NUL always follows it.
fn named(name: &OsStr) -> VolumeArgs {
    let mut args = VolumeArgs::zeroed();
    args.name.iter_mut().zip(name.as_encoded_bytes()).for_each(|(slot, byte)| *slot = *byte);
    args
}

/// Makes a subvolume, or returns `None` if the name is taken.
pub fn create(parent: &Dir, name: &str) -> Result<Option<Dir>> {
    match raw::btrfs_create(parent, &mut named(name.as_ref())) {
        Ok(()) => parent.child(name),
        Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => Ok(None),
        Err(cause) => Err(parent.error("make the subvolume", name, cause)),
    }
}

/// Whether other subvolumes are nested in this one. A snapshot would show each of them as an empty directory.
pub fn holds_subvolumes(subvolume: &Dir) -> Result<bool> {
    let mut refs = RootRefs::zeroed();
    match raw::btrfs_root_refs(subvolume, &mut refs) {
        Ok(()) => Ok(refs.count > 0),
        Err(cause) if cause.raw_os_error() == Some(nix::libc::EOVERFLOW) => Ok(true),
        Err(cause) => Err(subvolume.failure("list the subvolumes in", cause)),
    }
}

/// Switches off checksums and copy-on-write for an image, because direct writes from pages that change meanwhile would
/// fail the checksums. The file must still be empty. With `like`, it takes that file's setting, because reflinks work
/// only between files that agree.
pub fn skip_checksums(empty: &File, like: Option<&File>) {
    let wanted = like.is_none_or(|source| ioctl_getflags(source).is_ok_and(|flags| flags.contains(IFlags::NOCOW)));
    if let Some(flags) = ioctl_getflags(empty).ok().filter(|_| wanted) {
        // Other filesystems refuse the flag, and do not need it.
        let _ = ioctl_setflags(empty, flags | IFlags::NOCOW);
    }
}

/// Takes a snapshot of a subvolume. Returns false if `source` and `parent` are not on one btrfs filesystem.
pub fn snapshot(source: &Dir, parent: &Dir, name: &str) -> Result<bool> {
    if parent.filesystem()? != Filesystem::Btrfs {
        return Ok(false);
    }
    match raw::btrfs_snapshot(parent, &mut VolumeArgs { fd: source.as_fd().as_raw_fd().into(), ..named(name.as_ref()) })
    {
        Ok(()) => Ok(true),
        Err(cause) if cause.kind() == io::ErrorKind::CrossesDevices => Ok(false),
        Err(cause) => Err(source.failure("snapshot", cause)),
    }
}

pub(super) fn destroy(parent: &Dir, name: &OsStr) -> io::Result<()> {
    raw::btrfs_destroy(parent, &mut named(name))
}

/// Waits until btrfs has freed the space of destroyed subvolumes. Each has an orphan item in the root tree until then.
pub(super) fn await_cleaner(dir: &Dir) -> Result<()> {
    const ROOT_TREE: u64 = 1;
    const ORPHANS: u64 = -5i64 as u64;
    const ORPHAN_ITEM: u32 = 48;
    for _ in 0..300 {
        let mut search = TreeSearch {
            tree: ROOT_TREE,
            objects: [ORPHANS; 2],
            offsets: [0, u64::MAX],
            transactions: [0, u64::MAX],
            types: [ORPHAN_ITEM; 2],
            count: 1,
            ..TreeSearch::zeroed()
        };
        // Unlike syncfs, this also wakes the cleaner.
        let searched = raw::btrfs_sync(dir).and_then(|_| raw::btrfs_search(dir, &mut search));
        searched.map_err(|cause| dir.failure("look for deleted subvolumes in", cause))?;
        if search.count == 0 {
            return Ok(());
        }
        thread::sleep(Duration::from_millis(200));
    }
    Err(Error::Unavailable(format!("btrfs is still freeing deleted subvolumes in {}", dir.path().display())))
}

pub(super) fn id(subvolume: &Dir) -> Result<u64> {
    let mut lookup = InodeLookup { object: ROOT_INODE, ..InodeLookup::zeroed() };
    raw::btrfs_lookup(subvolume, &mut lookup).map_err(|cause| subvolume.failure("identify the subvolume", cause))?;
    Ok(lookup.tree)
}

fn qgroups_in_sysfs(dir: &Dir) -> Result<PathBuf> {
    let mut info = BtrfsInfo::zeroed();
    raw::btrfs_info(dir, &mut info).map_err(|cause| dir.failure("identify the filesystem of", cause))?;
    Ok(format!("/sys/fs/btrfs/{}/qgroups", Uuid::from_bytes(info.fsid)).into())
}

pub fn has_qgroups(dir: &Dir) -> Result<bool> {
    Ok(dir.filesystem()? == Filesystem::Btrfs && qgroups_in_sysfs(dir)?.exists())
}

/// The bytes that the subvolume refers to, as of the filesystem's last commit.
pub fn usage(subvolume: &Dir) -> Result<u64> {
    qgroup_figure(subvolume, "referenced")
}

pub fn has_limit(subvolume: &Dir) -> Result<bool> {
    Ok(qgroup_figure(subvolume, "max_referenced")? > 0)
}

fn qgroup_figure(subvolume: &Dir, name: &str) -> Result<u64> {
    let path = qgroups_in_sysfs(subvolume)?.join(format!("0_{}/{name}", id(subvolume)?));
    let text = std::fs::read_to_string(&path);
    text.and_then(|text| text.trim().parse().map_err(io::Error::other)).map_err(|cause| Error::io("read", path, cause))
}

pub fn set_limit(subvolume: &Dir, bytes: Option<u64>) -> Result<()> {
    const MAX_REFERENCED: u64 = 1;
    // Qgroup 0 is the subvolume's own, and the largest number clears the limit.
    let mut limit =
        QgroupLimit { flags: MAX_REFERENCED, max_referenced: bytes.unwrap_or(u64::MAX), ..QgroupLimit::zeroed() };
    raw::btrfs_limit(subvolume, &mut limit).map_err(|cause| subvolume.failure("set the qgroup limit of", cause))?;
    // Only a commit makes the limit durable.
    subvolume.sync_filesystem()
}
