//! Purges the trash: each entry when its time is up, and the oldest ones early when the pool needs room.

use std::collections::HashMap;

use parking_lot::Mutex;

use super::{TrashPolicy, emergency_space};
use crate::{
    error::Result,
    model::TrashId,
    pool::{Pool, deleting},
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

    pub fn expire(&self, pool: &Pool) -> Result<()> {
        let trash = pool.trash();
        let due =
            trash.ids()?.into_iter().take_while(|id| id.time().elapsed().is_ok_and(|age| age >= self.policy.keep));
        let mut outcome = Ok(());
        for id in due.filter(|id| trash.record(*id).is_ok()) {
            let discarded = purge_entry(pool, id);
            if matches!(discarded, Ok(true)) {
                tracing::info!(%id, "purged from the trash: its time is up");
            }
            outcome = outcome.and(discarded.map(drop));
        }
        outcome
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
        if !self.policy.purge_when_short || enough()? || trash.purgeable()?.next().is_none() {
            return Ok(false);
        }
        // The lock keeps two calls or commands that lack the same room from each purging for it.
        let (_turn, mut entries) = (trash.dir()?.lock()?, trash.purgeable()?);
        while !enough()? {
            // Data that is already queued for removal may free all that is needed.
            if let Err(error) = deleting::drain(&pool.reserved) {
                tracing::warn!("{error}");
            }
            pool.root.await_freed_space()?;
            let Some(id) = entries.next() else { break };
            if !enough()? && purge_entry(pool, id)? {
                let path = pool.root.path().display();
                tracing::warn!(%id, pool = %path, "purged from the trash early: the pool is short");
            }
        }
        Ok(true)
    }
}

/// Queues an entry of the trash for removal, even on a full pool. Returns false if someone else took it first.
pub fn purge_entry(pool: &Pool, id: TrashId) -> Result<bool> {
    emergency_space::with_room(&pool.reserved, || pool.trash().discard(id)).inspect(|_| pool.wake_remover())
}
