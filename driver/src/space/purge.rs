//! Purges the oldest entries of the trash early, when the pool needs room.

use std::collections::HashMap;

use parking_lot::Mutex;

use super::{TrashPolicy, emergency_space};
use crate::{
    error::Result,
    model::TrashId,
    pool::{Pool, deleting},
    sys::{Tally, unshared_usage},
};

pub struct Purger {
    policy: TrashPolicy,
    /// The size of each entry. An entry never changes, so it is measured only once.
    sizes: Mutex<HashMap<TrashId, u64>>,
}

impl Purger {
    pub fn new(policy: TrashPolicy) -> Self {
        Self { policy, sizes: Mutex::default() }
    }

    /// The most that purging could free. It frees less where blocks are shared with a snapshot or a clone.
    pub fn reclaimable(&self, pool: &Pool) -> Result<u64> {
        if !self.policy.purge_when_short {
            return Ok(0);
        }
        let trash = pool.trash();
        self.tally(pool, |id| Some(trash.usage(id).unwrap_or(0)))?;
        let sizes = self.sizes.lock().clone();
        let purgeable = sizes.into_iter().filter(|(id, _)| trash.record(*id).is_ok());
        Ok(purgeable.fold(0, |sum, (_, bytes)| sum.saturating_add(bytes)))
    }

    /// Whether purging would bring what is `free` up to what is `needed`.
    pub fn can_provide(&self, pool: &Pool, mut free: Tally, needed: Tally) -> Result<bool> {
        // The remembered sizes settle most refusals without reading the trash again.
        if !self.policy.purge_when_short || free.bytes.saturating_add(self.reclaimable(pool)?) < needed.bytes {
            return Ok(false);
        }
        let trash = pool.trash();
        Ok(trash.purgeable()?.any(|id| {
            let freed = trash.entry(id).ok().flatten().and_then(|entry| unshared_usage(&entry).ok());
            free = free.plus(freed.unwrap_or_default());
            free.covers(needed)
        }))
    }

    /// Returns the number of entries and their total size. `measure` is asked for each size that is not known yet, and
    /// may decline.
    pub fn tally(&self, pool: &Pool, measure: impl Fn(TrashId) -> Option<u64>) -> Result<(u64, u64)> {
        let (ids, mut sum) = (pool.trash().ids()?, 0u64);
        self.sizes.lock().retain(|id, _| ids.binary_search(id).is_ok());
        for &id in &ids {
            let known = self.sizes.lock().get(&id).copied();
            if let Some(bytes) = known.or_else(|| measure(id)) {
                self.sizes.lock().insert(id, bytes);
                sum = sum.saturating_add(bytes);
            }
        }
        Ok((ids.len() as u64, sum))
    }

    /// Purges until there is `enough`, or nothing is left. Returns whether that changed anything.
    pub fn purge_until(&self, pool: &Pool, enough: impl Fn() -> Result<bool>) -> Result<bool> {
        let trash = pool.trash();
        if !self.policy.purge_when_short || trash.purgeable()?.next().is_none() || enough()? {
            return Ok(false);
        }
        // The lock keeps two calls or commands that lack the same room from each purging for it.
        let (_turn, mut entries) = (trash.dir()?.lock()?, trash.purgeable()?);
        let mut outcome = Ok(true);
        while !enough()? {
            // Data that is already queued for removal may free all that is needed.
            if let Err(error) = deleting::drain(&pool.reserved) {
                tracing::warn!("{error}");
            }
            pool.root.await_freed_space()?;
            let Some(id) = entries.next() else { break };
            if enough()? {
                break;
            }
            let path = pool.root.path().display();
            match purge_entry(pool, id) {
                Ok(true) => tracing::warn!(%id, pool = %path, "purged from the trash early: the pool is short"),
                Ok(false) => {}
                // One entry that cannot be moved must not keep the space of all later ones.
                Err(error) => outcome = Err(error),
            }
        }
        if enough()? { Ok(true) } else { outcome }
    }
}

/// Queues an entry of the trash for removal, even on a full pool. Returns false if someone else took it first.
pub fn purge_entry(pool: &Pool, id: TrashId) -> Result<bool> {
    emergency_space::with_room(&pool.reserved, || pool.trash().discard(id)).inspect(|_| pool.wake_remover())
}
