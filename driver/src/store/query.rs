//! Answers questions about volumes and free space.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{LiveVolume, Store};
use crate::{
    error::{Error, Result},
    model::{Layout, Limit, Source, VolumeId},
    pool::{Record, ServedPool},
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
    /// The volumes of a hung pool are listed from memory, with that as their problem.
    pub async fn list(self: &Arc<Self>, after: Option<VolumeId>, limit: usize) -> Result<(Vec<Volume>, bool)> {
        let page = move |pool: &Arc<ServedPool>, describe: &dyn Fn(&LiveVolume) -> Volume| -> Vec<Volume> {
            let live =
                |record: Arc<Record>| Some(LiveVolume { pool: pool.clone(), holder: record.holder.clone()?, record });
            let records = pool.catalog.live_after(after, limit.saturating_add(1));
            records.into_iter().filter_map(live).map(|volume| describe(&volume)).collect()
        };
        let mut found = Vec::new();
        for configured in &self.pools {
            let listed = self.on_pool(configured.path(), move |pool| Ok(page(pool, &LiveVolume::describe))).await;
            found.extend(match (listed, configured.last_open()) {
                (Err(Error::Unavailable(hung)), Some(pool)) => page(&pool, &|it| it.with_problem(Some(hung.clone()))),
                (listed, _) => listed?,
            });
        }
        found.sort_by_key(|volume| volume.id);
        let more = found.len() > limit;
        found.truncate(limit);
        Ok((found, more))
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
        self.with_problem(self.data().err().map(|error| error.to_string()))
    }

    fn with_problem(&self, problem: Option<String>) -> Volume {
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
