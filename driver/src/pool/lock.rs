//! How a command takes a volume away from a driver that may be running.
//!
//! The driver holds a shared lock on the records' folder while it recovers, provisions, mounts, copies or deletes a
//! volume. `trash put` takes the same lock exclusively, so it never meets any of those half done. The kernel ends
//! either lock when its process dies.
//!
//! The command removes the volume's record, which the driver also has in memory. Until the driver notices, it treats
//! the volume as one whose data was removed by hand, and that is safe.

use super::{
    Pool, Record, ServedPool,
    catalog::{self, RECORDS},
};
use crate::{
    error::Result,
    model::Key,
    sys::{Dir, Lock},
};

/// The records of a pool whose driver is not working on any volume, and will not until this is dropped.
pub struct LockedRecords {
    dir: Dir,
    _lock: Lock,
}

/// Takes the driver's side of the lock. Any number of its calls can hold this at once.
pub(super) fn lock_shared(reserved: &Dir) -> Result<Lock> {
    reserved.ensure(RECORDS, 0o700)?.lock_shared()
}

impl Pool {
    /// Waits for the driver's running calls on this pool to end, and holds back new ones.
    pub fn lock_records(&self) -> Result<LockedRecords> {
        let dir = self.reserved.ensure(RECORDS, 0o700)?;
        let wait = || {
            tracing::info!("waiting for the driver's running calls to end; a large copy takes a while");
            dir.lock()
        };
        Ok(LockedRecords { _lock: dir.lock_if_free()?.map_or_else(wait, Ok)?, dir })
    }
}

impl LockedRecords {
    pub fn get(&self, key: Key) -> Result<Option<Record>> {
        catalog::read(&self.dir, key)
    }

    /// Removes the record of data that has left its path.
    pub fn remove(&self, key: Key) -> Result<()> {
        self.dir.remove_file(catalog::file_name(key))?;
        self.dir.sync()
    }
}

impl ServedPool {
    /// Keeps commands from taking any volume away while the returned lock is held.
    pub fn hold_volumes(&self) -> Result<Lock> {
        lock_shared(&self.reserved)
    }

    /// Drops a volume from memory if a command has taken away both its data and its record.
    pub fn forget_if_trashed(&self, key: Key) -> Result<()> {
        self.catalog.forget_if_gone(key, |path| self.has(path))
    }

    /// Does [`ServedPool::forget_if_trashed`] for every volume.
    pub fn forget_trashed(&self) -> Result<()> {
        self.catalog.removed_from_disk()?.into_iter().try_for_each(|key| self.forget_if_trashed(key))
    }
}
