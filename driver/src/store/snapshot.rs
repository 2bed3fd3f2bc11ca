//! Makes, finds and deletes snapshots.

use std::{sync::Arc, time::SystemTime};

use super::Store;
use crate::{
    error::{Error, Result},
    model::{SnapshotId, VolumeId},
    pool::{Draft, ServedPool, Snapshot},
    space::emergency_space,
};

impl Store {
    /// Takes a snapshot, and returns only when it is whole. A retry during a long copy waits a while, and is then told
    /// that the copy is still running.
    pub fn create_snapshot(&self, request: &str, source: VolumeId, atomic: bool) -> Result<Snapshot> {
        let id = SnapshotId::of(request);
        let _snapshot = self.snapshots.lock(id)?;
        if let Some(earlier) = self.open_pools().find_map(|pool| pool.snapshots.get(id).transpose()).transpose()? {
            if earlier.source != source || (atomic && !earlier.atomic) {
                return Err(Error::Mismatch(format!(
                    "snapshot {request:?} exists, of another volume or with other parameters"
                )));
            }
            return Ok(earlier);
        }
        let (volume, from) = self.open_volume(source)?;
        let (pool, created) = (&volume.pool, SystemTime::now());
        let (atomic, mut draft) = self.configured(pool)?.budget.retry_after_purge(pool, || {
            let draft = Draft::new(pool);
            Ok((from.copy_to(self, pool, &draft, false, atomic)?, draft))
        })?;
        let snapshot = Snapshot {
            atomic,
            request: request.into(),
            source,
            path: volume.record.path.clone(),
            claim: volume.record.claim.clone(),
            layout: volume.record.layout,
            capacity: volume.holder.capacity,
            created,
        };
        draft.name_after(id)?;
        pool.snapshots.save(&snapshot)?;
        draft
            .move_to(&pool.snapshots.dir, &id.to_string())
            .or_else(|error| pool.snapshots.forget(id).and(Err(error)))?;
        tracing::info!(%id, path = %volume.path().display(), atomic = snapshot.atomic, "took a snapshot");
        Ok(snapshot)
    }

    pub fn delete_snapshot(&self, id: SnapshotId) -> Result<()> {
        let _snapshot = self.snapshots.lock(id)?;
        let Some((pool, _)) = self.find_snapshot(id)? else { return Ok(()) };
        emergency_space::with_room(&pool.reserved, || pool.discard_snapshot(id))?;
        tracing::info!(%id, "deleted a snapshot");
        Ok(())
    }

    pub fn snapshot(&self, id: SnapshotId) -> Result<Snapshot> {
        Ok(self.require_snapshot(id)?.1)
    }

    /// Lists a page of snapshots, as [`Store::list`] does for volumes. A snapshot whose record cannot be read is logged
    /// and left out.
    pub fn list_snapshots(
        &self,
        after: Option<SnapshotId>,
        limit: usize,
        wanted: impl Fn(&Snapshot) -> bool,
    ) -> Result<(Vec<Snapshot>, bool)> {
        let mut ids = Vec::new();
        for configured in &self.pools {
            let pool = configured.pool()?;
            ids.extend(pool.snapshots.ids()?.into_iter().filter(|id| Some(*id) > after).map(|id| (id, pool.clone())));
        }
        ids.sort_by_key(|(id, _)| *id);
        let read = |(id, pool): (SnapshotId, Arc<ServedPool>)| {
            pool.snapshots.get(id).inspect_err(|error| tracing::warn!("{error}")).ok().flatten()
        };
        let mut found = ids.into_iter().filter_map(read).filter(wanted);
        Ok((found.by_ref().take(limit).collect(), found.next().is_some()))
    }

    pub(super) fn require_snapshot(&self, id: SnapshotId) -> Result<(Arc<ServedPool>, Snapshot)> {
        self.find_snapshot(id)?.ok_or_else(|| Error::NotFound(format!("snapshot {id} is not on this node")))
    }

    fn find_snapshot(&self, id: SnapshotId) -> Result<Option<(Arc<ServedPool>, Snapshot)>> {
        self.search(|pool| Ok(pool.snapshots.get(id)?.map(|snapshot| (pool.clone(), snapshot))))
    }
}
