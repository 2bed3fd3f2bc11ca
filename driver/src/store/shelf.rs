//! A pool's snapshots: for each, its data and a record beside it. They are few, so nothing is cached.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::format;
use crate::{
    error::Result,
    model::{Claim, Layout, PoolPath, SnapshotId, VolumeId},
    sys::Dir,
};

pub struct Shelf {
    pub dir: Dir,
}

/// Holds all that a restore needs, so that it outlives its volume.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Snapshot {
    /// The name of the CreateSnapshot request.
    pub request: String,
    pub source: VolumeId,
    pub path: PoolPath,
    pub claim: Option<Claim>,
    pub layout: Layout,
    pub capacity: u64,
    pub created: SystemTime,
    /// It shows one instant.
    pub atomic: bool,
}

impl Snapshot {
    pub fn id(&self) -> SnapshotId {
        SnapshotId::of(&self.request)
    }
}

impl Shelf {
    pub fn open(reserved: &Dir) -> Result<Self> {
        Ok(Self { dir: reserved.ensure("snapshots", 0o700)? })
    }

    pub fn get(&self, id: SnapshotId) -> Result<Option<Snapshot>> {
        format::load(&self.dir, &format!("{id}.json"))
    }

    pub fn ids(&self) -> Result<Vec<SnapshotId>> {
        Ok(self.dir.names()?.iter().filter_map(|name| name.to_str()?.strip_suffix(".json")?.parse().ok()).collect())
    }

    pub fn save(&self, snapshot: &Snapshot) -> Result<()> {
        format::save(&self.dir, &format!("{}.json", snapshot.id()), snapshot)
    }

    pub fn forget(&self, id: SnapshotId) -> Result<()> {
        self.dir.remove_file(format!("{id}.json"))?;
        self.dir.sync()
    }
}
