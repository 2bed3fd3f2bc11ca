//! The folders that hold volumes, usually one for each namespace. They come with the first volume and go with the last.

use std::io::ErrorKind;

use rustix::process::geteuid;

use super::{Catalog, Pool};
use crate::{
    error::{Error, Result},
    model::PoolPath,
    sys::{Dir, btrfs, mergerfs},
};

const PRIVATE: u32 = 0o700;
/// mergerfs looks each file up by its whole path, as the pod's user, so there that user must be able to pass through.
const PASSAGE: u32 = 0o011;
/// How often a folder is made again when it was removed before it could be locked.
const ATTEMPTS: usize = 10;

impl Pool {
    /// Opens a directory that is to hold volumes, making it if need be, and closes it to other users of the host. It is
    /// not removed while the returned handle is open.
    pub fn private_parent(&self, path: &PoolPath) -> Result<Dir> {
        for _ in 0..ATTEMPTS {
            let parent = match self.ensure_private(path) {
                Err(Error::Io { cause, .. }) if cause.kind() == ErrorKind::NotFound => continue,
                opened => opened?,
            };
            parent.share();
            if self.root.child(path)?.map_or(Ok(false), |present| present.is(&parent))? {
                return Ok(parent);
            }
        }
        Err(Error::Aborted(format!("{} is removed as soon as it is made", self.absolute(path).display())))
    }

    fn ensure_private(&self, path: &PoolPath) -> Result<Dir> {
        let root = self.root.ensure("", PRIVATE)?;
        let passage = if mergerfs::holds(&root)? { PASSAGE } else { 0 };
        let parent = path.names().try_fold(root, |dir, name| {
            let dir = dir.ensure(name, PRIVATE | passage)?;
            if passage != 0 && dir.mode()? & passage != passage {
                dir.set_mode(dir.mode()? | passage)?;
            }
            Ok::<_, Error>(dir)
        })?;
        let (mode, others) = (parent.mode()?, 0o007 & !passage);
        if mode & others != 0 {
            tracing::info!(directory = %parent.path().display(), "closing to other users of the host");
            parent.set_mode(mode & !others)?;
        }
        Ok(parent)
    }

    /// Removes the folder that held `volume`, if it is empty now and is as the driver makes it. A failure is only
    /// logged, because an empty folder does no harm.
    pub fn remove_empty_parent(&self, volume: &PoolPath) {
        if let Err(error) = self.try_remove_empty(&volume.split().0) {
            tracing::warn!("{error}");
        }
    }

    fn try_remove_empty(&self, path: &PoolPath) -> Result<()> {
        let (above, name) = path.split();
        let (Some(above), Some(folder)) = (self.root.child(above)?, self.root.child(path)?) else { return Ok(()) };
        if path.is_root() || !folder.is_empty()? || Catalog::is_location(&self.reserved, path)? {
            return Ok(());
        }
        // A folder with another owner or mode holds someone's settings, and so does a subvolume.
        let is_ours = folder.stat()?.stx_uid == geteuid().as_raw()
            && [PRIVATE, PRIVATE | PASSAGE].contains(&folder.mode()?)
            && !btrfs::is_subvolume(&folder)?;
        // With the lock, the name can only have come to mean another folder before it was taken.
        if is_ours && folder.try_lock()? && above.child(name)?.map_or(Ok(false), |present| present.is(&folder))? {
            above.remove_if_empty(name)?;
        }
        Ok(())
    }
}
