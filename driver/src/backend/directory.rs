//! Directory volumes: subvolumes on btrfs, and plain directories elsewhere.

use super::{Counter, Data, Destination, Quotas, Usage, mounted_at, not_atomic, quota};
use crate::{
    error::{Error, Result},
    model::{Access, Enforce, Limit},
    sys::{
        self, DetachedMount, Dir, Filesystem, Handle, MountTable, Space, btrfs,
        copy::{self, copy_tree},
    },
};

pub struct Directory(pub Dir);

/// Makes a volume's directory, or returns `None` if the name is taken. Any user id may write to it, because a pod need
/// not have an fsGroup. The parent directory keeps the host's users out.
pub fn make_directory(parent: &Dir, name: &str) -> Result<Option<Dir>> {
    if parent.filesystem()? != Filesystem::Btrfs {
        return parent.make(name, 0o777);
    }
    let made = btrfs::create(parent, name)?;
    if let Some(subvolume) = &made {
        subvolume.set_mode(0o777)?;
        subvolume.sync()?;
    }
    Ok(made)
}

/// Makes an empty directory for a copy to fill. `limited` says that the copy is to become a volume with a size limit.
pub fn make_for_copy(parent: &Dir, name: &str, limited: bool) -> Result<Dir> {
    let copy = make_directory(parent, name)?.ok_or_else(|| Error::Aborted(format!("{name} is being made already")))?;
    if limited && Quotas::of(parent)? == Quotas::Projects {
        // The project is set before the copy starts, because symlinks and special files can join one only by being made
        // in it.
        quota::start_project(&copy)?;
    }
    Ok(copy)
}

impl Data for Directory {
    fn handle(&self) -> &Handle {
        &self.0
    }

    fn user(&self, mounts: &MountTable) -> Result<Option<String>> {
        Ok(mounts.use_of(&self.0)?.map(mounted_at))
    }

    fn min_capacity(&self) -> Result<u64> {
        Ok(0)
    }

    fn apply_limit(&self, capacity: u64, enforce: Enforce) -> Result<Limit> {
        quota::apply_limit(&self.0, capacity, enforce)
    }

    fn grow(&self, capacity: u64, limit: &Limit) -> Result<()> {
        quota::grow(&self.0, capacity, limit)
    }

    fn is_in_force(&self, limit: &Limit) -> Result<bool> {
        quota::is_in_force(&self.0, limit)
    }

    fn publish(&self, _: &Access, attach: &mut dyn FnMut(DetachedMount) -> Result<()>) -> Result<()> {
        attach(DetachedMount::bind(&self.0)?)
    }

    fn is_published_at(&self, point: &Handle, access: Option<&Access>) -> Result<Option<bool>> {
        let same_flags = || access.map_or(Ok(true), |access| sys::has_flags(point, access.flags, Some(&self.0)));
        point.is(&self.0)?.then(same_flags).transpose()
    }

    fn copy(&self, to: &Destination) -> Result<bool> {
        if btrfs::is_subvolume(&self.0)?
            && !btrfs::holds_subvolumes(&self.0)?
            && btrfs::snapshot(&self.0, to.parent, to.name)?
        {
            return Ok(true);
        }
        if to.atomic {
            return Err(not_atomic("this directory can only be copied file by file"));
        }
        let mounts = MountTable::read()?;
        if mounts.device_of(&self.0)? != mounts.device_of(to.parent)? || !copy::supports_reflinks(to.parent) {
            (to.check_room)(sys::walk(&self.0, |_| Ok(true))?.unwrap_or_default())?;
        }
        let copy = make_for_copy(to.parent, to.name, to.limited)?;
        copy_tree(&self.0, &copy, to.checkpoint).map(|()| false)
    }

    fn usage(&self, _: &Handle, capacity: u64, limit: &Limit, counter: &Counter) -> Result<Usage> {
        let [pool_bytes, pool_inodes] = self.0.space()?;
        let (used, inode_limit, partial) = match quota::project_usage(&self.0)? {
            Some((used, inode_limit)) => (used, inode_limit, false),
            None => {
                let (mut used, partial) = counter.count(&self.0)?;
                if *limit == Limit::Qgroup && self.is_in_force(limit)? {
                    used.bytes = btrfs::usage(&self.0)?;
                }
                (used, None, partial)
            }
        };
        let within =
            |total: u64, used: u64, free: u64| Space { total, used, available: total.saturating_sub(used).min(free) };
        // btrfs has no limit on inodes and reports none, so this assumes one for each 4 KiB, as a quota would allow.
        let free_inodes = if pool_inodes.total == 0 { pool_bytes.available / 4096 } else { pool_inodes.available };
        let inode_total = inode_limit.unwrap_or(used.inodes.saturating_add(free_inodes));
        Ok(Usage {
            bytes: within(capacity, used.bytes, pool_bytes.available),
            inodes: Some(within(inode_total, used.inodes, free_inodes)),
            partial,
        })
    }

    fn used(&self, limit: &Limit, counter: &Counter) -> Result<Option<u64>> {
        match limit {
            Limit::Qgroup if self.is_in_force(limit)? => btrfs::usage(&self.0).map(Some),
            Limit::ProjectQuota if let Some((used, _)) = quota::project_usage(&self.0)? => Ok(Some(used.bytes)),
            _ => counter.bytes(&self.0),
        }
    }

    fn release_limit(&self) -> Result<()> {
        quota::lift(&self.0, Quotas::of(&self.0)?)
    }
}
