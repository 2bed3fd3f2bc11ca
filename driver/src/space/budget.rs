//! A pool's reserve of free space, and the accounting of what it has promised.

use parking_lot::Mutex;

use super::{Policy, purge::Purger};
use crate::{
    error::{Error, Result},
    model::{Key, VolumeId, format_size},
    pool::{Pool, ServedPool},
};

/// A pool is short when its free space beyond the reserve is less than this, or than a twentieth of the pool if that is
/// smaller. The margin lets pods go on writing while the trash is purged.
const HEADROOM: u64 = 2 << 30;

/// Decides whether a pool has room, for the driver's calls and for commands alike.
pub struct Budget {
    pub purger: Purger,
    pub policy: Policy,
    overcommit: Option<f64>,
    /// The bytes promised by calls that have not yet saved their record.
    pending: Mutex<u128>,
}

/// Capacity that is promised to a volume which is being made or grown. It counts until it is dropped, and by then the
/// volume's record counts instead.
pub struct Promise<'a> {
    budget: &'a Budget,
    bytes: u128,
}

impl Budget {
    pub fn new(policy: Policy, overcommit: Option<f64>) -> Self {
        Self { purger: Purger::new(policy.trash), policy, overcommit, pending: Mutex::default() }
    }

    /// Purges the trash while the pool is short of space or inodes. Returns whether that changed anything.
    pub fn purge_if_short(&self, pool: &Pool) -> Result<bool> {
        self.purger.purge_until(pool, || {
            let [space, inodes] = pool.root.space()?;
            let wanted = self.policy.reserve.of(space.total).saturating_add(HEADROOM.min(space.total / 20));
            Ok(space.available >= wanted && inodes.available >= (inodes.total / 100).min(10_000))
        })
    }

    /// Runs `work`, and runs it once more if it found the pool full and purging the trash freed something.
    pub fn retry_after_purge<T>(&self, pool: &Pool, work: impl Fn() -> Result<T>) -> Result<T> {
        match work() {
            Err(error) if error.is_full() && self.purge_if_short(pool)? => work(),
            outcome => outcome,
        }
    }

    /// Fails if writing this many bytes would cut into the reserve, even with the trash purged.
    pub fn check_room(&self, pool: &Pool, what: &str, bytes: u64) -> Result<()> {
        let [mut space, _] = pool.root.space()?;
        let reserve = self.policy.reserve.of(space.total);
        let needed = reserve.saturating_add(bytes);
        // Nothing is purged for a request that would be refused all the same.
        if space.available < needed && space.available.saturating_add(self.purger.reclaimable(pool)?) >= needed {
            self.purger.purge_until(pool, || Ok(pool.root.space()?[0].available >= needed))?;
            [space, _] = pool.root.space()?;
        }
        if space.available < needed {
            let (pool, free) = (pool.root.path().display(), format_size(space.available));
            let need = if bytes > 0 { format!(", and the {what} needs {}", format_size(bytes)) } else { String::new() };
            return Err(Error::NoRoom(format!(
                "pool {pool} has {free} free and must keep {}{need}",
                format_size(reserve)
            )));
        }
        Ok(())
    }

    /// The most that the sizes of all volumes may add up to, or `None` if accounting is off.
    fn ceiling(&self, pool: &Pool) -> Result<Option<u128>> {
        let [space, _] = pool.root.space()?;
        Ok(self
            .overcommit
            .map(|ratio| (space.total.saturating_sub(self.policy.reserve.of(space.total)) as f64 * ratio) as u128))
    }

    /// Promises `bytes` to the volume at `key`, instead of what it has now. It checks and counts in one step, so
    /// that of two claims that do not both fit, one is refused.
    pub fn promise(&self, pool: &ServedPool, key: Key, bytes: u64) -> Result<Promise<'_>> {
        let (ceiling, bytes) = (self.ceiling(pool)?, u128::from(bytes));
        let mut pending = self.pending.lock();
        // The running total lets most calls pass without reading the disk.
        if let Some(ceiling) = ceiling.filter(|ceiling| pool.catalog.promised() + *pending + bytes > *ceiling) {
            let left = ceiling.saturating_sub(promised(pool, |id| id.key != key) + *pending);
            if left < bytes {
                let [left, bytes] = [left, bytes].map(|amount| format_size(amount.try_into().unwrap_or(u64::MAX)));
                let pool = pool.root.path().display();
                return Err(Error::NoRoom(format!(
                    "pool {pool} has {left} that is not promised to other volumes, not {bytes}"
                )));
            }
        }
        *pending += bytes;
        Ok(Promise { budget: self, bytes })
    }

    pub fn available(&self, pool: &ServedPool, counts: impl Fn(VolumeId) -> bool) -> Result<u64> {
        let [space, _] = pool.root.space()?;
        let free = space
            .available
            .saturating_add(self.purger.reclaimable(pool)?)
            .saturating_sub(self.policy.reserve.of(space.total));
        let Some(ceiling) = self.ceiling(pool)?.filter(|_| free > 0) else { return Ok(free) };
        Ok(ceiling.saturating_sub(promised(pool, counts)).try_into().unwrap_or(u64::MAX))
    }
}

/// Adds up the capacities of the volumes whose data exists. A retained volume never gets DeleteVolume, so its promise
/// ends when its data is removed.
fn promised(pool: &ServedPool, counts: impl Fn(VolumeId) -> bool) -> u128 {
    let records = pool.catalog.live_after(None, usize::MAX);
    let present = records.iter().filter(|record| !matches!(pool.has(&record.path), Ok(false)));
    present
        .filter_map(|record| record.holder.as_ref())
        .filter(|holder| counts(holder.id))
        .map(|holder| u128::from(holder.capacity))
        .sum()
}

impl Drop for Promise<'_> {
    fn drop(&mut self) {
        *self.budget.pending.lock() -= self.bytes;
    }
}
