//! Makes, finds and deletes snapshots.

use std::{sync::Arc, time::SystemTime};

use super::Store;
use crate::{
    error::{Error, Result},
    model::{SnapshotId, Source, VolumeId},
    pool::{Draft, ServedPool, Snapshot, next_position},
    space::emergency_space,
};

impl Store {
    /// Takes a snapshot, and returns only when it is whole. A retry during a long copy waits a while, and is then told
    /// that the copy is still running.
    pub fn create_snapshot(&self, request: &str, source: VolumeId, atomic: bool) -> Result<Snapshot> {
        let id = SnapshotId::of(request);
        let _snapshot = self.snapshots.lock(id)?;
        let retry = |earlier: Snapshot| {
            if earlier.source != source || (atomic && !earlier.atomic) {
                return Err(Error::Mismatch(format!(
                    "snapshot {request:?} exists, of another volume or with other parameters"
                )));
            }
            Ok(earlier)
        };
        for configured in self.known_homes(Source::Snapshot(id)) {
            if let Some(earlier) = configured.pool()?.snapshots.get(id)? {
                return retry(earlier);
            }
        }
        let (volume, from) = self.open_volume(source)?;
        // The source's pool may only just have been opened.
        if let Some(earlier) = volume.pool.snapshots.get(id)? {
            return retry(earlier);
        }
        let (pool, created) = (&volume.pool, SystemTime::now());
        let position = Some(next_position(created));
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
            position,
        };
        draft.name_after(id)?;
        pool.snapshot_ids.lock().insert(id);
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
        pool.snapshot_ids.lock().remove(&id);
        tracing::info!(%id, "deleted a snapshot");
        Ok(())
    }

    pub fn snapshot(&self, id: SnapshotId) -> Result<Snapshot> {
        Ok(self.require_snapshot(id)?.1)
    }

    /// Lists a page of snapshots, as [`Store::list`] does for volumes. A snapshot whose record cannot be read is logged
    /// and left out. `about` is a snapshot or a volume that all the `wanted` ones belong to, which spares other pools.
    pub async fn list_snapshots(
        self: &Arc<Self>,
        after: Option<SnapshotId>,
        limit: usize,
        about: Option<Source>,
        wanted: impl Fn(&Snapshot) -> bool + Clone + Send + 'static,
    ) -> Result<(Vec<Snapshot>, bool)> {
        let pools = match about {
            Some(snapshot @ Source::Snapshot(_)) => self.homes(snapshot),
            Some(volume) if self.pools.iter().any(|configured| configured.knows(volume)) => self.known_homes(volume),
            _ => self.pools.iter().collect(),
        };
        let page = move |pool: &Arc<ServedPool>| {
            let mut ids = pool.snapshots.ids()?;
            ids.retain(|id| Some(*id) > after);
            ids.sort();
            let read = |id| pool.snapshots.get(id).inspect_err(|error| tracing::warn!("{error}")).ok().flatten();
            Ok(ids.into_iter().filter_map(read).filter(wanted).take(limit.saturating_add(1)).collect::<Vec<_>>())
        };
        let mut found = Vec::new();
        for configured in pools {
            found.extend(self.on_pool(configured.path(), page.clone()).await?);
        }
        found.sort_by_cached_key(Snapshot::id);
        let more = found.len() > limit;
        found.truncate(limit);
        Ok((found, more))
    }

    pub(super) fn require_snapshot(&self, id: SnapshotId) -> Result<(Arc<ServedPool>, Snapshot)> {
        self.find_snapshot(id)?.ok_or_else(|| Error::NotFound(format!("snapshot {id} is not on this node")))
    }

    fn find_snapshot(&self, id: SnapshotId) -> Result<Option<(Arc<ServedPool>, Snapshot)>> {
        self.search(Source::Snapshot(id), |pool| Ok(pool.snapshots.get(id)?.map(|snapshot| (pool.clone(), snapshot))))
    }
}
