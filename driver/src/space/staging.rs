//! The folders in which commands build data. The driver leaves such a stage alone for as long as its command runs.

use uuid::Uuid;

use super::{Budget, Policy, Purpose, emergency_space};
use crate::{
    error::{Error, Result},
    pool::{Pool, deleting},
    sys::{Dir, Lock, Tally, walk},
};

const STAGING: &str = "staging";
/// More than an import writes between two of its checkpoints.
const STEP: u64 = 2 << 20;

/// A locked folder in `staging`. Anything that is still in it is removed when this value is dropped.
pub struct Stage<'a> {
    pool: &'a Pool,
    budget: Budget,
    pub dir: Dir,
    lock: Option<Lock>,
}

impl<'a> Stage<'a> {
    /// The name in `dir` of what is being built.
    pub const DATA: &'static str = "data";

    /// Makes an empty stage. Fails if the pool has less free space than its reserve.
    pub fn new(pool: &'a Pool) -> Result<Self> {
        let reserved = &pool.reserved;
        clear(reserved)?;
        let budget = Budget::new(Policy::of(pool)?, None);
        budget.make_room(pool, Purpose::Copy, Tally::default())?;
        let staging = reserved.ensure(STAGING, 0o700)?;
        // This lock keeps a sweep from finding the stage before the stage itself is locked.
        let _staging = staging.lock()?;
        let name = Uuid::new_v4().to_string();
        let dir = staging.make(&name, 0o700)?.ok_or_else(|| Error::Aborted(format!("stage {name} exists")))?;
        Ok(Self { pool, budget, lock: Some(dir.lock()?), dir })
    }

    /// Makes room for a copy of this size, by the same rule as in the driver.
    pub fn make_room(&self, size: Tally) -> Result<()> {
        self.budget.make_room(self.pool, Purpose::Copy, size)
    }

    /// Fails if this many bytes would not fit even with the trash purged. It purges nothing.
    pub fn check_fits(&self, bytes: u64) -> Result<()> {
        self.budget.check_fits(self.pool, Purpose::Copy, Tally::of_bytes(bytes)).map(drop)
    }

    /// Fails once the pool is down to what it must keep free.
    pub fn checkpoint(&self) -> Result<()> {
        self.budget.check_room(self.pool, Purpose::Copy, Tally::default())
    }

    /// The checkpoint for an archive of `total` bytes, of which `read` have been unpacked. The trash makes way as late
    /// as it can, and only if the rest fits at the rate so far: small files take more on disk than in an archive.
    pub fn checkpoint_of_archive(&self, read: u64, total: u64) -> Result<()> {
        if read > total {
            return self.checkpoint();
        }
        if self.budget.check_room(self.pool, Purpose::Copy, Tally::of_bytes(STEP)).is_ok() {
            return Ok(());
        }
        let rate = (tally(&self.dir).bytes as f64 / read.max(1) as f64).max(1.0);
        self.make_room(Tally::of_bytes((((total - read) as f64 * rate) as u64).saturating_add(2 * STEP)))
    }
}

impl Drop for Stage<'_> {
    fn drop(&mut self) {
        self.lock = None;
        if let Err(error) = clear(&self.pool.reserved) {
            tracing::warn!("{error}");
        }
    }
}

fn clear(reserved: &Dir) -> Result<()> {
    if sweep(reserved)? { deleting::drain(reserved).map(drop) } else { Ok(()) }
}

/// What the copies take that commands and the driver are making now.
pub(super) fn unfinished(pool: &Pool) -> Tally {
    let folders = [STAGING, "incoming"].into_iter().filter_map(|name| pool.reserved.child(name).ok()?);
    let in_use = folders.filter(|folder| matches!(folder.is_empty(), Ok(false)));
    in_use.map(|folder| tally(&folder)).fold(Tally::default(), Tally::plus)
}

/// A folder that cannot be read, as when it was just moved away, counts as empty.
fn tally(folder: &Dir) -> Tally {
    walk(folder, |_| Ok(true)).ok().flatten().unwrap_or_default()
}

/// Queues for removal the stages whose commands have ended, and returns whether there were any.
pub fn sweep(reserved: &Dir) -> Result<bool> {
    let Some(staging) = reserved.child(STAGING)? else { return Ok(false) };
    let (_staging, mut found) = (staging.lock()?, false);
    for name in staging.names()?.iter().filter_map(|name| name.to_str()) {
        if staging.child(name)?.map_or(Ok(false), |stage| stage.try_lock())? && !staging.remove_if_empty(name)? {
            emergency_space::with_room(reserved, || deleting::enqueue(reserved, &staging, name))?;
            found = true;
        }
    }
    Ok(found)
}
