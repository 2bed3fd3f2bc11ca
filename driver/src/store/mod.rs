//! Volumes in pools.
//!
//! ```text
//! Store ── Slot (one per --pool; empty while the disk is away)
//!            └─ Pool ── Catalog ── Record (one per directory of data)
//!                                    └─ Holder (the one volume id that may use the data now)
//! ```
//!
//! Every method blocks, and takes its locks itself. A lock therefore lasts as long as the work does, even when
//! the caller has given up.

mod catalog;
mod create;
mod delete;
mod format;
mod locks;
mod pool;
mod publish;
mod query;
mod reaper;
mod record;
mod slot;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

pub use create::{NewVolume, Prospect};
pub use query::Volume;

use self::{
    locks::Locks,
    pool::Pool,
    record::{Holder, Record},
    slot::Slot,
};
use crate::{
    error::{Error, Result},
    model::{Key, PoolPath, VolumeId},
    sys::Dir,
};

pub struct Store {
    slots: Vec<Slot>,
    /// Taken before `paths` where a call needs both.
    requests: Locks<String>,
    paths: Locks<Key>,
}

/// A volume that exists.
struct Held {
    pool: Arc<Pool>,
    record: Arc<Record>,
    holder: Holder,
}

impl Store {
    /// A pool whose disk is away is no reason to stop: pods must still unmount, and other pools still work.
    pub fn open(pools: &[PathBuf], state_dir: Option<&Path>) -> Result<Self> {
        let slots = slot::slots(pools, state_dir)?;
        for slot in &slots {
            match slot.pool() {
                Ok(_) => {}
                Err(error @ Error::PoolInUse(_)) => return Err(error),
                Err(error) => tracing::error!("{error}"),
            }
        }
        Ok(Self { slots, requests: Locks::default(), paths: Locks::default() })
    }

    /// Fails with the reason if any pool is unusable.
    pub fn check_pools(&self) -> Result<()> {
        self.slots.iter().try_for_each(|slot| slot.pool().map(drop))
    }

    /// The pool that a `storageLocation` is in, and its path there.
    fn locate(&self, location: Option<&Path>) -> Result<(&Slot, PoolPath)> {
        for slot in &self.slots {
            if let Ok(inside) = location.unwrap_or(slot.path()).strip_prefix(slot.path()) {
                let inside = PoolPath::try_from(inside.to_string_lossy().into_owned());
                return Ok((slot, inside.map_err(|error| Error::Invalid(format!("storageLocation: {error}")))?));
            }
        }
        let pools: Vec<_> = self.slots.iter().map(Slot::path).collect();
        let location = location.unwrap_or(Path::new(""));
        Err(Error::Invalid(format!("storageLocation {location:?} is in none of this node's pools, {pools:?}")))
    }

    /// Answers `None` only if every place that could hold the volume was readable.
    fn find(&self, id: VolumeId) -> Result<Option<Held>> {
        let mut doubt = None;
        for slot in &self.slots {
            match slot.pool().and_then(|pool| Ok((pool.catalog.get(id.key)?, pool))) {
                Ok((Some(record), pool)) => {
                    if let Some(holder) = record.holder.clone().filter(|holder| holder.id == id) {
                        return Ok(Some(Held { pool, record, holder }));
                    }
                }
                Ok((None, _)) => {}
                Err(error) => doubt = Some(error),
            }
        }
        doubt.map_or(Ok(None), Err)
    }

    fn require(&self, id: VolumeId) -> Result<Held> {
        self.find(id)?.ok_or_else(|| {
            Error::NotFound(format!(
                "volume {id} is not on this node: it was deleted, or a newer claim adopted its data"
            ))
        })
    }
}

impl Held {
    fn path(&self) -> PathBuf {
        self.pool.absolute(&self.record.path)
    }

    fn data(&self) -> Result<Dir> {
        self.pool.root.child(&self.record.path)?.ok_or_else(|| {
            Error::Refused(format!(
                "the volume's directory {} is missing; put it back, or delete the claim to start empty",
                self.path().display()
            ))
        })
    }
}
