//! Mounting a volume for a pod, and undoing that.

use std::{ffi::OsStr, path::Path};

use super::Store;
use crate::{
    error::{Error, Result},
    model::{Access, Key, PoolPath, VolumeId},
    sys::{self, Dir, MountTable},
};

impl Store {
    pub fn publish(&self, id: VolumeId, target: &Path, access: Access) -> Result<()> {
        let _path = self.paths.lock(id.key)?;
        let data = self.require(id)?.data()?;
        let Some((parent, name)) = self.target_parent(target)? else {
            return Err(Error::Refused(format!("the parent of target_path {} does not exist", target.display())));
        };
        let existing = parent.mount_point(name)?;
        if let Some(mounted) = &existing
            && mounted.is_mount_root()?
        {
            return match (mounted.is(&data)?, sys::has_flags(&data, mounted, access.flags)?) {
                (true, true) => Ok(()),
                (true, false) => Err(Error::Mismatch(format!("{} is mounted with other options", target.display()))),
                (false, _) => Err(foreign(target)),
            };
        }
        if access.exclusive
            && let Some(point) = MountTable::read()?.use_of(&data)?
        {
            return Err(Error::Refused(format!("the volume is for one pod, and is mounted at {}", point.display())));
        }
        let (made, point) = match existing {
            Some(point) => (false, Some(point)),
            None => (true, parent.make(name, 0o750)?),
        };
        let point = point.ok_or_else(|| Error::Aborted(format!("{} just appeared", target.display())))?;
        sys::bind(&data, &point, access.flags).inspect_err(|_| {
            if made {
                let _ = parent.remove_if_empty(name);
            }
        })
    }

    /// Needs no record, so a pod can always end: even when its pool is gone or its data was removed.
    pub fn unpublish(&self, id: VolumeId, target: &Path) -> Result<()> {
        let _path = self.paths.lock(id.key)?;
        let Some((parent, name)) = self.target_parent(target)? else { return Ok(()) };
        while let Some(point) = parent.mount_point(name)? {
            if !point.is_mount_root()? {
                if !parent.remove_if_empty(name)? {
                    return Err(Error::Refused(format!("{} holds files that are not the volume's", target.display())));
                }
            } else if self.is_mount_of(id, &point)? {
                // An open handle would keep the mount busy.
                drop(point);
                sys::unmount(target)?;
            } else {
                return Err(foreign(target));
            }
        }
        Ok(())
    }

    fn is_mount_of(&self, id: VolumeId, mounted: &Dir) -> Result<bool> {
        if let Ok(Some(held)) = self.find(id)
            && held.record.directory == mounted.identity()?
        {
            return Ok(true);
        }
        // The id holds the hash of the volume's path in its pool, and that path ends the mount's source.
        let mounts = MountTable::read()?;
        let source = mounts.source_of(mounted)?.to_string_lossy();
        let mut endings = source.match_indices('/').map(|(slash, _)| source[slash + 1..].to_owned());
        Ok(endings.any(|ending| PoolPath::try_from(ending).is_ok_and(|path| Key::of(&path) == id.key)))
    }

    fn target_parent<'a>(&self, target: &'a Path) -> Result<Option<(Dir, &'a OsStr)>> {
        let (Some(parent), Some(name)) = (target.parent(), target.file_name()) else {
            return Err(Error::Invalid("target_path cannot be the root directory".into()));
        };
        let Some(parent) = Dir::open(parent)? else { return Ok(None) };
        let real = parent.real_path()?.join(name);
        let pools = self.slots.iter().map(|slot| slot.path().canonicalize().unwrap_or_else(|_| slot.path().into()));
        for pool in pools {
            if real.starts_with(&pool) || pool.starts_with(&real) {
                return Err(Error::Invalid(format!(
                    "target_path {} overlaps pool {}",
                    target.display(),
                    pool.display()
                )));
            }
        }
        Ok(Some((parent, name)))
    }
}

fn foreign(target: &Path) -> Error {
    Error::Refused(format!("something other than this volume is mounted at {}", target.display()))
}
