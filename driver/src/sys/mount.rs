//! Bind mounts.

use std::{
    os::fd::{AsRawFd, OwnedFd},
    path::Path,
};

use nix::libc;
use rustix::{
    fs::StatVfsMountFlags,
    mount::{MoveMountFlags, OpenTreeFlags, UnmountFlags, move_mount, open_tree},
};

use super::Dir;
use crate::{
    error::{Error, Result},
    model::{Atime, MountFlags},
};

/// The mount gets its flags before it is attached. With mount(2) it would be writable for a moment, and the
/// remount that sets the flags would not propagate out of the driver's container.
pub fn bind(source: &Dir, target: &Dir, flags: MountFlags) -> Result<()> {
    let clone = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_EMPTY_PATH;
    let tree = open_tree(source, "", clone).map_err(|cause| Error::io("mount", source.path(), cause))?;
    set_attributes(&tree, flags).map_err(|cause| Error::io("set mount options for", target.path(), cause))?;
    let by_handle = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    move_mount(&tree, "", target, "", by_handle).map_err(|cause| Error::io("mount at", target.path(), cause))
}

#[allow(unsafe_code, reason = "neither nix nor rustix wraps mount_setattr")]
fn set_attributes(tree: &OwnedFd, flags: MountFlags) -> std::io::Result<()> {
    let wanted = [
        (flags.read_only, libc::MOUNT_ATTR_RDONLY),
        (flags.no_suid, libc::MOUNT_ATTR_NOSUID),
        (flags.no_dev, libc::MOUNT_ATTR_NODEV),
        (flags.no_exec, libc::MOUNT_ATTR_NOEXEC),
        (flags.no_dir_atime, libc::MOUNT_ATTR_NODIRATIME),
        (flags.no_symlinks, libc::MOUNT_ATTR_NOSYMFOLLOW),
        (flags.atime == Some(Atime::Never), libc::MOUNT_ATTR_NOATIME),
        (flags.atime == Some(Atime::Strict), libc::MOUNT_ATTR_STRICTATIME),
    ];
    let attributes = libc::mount_attr {
        attr_set: wanted.iter().filter(|(on, _)| *on).fold(0, |set, (_, bit)| set | bit),
        attr_clr: if flags.atime.is_some() { libc::MOUNT_ATTR__ATIME } else { 0 },
        // What a pod mounts inside its volume must not appear in the pool.
        propagation: libc::MS_PRIVATE,
        userns_fd: 0,
    };
    // SAFETY: the descriptor is open, the path is NUL-terminated, and the kernel reads only the given number of
    // bytes from `attributes`, which outlives the call.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            tree.as_raw_fd(),
            c"".as_ptr(),
            libc::AT_EMPTY_PATH,
            &raw const attributes,
            size_of::<libc::mount_attr>(),
        )
    };
    if result == 0 { Ok(()) } else { Err(std::io::Error::last_os_error()) }
}

/// Whether `mounted` allows exactly what [`bind`] would allow for this source and these flags.
pub fn has_flags(source: &Dir, mounted: &Dir, flags: MountFlags) -> Result<bool> {
    let (inherited, actual) = (source.filesystem()?.f_flag, mounted.filesystem()?.f_flag);
    let restrictions = [
        (flags.read_only, StatVfsMountFlags::RDONLY),
        (flags.no_suid, StatVfsMountFlags::NOSUID),
        (flags.no_dev, StatVfsMountFlags::NODEV),
        (flags.no_exec, StatVfsMountFlags::NOEXEC),
    ];
    Ok(restrictions.iter().all(|&(asked, bit)| actual.contains(bit) == (asked || inherited.contains(bit))))
}

pub fn unmount(target: &Path) -> Result<()> {
    rustix::mount::unmount(target, UnmountFlags::NOFOLLOW).map_err(|cause| Error::io("unmount", target, cause))
}
