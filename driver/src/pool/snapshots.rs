//! A pool's snapshots: for each, its data and a record beside it. They are few, so nothing is cached.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::{deleting, format, order};
use crate::{
    error::{Error, Result},
    model::{Claim, Layout, PoolPath, SnapshotId, VolumeId},
    sys::{Dir, Handle, Lock},
};

pub struct Snapshots {
    pub dir: Dir,
}

/// A snapshot's record. It holds all that a restore needs, so that the snapshot outlives its volume.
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
    /// Its place among the snapshots, which a wrong clock cannot upset. The first release recorded none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub position: Option<u64>,
    /// Whether the snapshot shows a single instant.
    pub atomic: bool,
}

impl Snapshot {
    pub fn id(&self) -> SnapshotId {
        SnapshotId::of(&self.request)
    }

    /// A number that is greater for a later snapshot.
    pub fn position(&self) -> u64 {
        self.position.unwrap_or(order::position_of(self.created))
    }
}

impl Snapshots {
    pub(super) fn open(reserved: &Dir) -> Result<Self> {
        Ok(Self { dir: reserved.ensure("snapshots", 0o700)? })
    }

    pub(super) fn open_if_present(reserved: &Dir) -> Result<Option<Self>> {
        Ok(reserved.child("snapshots")?.map(|dir| Self { dir }))
    }

    /// Opens the snapshot's data. Neither the driver nor a command deletes it while the returned lock is held.
    pub fn read(&self, id: SnapshotId) -> Result<(Handle, Lock)> {
        let missing = || Error::Refused(format!("the data of snapshot {id} is missing"));
        let lock = self.dir.entry(format!("{id}.json"))?.ok_or_else(missing)?.lock_shared()?;
        Ok((self.dir.entry(id.to_string())?.ok_or_else(missing)?, lock))
    }

    /// Queues the snapshot for removal.
    pub(super) fn discard(&self, reserved: &Dir, id: SnapshotId) -> Result<()> {
        let Some(record) = self.dir.entry(format!("{id}.json"))? else { return Ok(()) };
        let busy = || Error::Aborted("a copy of it is being made; try again when that is done".into());
        let _lock = record.lock_if_free()?.ok_or_else(busy)?;
        // The data goes first. After a crash the retry removes a record without data, whereas data without a record
        // would stay for ever.
        if self.dir.has(id.to_string())? {
            deleting::enqueue(reserved, &self.dir, &id.to_string())?;
        }
        self.forget(id)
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
