//! What happens to a volume: it is provisioned, mounted, copied and deleted.
//!
//! # A volume's states
//!
//! The states are the variants of [`VolumeState`](homelab_api::driver::VolumeState), and [`state_of`] tells them apart.
//! Each box is a place in the pool where data can be. A name with a slash at its end is a folder in `.homelab`.
//!
//! ```text
//!   a new image, clone or restore             import, snapshots restore, take-in by copy
//!                │                                             │
//!         ┌──────▼────┐  CreateSnapshot  ┌────────────┐   ┌────▼─────┐
//!         │ incoming/ ├─────────────────►│ snapshots/ │   │ staging/ │
//!         └──────┬────┘                  └────────────┘   └────┬─────┘
//!                │ CreateVolume                                │ the copy is whole
//!   ┌────────────┼─ <location>/<namespace>/<claim> ─┐   ┌──────▼──────┐
//!   │            ▼        publish                   │   │  waiting/   │◄── take-in by move
//!   │ new ──► Claimed ◄────────────► Mounted        │   │   Waiting   │◄──────────────────┐
//!   │ folder   ▲ ▲ │     unpublish                  │   └──┬───┬───┬──┘                   │
//!   │          │ │ │ the claim goes, the data stays │      │   │   │                      │
//!   │    adopt │ │ ▼                                │◄─────┘   │   │                      │
//!   │          │ Unclaimed                          │ a claim  │   │                      │
//!   │          Unrecorded ◄── put there by hand     │ adopts   │   │                      │
//!   └──────┬─────────────────────┬──────────────────┘          │   │                      │
//!          │                     │ other data takes the path   │   │                      │
//!          │           ┌─────────▼───────────┐ a clone or a    │   │                      │
//!          │           │  <claim>+aside-N    │ restore comes   │   │                      │
//!          │           │        Aside        │◄────────────────┘   │                      │
//!          │           └─────────┬───────────┘                     │                      │
//!          │ DeleteVolume, or    │ trash put             trash put │                      │
//!          │ trash put           │                                 │                      │
//!   ┌──────▼─────────────────────▼─────────────────────────────────▼──┐   trash restore   │
//!   │                             trash/                              ├───────────────────┘
//!   └──────┬──────────────────────────────────────────────────────────┘
//!          │ trash purge, its time is up, or the pool is short
//!   ┌──────▼────┐
//!   │ deleting/ │◄── a deleted snapshot, an unfinished copy, or DeleteVolume on a pool without a trash
//!   └───────────┘
//! ```
//!
//! - `trash put` takes `Unclaimed`, `Aside` and `Waiting` data. DeleteVolume trashes only what the driver made, and
//!   leaves any other data `Unclaimed`. The driver never removes `Unrecorded` data.
//! - A volume that must start empty beside other data lies at `<claim>+N`, and has the same states.
//! - A volume is `Unknown` when it is `Claimed` or `Unclaimed` and the cluster cannot be asked which. With a Retain
//!   class, the driver is never told that the claim has gone.
//! - A volume is `Missing` when its data was removed by hand, and `Damaged` when its record or data cannot be read.
//!
//! Data moves between places by a single rename, so a crash leaves it in exactly one of them.
//!
//! # Locks
//!
//! Every method of [`Store`] blocks, and takes its own locks. A lock therefore lasts as long as the work does, even
//! when the caller has given up.

mod blocking;
mod configured_pool;
mod copy;
mod create;
mod delete;
mod deliver;
mod discard;
mod install;
mod maintenance;
mod mounted;
mod provision;
mod publish;
mod query;
mod snapshot;
mod state;
mod usage;

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

pub use blocking::blocking;
pub use create::{LocalData, NewVolume};
pub use deliver::{Content, check_can_receive, deliver, deliver_copy, restore_from_trash};
pub use discard::{trash_kept, trash_waiting};
pub use query::Volume;
pub use state::state_of;
pub use usage::Meter;

use self::configured_pool::ConfiguredPool;
use crate::{
    backend::{Counter, Data},
    error::{Error, Result},
    model::{Key, Layout, PoolPath, Reserve, SnapshotId, VolumeId},
    pool::{Holder, Record, ServedPool},
    space::{Policy, TrashPolicy},
    sys::{Locks, Pins},
};

/// The settings of a store, from the flags of `serve`.
pub struct Config {
    pub node: String,
    pub pools: Vec<PathBuf>,
    pub state_dir: Option<PathBuf>,
    pub reserves: Vec<Reserve>,
    /// How many times its size a pool may promise to volumes. `None` switches accounting off.
    pub overcommit: Option<f64>,
    pub trash: TrashPolicy,
}

impl Config {
    /// The policy for one pool. Its reserve is the last that names it, or else the last that is for all pools.
    fn policy_for(&self, pool: &Path) -> Policy {
        let last_for = |wanted: Option<&Path>| self.reserves.iter().rfind(|reserve| reserve.pool.as_deref() == wanted);
        Policy { reserve: last_for(Some(pool)).or(last_for(None)).cloned().unwrap_or_default(), trash: self.trash }
    }
}

/// The volumes and snapshots in all of this node's pools.
pub struct Store {
    pools: Vec<ConfiguredPool>,
    /// The locks on request names. A call that needs both takes this one before the one in `paths`.
    requests: Locks<String>,
    paths: Locks<Key>,
    snapshots: Locks<SnapshotId>,
    /// The volumes that are being copied, and so cannot be deleted or adopted. A long copy does not hold its source's
    /// path lock, so that pods can still mount and unmount it.
    copied_paths: Pins<Key>,
    counter: Counter,
    stopping: AtomicBool,
}

/// A volume whose id is valid: its record, and the holder in that record.
struct LiveVolume {
    pool: Arc<ServedPool>,
    record: Arc<Record>,
    holder: Holder,
}

impl Store {
    /// Opens the pools. A pool whose disk is away is only logged, because pods must still unmount and other pools still
    /// work.
    pub fn open(config: &Config) -> Result<Self> {
        let pools = ConfiguredPool::all(config)?;
        for configured in &pools {
            match configured.pool() {
                Ok(_) => {}
                Err(error @ Error::PoolInUse(_)) => return Err(error),
                Err(error) => tracing::error!("{error}"),
            }
        }
        Ok(Self {
            pools,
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

    /// Fails if a copy into this pool must end, because the driver is stopping or the pool has reached its reserve.
    fn checkpoint(&self, pool: &ServedPool) -> Result<()> {
        if self.stopping.load(Ordering::Relaxed) {
            return Err(Error::Unavailable("the driver is stopping".into()));
        }
        self.configured(pool)?.budget.check_room(pool, "copy", 0)
    }

    /// Fails if the volume is an image that is being copied. Such a copy allows no new mount, no growth, and no second
    /// copy, whose end would thaw the image. The caller must hold the path's lock.
    fn check_image_is_free(&self, volume: &LiveVolume) -> Result<()> {
        if volume.record.layout == Layout::Directory { Ok(()) } else { self.copied_paths.check(&volume.holder.id.key) }
    }

    fn configured(&self, pool: &ServedPool) -> Result<&ConfiguredPool> {
        Ok(self.locate(Some(pool.root.path()))?.0)
    }

    /// The pools whose disks are there.
    pub fn open_pools(&self) -> impl Iterator<Item = Arc<ServedPool>> {
        self.pools.iter().filter_map(|configured| configured.pool().ok())
    }

    /// Fails with the reason if any pool is unusable.
    pub fn check_pools(&self) -> Result<()> {
        self.pools.iter().try_for_each(|configured| configured.pool().map(drop))
    }

    /// The pool that a `storageLocation` is in, and its path there.
    fn locate(&self, location: Option<&Path>) -> Result<(&ConfiguredPool, PoolPath)> {
        for configured in &self.pools {
            if let Ok(inside) = location.unwrap_or(configured.path()).strip_prefix(configured.path()) {
                let inside = PoolPath::try_from(inside.to_string_lossy().into_owned());
                return Ok((configured, inside.map_err(|error| Error::Invalid(format!("storageLocation: {error}")))?));
            }
        }
        let pools: Vec<_> = self.pools.iter().map(ConfiguredPool::path).collect();
        let location = location.unwrap_or(Path::new(""));
        Err(Error::Invalid(format!("storageLocation {location:?} is in none of this node's pools, {pools:?}")))
    }

    /// Asks each pool in turn, and returns the first answer. It returns `None` only if every pool could be asked.
    fn search<T>(&self, ask: impl Fn(&Arc<ServedPool>) -> Result<Option<T>>) -> Result<Option<T>> {
        let mut doubt = None;
        for configured in &self.pools {
            match configured.pool().and_then(|pool| ask(&pool)) {
                Ok(None) => {}
                Ok(found) => return Ok(found),
                Err(error) => doubt = Some(error),
            }
        }
        doubt.map_or(Ok(None), Err)
    }

    fn find(&self, id: VolumeId) -> Result<Option<LiveVolume>> {
        self.search(|pool| {
            let Some(record) = pool.catalog.get(id.key)? else { return Ok(None) };
            Ok(record.holder.clone().filter(|holder| holder.id == id).map(|holder| LiveVolume {
                pool: pool.clone(),
                record,
                holder,
            }))
        })
    }

    fn require(&self, id: VolumeId) -> Result<LiveVolume> {
        self.find(id)?.ok_or_else(|| {
            Error::NotFound(format!(
                "volume {id} is not on this node: it was deleted, or a newer claim adopted its data"
            ))
        })
    }
}

impl LiveVolume {
    fn path(&self) -> PathBuf {
        self.pool.absolute(&self.record.path)
    }

    fn data(&self) -> Result<Box<dyn Data>> {
        self.pool.data(&self.record)
    }
}
