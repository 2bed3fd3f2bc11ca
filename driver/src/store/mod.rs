//! Volumes in pools.
//!
//! ```text
//! Store ── Slot (one per --pool; empty while the disk is away)
//!            └─ Pool ── Catalog ── Record (one per directory or image)
//!                 │                  └─ Holder (the one volume id that may use the data now)
//!                 ├─ Shelf ── Snapshot
//!                 ├─ Trash ── Record
//!                 └─ Inbox ── Arrival (data that waits for its claim)
//!
//! Visitor (a command's view of a pool) shares the last three with the driver.
//! ```
//!
//! Every method blocks, and takes its locks itself. A lock therefore lasts as long as the work does, even when
//! the caller has given up.

mod ballast;
mod budget;
mod catalog;
mod census;
mod create;
mod delete;
mod draft;
mod format;
mod inbox;
mod install;
mod janitor;
mod locks;
mod meter;
mod mounted;
mod occupy;
mod pending;
mod pool;
mod publish;
mod purge;
mod query;
mod reaper;
mod record;
mod recover;
mod restore;
mod shelf;
mod slot;
mod snapshot;
mod stage;
mod trash;
mod visitor;

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

pub use census::{Peers, Remembered};
pub use create::{NewVolume, Prospect};
pub use meter::{Meter, Reading, VolumeReading};
pub use purge::TrashPolicy;
pub use query::{Volume, set_aside};
pub use record::Record;
pub use shelf::Snapshot;
pub use stage::Stage;
pub use visitor::{Content, Visitor};

use self::{
    locks::{Locks, Pins},
    pool::Pool,
    record::Holder,
    slot::Slot,
};
use crate::{
    backend::{self, Counter, Data},
    error::{Error, Result},
    model::{Key, Layout, PoolPath, Reserve, SnapshotId, VolumeId},
};

pub struct Config {
    pub pools: Vec<PathBuf>,
    pub state_dir: Option<PathBuf>,
    pub reserves: Vec<Reserve>,
    /// Switches accounting on.
    pub overcommit: Option<f64>,
    pub trash: TrashPolicy,
}

pub struct Store {
    slots: Vec<Slot>,
    /// Taken before `paths` where a call needs both.
    requests: Locks<String>,
    paths: Locks<Key>,
    snapshots: Locks<SnapshotId>,
    /// A long copy holds no lock on its source, so that pods can come and go. This keeps the source from going.
    copied_paths: Pins<Key>,
    counter: Counter,
    stopping: AtomicBool,
}

/// A volume that exists.
struct Held {
    pool: Arc<Pool>,
    record: Arc<Record>,
    holder: Holder,
}

impl Store {
    /// A pool whose disk is away is no reason to stop: pods must still unmount, and other pools still work.
    pub fn open(config: &Config) -> Result<Self> {
        let slots = slot::slots(config)?;
        for slot in &slots {
            match slot.pool() {
                Ok(_) => {}
                Err(error @ Error::PoolInUse(_)) => return Err(error),
                Err(error) => tracing::error!("{error}"),
            }
        }
        Ok(Self {
            slots,
            requests: Locks::default(),
            paths: Locks::default(),
            snapshots: Locks::default(),
            copied_paths: Pins::default(),
            counter: Counter::default(),
            stopping: AtomicBool::new(false),
        })
    }

    /// Ends the copies that are running, which also thaws their sources.
    pub fn stop(&self) {
        self.stopping.store(true, Ordering::Relaxed);
    }

    /// Whether a copy into this pool may go on.
    fn go_on(&self, pool: &Pool) -> Result<()> {
        if self.stopping.load(Ordering::Relaxed) {
            return Err(Error::Unavailable("the driver is stopping".into()));
        }
        self.slot_of(pool)?.budget.check_room(pool, "copy", 0)
    }

    /// A copy of an image counts on it being still: no new mount, no growth, and no other copy, whose end would
    /// thaw it. A copy of a directory counts on none of that. The caller holds the path's lock.
    fn check_image_is_free(&self, held: &Held) -> Result<()> {
        if held.record.layout == Layout::Directory { Ok(()) } else { self.copied_paths.check(&held.holder.id.key) }
    }

    fn slot_of(&self, pool: &Pool) -> Result<&Slot> {
        Ok(self.locate(Some(pool.root.path()))?.0)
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

    /// The first answer of any pool. It is `None` only if every pool could be asked.
    fn search<T>(&self, ask: impl Fn(&Arc<Pool>) -> Result<Option<T>>) -> Result<Option<T>> {
        let mut doubt = None;
        for slot in &self.slots {
            match slot.pool().and_then(|pool| ask(&pool)) {
                Ok(None) => {}
                Ok(found) => return Ok(found),
                Err(error) => doubt = Some(error),
            }
        }
        doubt.map_or(Ok(None), Err)
    }

    fn find(&self, id: VolumeId) -> Result<Option<Held>> {
        self.search(|pool| {
            let Some(record) = pool.catalog.get(id.key)? else { return Ok(None) };
            Ok(record.holder.clone().filter(|holder| holder.id == id).map(|holder| Held {
                pool: pool.clone(),
                record,
                holder,
            }))
        })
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

    fn data(&self) -> Result<Box<dyn Data>> {
        let entry = self.pool.entry(&self.record.path)?.ok_or_else(|| {
            let path = self.path();
            Error::Refused(format!(
                "the volume's data at {} is missing; put it back, or delete the claim to start empty",
                path.display()
            ))
        })?;
        backend::open(entry, self.record.layout, self.record.key())
    }
}
