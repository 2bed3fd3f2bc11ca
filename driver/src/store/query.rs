//! Reading volumes and free space.

use std::path::{Path, PathBuf};

use super::{Held, Store};
use crate::{error::Result, model::VolumeId};

#[derive(Debug)]
pub struct Volume {
    pub id: VolumeId,
    pub capacity: u64,
    pub path: PathBuf,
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

    pub fn free_bytes(&self, location: Option<&Path>) -> Result<u64> {
        self.locate(location)?.0.pool()?.root.free_bytes()
    }
}

impl Held {
    pub(super) fn describe(&self) -> Volume {
        let problem = self.data().err().map(|error| error.to_string());
        Volume { id: self.holder.id, capacity: self.holder.capacity, path: self.path(), problem }
    }
}
