//! A pool's reserve of free space, and the accounting of what it has promised.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Policy, purge::Purger, staging};
use crate::{
    error::{Error, Result},
    model::{Key, Reserve, VolumeId, format_size},
    pool::{Pool, ServedPool},
    sys::{Space, Tally},
};

/// A pool is short when its free space beyond its [floor](Policy::floor) is less than this, or than a twentieth of the
/// pool if that is smaller. The margin lets pods go on writing while the trash is purged.
const HEADROOM: u64 = 2 << 30;
/// A copy that is running ends sooner than this once the pool is down to its floor.
const STALLED: Duration = Duration::from_secs(2);

/// What needs room.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// An empty directory, which takes too little to bring kubelet's eviction nearer.
    Directory,
    Image,
    Copy,
}

/// Decides whether a pool has room, for the driver's calls and for commands alike.
pub struct Budget {
    pub purger: Purger,
    policy: Mutex<Policy>,
    overcommit: Option<f64>,
    /// The bytes promised by calls that have not yet saved their record.
    pending: Mutex<u128>,
    /// Since when the pool has been down to its floor.
    exhausted: Mutex<Option<Instant>>,
}

/// Capacity that is promised to a volume which is being made or grown. It counts until it is dropped, and by then the
/// volume's record counts instead.
pub struct Promise<'a> {
    budget: &'a Budget,
    bytes: u128,
}

impl Budget {
    pub fn new(policy: Policy, overcommit: Option<f64>) -> Self {
        let (purger, policy) = (Purger::new(policy.trash), Mutex::new(policy));
        Self { purger, policy, overcommit, pending: Mutex::default(), exhausted: Mutex::default() }
    }

    pub fn policy(&self) -> Policy {
        self.policy.lock().clone()
    }

    /// Sets what depends on the pool's disk, and so is known only once the pool is open.
    pub fn set_eviction_threshold(&self, threshold: Option<Reserve>) {
        self.policy.lock().eviction_threshold = threshold;
    }

    /// Purges the trash while the pool is short of space or inodes. Returns whether that changed anything.
    ///
    /// What unfinished copies take counts as free, since they may yet fail and give it back. That ends when one of them
    /// stalls on an exhausted pool.
    pub fn purge_if_short(&self, pool: &Pool) -> Result<bool> {
        let space = pool.root.space()?;
        let (policy, Space { total, available, .. }) = (self.policy(), space[0]);
        let mut floor = policy.floors(space);
        // Kubelet's threshold may be only a guess, so no trash goes for it unless that would lift the disk above it.
        if let Some(threshold) = policy.evicts_at(total).filter(|threshold| available < *threshold)
            && available.saturating_add(self.purger.reclaimable(pool)?) < threshold
        {
            floor.bytes = self.reserve(space[0]);
        }
        let headroom = Tally { bytes: HEADROOM.min(space[0].total / 20), inodes: (space[1].total / 100).min(10_000) };
        let wanted = floor.plus(headroom);
        let is_exhausted = !free(space).covers(floor.plus(Tally { bytes: 1 << 20, inodes: 1 }));
        let since = {
            let mut exhausted = self.exhausted.lock();
            *exhausted = is_exhausted.then(|| exhausted.unwrap_or_else(Instant::now));
            *exhausted
        };
        let spares_copies = since.is_none_or(|since| since.elapsed() < STALLED);
        let enough = || {
            let free = free(pool.root.space()?);
            Ok(free.covers(wanted) || (spares_copies && free.plus(staging::unfinished(pool)).covers(wanted)))
        };
        if free(space).covers(wanted) { Ok(false) } else { self.purger.purge_until(pool, enough) }
    }

    /// Runs `work`, and runs it once more if it found the pool full and purging the trash freed something.
    pub fn retry_after_purge<T>(&self, pool: &Pool, work: impl Fn() -> Result<T>) -> Result<T> {
        match work() {
            Err(error) if error.is_full() && self.purge_if_short(pool)? => work(),
            outcome => outcome,
        }
    }

    /// Makes room for `size`, by purging the trash if that is enough. Otherwise it fails, and purges nothing.
    pub fn make_room(&self, pool: &Pool, purpose: Purpose, size: Tally) -> Result<()> {
        if let Some(needed) = self.check_fits(pool, purpose, size)? {
            self.purger.purge_until(pool, || Ok(free(pool.root.space()?).covers(needed)))?;
            self.check_room(pool, purpose, size)?;
        }
        Ok(())
    }

    /// Fails if `size` would not fit even with the trash purged. If it fits only then, this returns what must be free.
    pub fn check_fits(&self, pool: &Pool, purpose: Purpose, size: Tally) -> Result<Option<Tally>> {
        let space = pool.root.space()?;
        let least = self.floor(purpose, space).plus(size);
        // A copy can take a little more than its source, and must not fail for that after the trash has gone.
        let needed = least.plus(Tally::of_bytes(size.bytes / 64));
        if !free(space).covers(needed) && self.purger.can_provide(pool, free(space), needed)? {
            Ok(Some(needed))
        } else if free(space).covers(least) {
            Ok(None)
        } else {
            Err(self.refusal(pool, purpose, space, size))
        }
    }

    /// Fails if `size` does not fit as things are. A running copy calls this, since it no longer knows what it needs.
    pub fn check_room(&self, pool: &Pool, purpose: Purpose, size: Tally) -> Result<()> {
        let space = pool.root.space()?;
        let fits = free(space).covers(self.floor(purpose, space).plus(size));
        if fits { Ok(()) } else { Err(self.refusal(pool, purpose, space, size)) }
    }

    fn floor(&self, purpose: Purpose, space: [Space; 2]) -> Tally {
        match purpose {
            Purpose::Directory => Tally::of_bytes(self.reserve(space[0])),
            Purpose::Image | Purpose::Copy => self.policy.lock().floors(space),
        }
    }

    fn reserve(&self, space: Space) -> u64 {
        self.policy.lock().reserve.of(space.total)
    }

    fn refusal(&self, pool: &Pool, purpose: Purpose, space: [Space; 2], size: Tally) -> Error {
        let (free, floor) = (free(space), self.floor(purpose, space));
        let lacks_bytes = free.bytes < floor.bytes.saturating_add(size.bytes);
        let (amounts, show, is_for_kubelet): (_, fn(u64) -> String, _) = if lacks_bytes {
            ([free.bytes, floor.bytes, size.bytes], format_size, floor.bytes > self.reserve(space[0]))
        } else {
            ([free.inodes, floor.inodes, size.inodes], |count| format!("{count} inodes"), floor.inodes > 0)
        };
        let [free, floor, need] = amounts.map(show);
        let mut text = format!("pool {} has {free} free and must keep {floor}", pool.root.path().display());
        if is_for_kubelet {
            text += " so that kubelet evicts no pods";
        }
        if amounts[2] > 0 {
            text += &format!(", and the {} needs {need}", if purpose == Purpose::Copy { "copy" } else { "image" });
        }
        Error::NoRoom(text)
    }

    /// The most that the sizes of all volumes may add up to, or `None` if accounting is off.
    fn ceiling(&self, pool: &Pool) -> Result<Option<u128>> {
        let [space, _] = pool.root.space()?;
        Ok(self.overcommit.map(|ratio| (space.total.saturating_sub(self.reserve(space)) as f64 * ratio) as u128))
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
        let free = space.available.saturating_add(self.purger.reclaimable(pool)?).saturating_sub(self.reserve(space));
        let Some(ceiling) = self.ceiling(pool)?.filter(|_| free > 0) else { return Ok(free) };
        Ok(ceiling.saturating_sub(promised(pool, counts)).try_into().unwrap_or(u64::MAX))
    }
}

/// The free bytes and inodes. A filesystem that reports no inodes has no limit on them.
fn free([bytes, inodes]: [Space; 2]) -> Tally {
    Tally { bytes: bytes.available, inodes: if inodes.total == 0 { u64::MAX } else { inodes.available } }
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
