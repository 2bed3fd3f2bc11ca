//! Reading volumes and free space.

use std::path::{Path, PathBuf};

use super::{Held, Store, catalog::Catalog};
use crate::{
    error::Result,
    model::{Layout, Limit, RESERVED, Source, VolumeId},
    sys::Dir,
};

#[derive(Debug)]
pub struct Volume {
    pub id: VolumeId,
    pub capacity: u64,
    pub path: PathBuf,
    pub layout: Layout,
    pub limit: Limit,
    pub source: Option<Source>,
    /// Where the data went that was in the way of `source`.
    pub displaced: Option<PathBuf>,
    /// Why it cannot be mounted, if it cannot.
    pub problem: Option<String>,
}

impl Store {
    pub fn get(&self, id: VolumeId) -> Result<Volume> {
        Ok(self.require(id)?.describe())
    }

    /// Up to `limit` volumes after the given id, and whether more follow. Since the order is that of the ids,
    /// volumes that come and go between pages do not shift the others.
    pub fn list(&self, after: Option<VolumeId>, limit: usize) -> Result<(Vec<Volume>, bool)> {
        let mut found = Vec::new();
        for slot in &self.slots {
            let pool = slot.pool()?;
            for record in pool.catalog.held_after(after, limit.saturating_add(1)) {
                found.extend(record.holder.clone().map(|holder| Held { pool: pool.clone(), record, holder }));
            }
        }
        found.sort_by_key(|held| held.holder.id);
        Ok((found.iter().take(limit).map(Held::describe).collect(), found.len() > limit))
    }

    /// The largest volume that would be accepted. With accounting, only the volumes that `counts` says take up room.
    pub fn capacity(&self, location: Option<&Path>, counts: impl Fn(VolumeId) -> bool) -> Result<u64> {
        let (slot, _) = self.locate(location)?;
        slot.budget.available(&*slot.pool()?, counts)
    }
}

/// The data in a pool that a restore or a clone moved out of its way. Safe beside a running driver.
pub fn set_aside(pool: &Dir) -> Result<Vec<PathBuf>> {
    let records = pool.child(RESERVED)?.map_or(Ok(Vec::new()), |reserved| Catalog::peek(&reserved))?;
    let mut paths: Vec<_> =
        records.iter().flatten().filter(|record| record.aside).map(|record| pool.path().join(&record.path)).collect();
    paths.retain(|path| path.exists());
    paths.sort();
    Ok(paths)
}

impl Held {
    pub(super) fn describe(&self) -> Volume {
        let problem = self.data().err().map(|error| error.to_string());
        Volume {
            id: self.holder.id,
            capacity: self.holder.capacity,
            path: self.path(),
            layout: self.record.layout,
            limit: self.holder.limit.clone(),
            source: self.holder.source,
            displaced: self.holder.displaced.as_ref().map(|path| self.pool.absolute(path)),
            problem,
        }
    }
}
