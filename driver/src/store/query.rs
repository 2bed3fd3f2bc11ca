//! Answers questions about volumes and free space.

use std::path::{Path, PathBuf};

use super::{LiveVolume, Store};
use crate::{
    error::Result,
    model::{Layout, Limit, Source, VolumeId},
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
    /// Why the volume cannot be mounted, if it cannot.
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
        for configured in &self.pools {
            let pool = configured.pool()?;
            for record in pool.catalog.live_after(after, limit.saturating_add(1)) {
                found.extend(record.holder.clone().map(|holder| LiveVolume { pool: pool.clone(), record, holder }));
            }
        }
        found.sort_by_key(|volume| volume.holder.id);
        Ok((found.iter().take(limit).map(LiveVolume::describe).collect(), found.len() > limit))
    }

    /// The size of the largest volume that would be accepted. With accounting, a volume takes up room only if `counts`
    /// is true for it.
    pub fn capacity(&self, location: Option<&Path>, counts: impl Fn(VolumeId) -> bool) -> Result<u64> {
        let (configured, _) = self.locate(location)?;
        configured.budget.available(&*configured.pool()?, counts)
    }
}

impl LiveVolume {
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
