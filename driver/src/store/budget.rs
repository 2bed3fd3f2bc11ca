//! A pool's reserve of free space, and the accounting of what it has promised.

use std::path::Path;

use parking_lot::Mutex;

use super::{Config, pool::Pool};
use crate::{
    error::{Error, Result},
    model::{Reserve, VolumeId, pretty},
};

pub struct Budget {
    reserve: Reserve,
    overcommit: Option<f64>,
    /// Promised by calls that have not yet saved their record.
    pending: Mutex<u128>,
}

/// Counts until it is dropped, by when the record counts instead.
pub struct Promise<'a> {
    budget: &'a Budget,
    bytes: u128,
}

impl Budget {
    pub fn new(config: &Config, pool: &Path) -> Self {
        let for_pool =
            |wanted: Option<&Path>| config.reserves.iter().rfind(|reserve| reserve.pool.as_deref() == wanted);
        let reserve = for_pool(Some(pool)).or(for_pool(None)).cloned().unwrap_or_default();
        Self { reserve, overcommit: config.overcommit, pending: Mutex::default() }
    }

    pub fn check_reserve(&self, pool: &Pool) -> Result<()> {
        let [space, _] = pool.root.space()?;
        let reserve = self.reserve.of(space.total);
        if space.available < reserve {
            let (pool, free) = (pool.root.path().display(), pretty(space.available));
            return Err(Error::NoRoom(format!("pool {pool} has {free} free, and must keep {}", pretty(reserve))));
        }
        Ok(())
    }

    /// What all volumes' sizes may add up to.
    fn ceiling(&self, pool: &Pool) -> Result<Option<u128>> {
        let [space, _] = pool.root.space()?;
        Ok(self
            .overcommit
            .map(|ratio| (space.total.saturating_sub(self.reserve.of(space.total)) as f64 * ratio) as u128))
    }

    /// Checks and counts in one step, so that of two claims that do not both fit, one is refused.
    pub fn promise(&self, pool: &Pool, bytes: u64) -> Result<Promise<'_>> {
        self.check_reserve(pool)?;
        let ceiling = self.ceiling(pool)?;
        let mut pending = self.pending.lock();
        let left = ceiling.map(|ceiling| ceiling.saturating_sub(pool.catalog.promised() + *pending));
        if let Some(left) = left.and_then(|left| u64::try_from(left).ok()).filter(|left| *left < bytes) {
            let pool = pool.root.path().display();
            return Err(Error::NoRoom(format!(
                "pool {pool} has {} that is not promised to other volumes, not {}",
                pretty(left),
                pretty(bytes)
            )));
        }
        *pending += u128::from(bytes);
        Ok(Promise { budget: self, bytes: bytes.into() })
    }

    pub fn available(&self, pool: &Pool, counts: impl Fn(VolumeId) -> bool) -> Result<u64> {
        let [space, _] = pool.root.space()?;
        let free = space.available.saturating_sub(self.reserve.of(space.total));
        let Some(ceiling) = self.ceiling(pool)? else { return Ok(free) };
        let records = pool.catalog.held_after(None, usize::MAX);
        let holders = records.iter().filter_map(|record| record.holder.as_ref()).filter(|holder| counts(holder.id));
        let promised: u128 = holders.map(|holder| u128::from(holder.capacity)).sum();
        Ok(if free == 0 { 0 } else { ceiling.saturating_sub(promised).try_into().unwrap_or(u64::MAX) })
    }
}

impl Drop for Promise<'_> {
    fn drop(&mut self) {
        *self.budget.pending.lock() -= self.bytes;
    }
}
