//! The folders in which commands build data. The driver leaves such a stage alone for as long as its command runs.

use uuid::Uuid;

use super::{Budget, Policy, emergency_space};
use crate::{
    error::{Error, Result},
    pool::{Pool, deleting},
    sys::{Dir, Lock},
};

const STAGING: &str = "staging";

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
        budget.check_room(pool, "copy", 0)?;
        let staging = reserved.ensure(STAGING, 0o700)?;
        // This lock keeps a sweep from finding the stage before the stage itself is locked.
        let _staging = staging.lock()?;
        let name = Uuid::new_v4().to_string();
        let dir = staging.make(&name, 0o700)?.ok_or_else(|| Error::Aborted(format!("stage {name} exists")))?;
        Ok(Self { pool, budget, lock: Some(dir.lock()?), dir })
    }

    /// Fails if writing this many more bytes would cut into the pool's reserve, by the same rule as in the driver.
    pub fn check_room(&self, bytes: u64) -> Result<()> {
        self.budget.check_room(self.pool, "copy", bytes)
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
    if sweep(reserved)? { deleting::drain(reserved) } else { Ok(()) }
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
