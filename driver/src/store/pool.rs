//! An open pool.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{ballast, catalog::Catalog, format, inbox::Inbox, reaper::Reaper, shelf::Shelf, trash::Trash};
use crate::{
    error::{Error, Result},
    model::{PoolPath, RESERVED},
    sys::{Dir, Handle},
};

pub(super) const MARKER: &str = "pool.json";

pub struct Pool {
    pub id: Uuid,
    pub root: Dir,
    pub catalog: Catalog,
    pub reaper: Reaper,
    /// Locked for as long as the pool is open.
    pub(super) reserved: Dir,
    pub shelf: Shelf,
    /// Holds images and copies until they are whole.
    pub(super) incoming: Dir,
    /// Names the images that may be frozen.
    pub(super) frozen: Dir,
    /// Names the directories that are made but not yet recorded.
    pub(super) pending: Dir,
}

#[derive(Serialize, Deserialize)]
struct Marker {
    id: Uuid,
}

impl Pool {
    /// The id of the pool at `path`, if there is one. Changes nothing.
    pub fn id_at(path: &Path) -> Result<Option<Uuid>> {
        let Some(root) = Dir::open(path)? else { return Ok(None) };
        let Some(reserved) = root.child(RESERVED)? else { return Ok(None) };
        Ok(format::load::<Marker>(&reserved, MARKER)?.map(|marker| marker.id))
    }

    /// Opens the pool at `path`, making it one if it is not.
    pub fn open(path: &Path) -> Result<Self> {
        let root = Dir::open_or_make(path)?;
        let reserved = root.ensure(RESERVED, 0o700)?;
        if !reserved.try_lock()? {
            return Err(Error::PoolInUse(path.into()));
        }
        let id = match format::load::<Marker>(&reserved, MARKER)? {
            Some(marker) => marker.id,
            None => {
                let id = Uuid::new_v4();
                format::save(&reserved, MARKER, &Marker { id })?;
                id
            }
        };
        let pool = Self {
            id,
            root,
            catalog: Catalog::load(&reserved)?,
            reaper: Reaper::start(&reserved)?,
            shelf: Shelf::open(&reserved)?,
            incoming: reserved.ensure("incoming", 0o700)?,
            frozen: reserved.ensure("frozen", 0o700)?,
            pending: reserved.ensure("pending", 0o700)?,
            reserved,
        };
        pool.recover()?;
        tracing::info!(pool = %path.display(), %id, "opened");
        // The janitor tries again, and reports why not.
        let _ = ballast::refill(&pool.reserved);
        for claim in pool.inbox().claims().unwrap_or_default() {
            tracing::info!(%claim, "data waits for its claim");
        }
        Ok(pool)
    }

    pub fn trash(&self) -> Trash<'_> {
        Trash(&self.reserved)
    }

    pub fn inbox(&self) -> Inbox<'_> {
        Inbox(&self.reserved)
    }

    /// False once the disk was unmounted or another was mounted over it.
    pub fn is_in_place(&self) -> bool {
        let current = Dir::open(self.reserved.path());
        matches!(current, Ok(Some(current)) if matches!(current.is(&self.reserved), Ok(true)))
    }

    pub fn absolute(&self, path: &PoolPath) -> PathBuf {
        self.root.path().join(path)
    }

    /// Whether anything at all has this path.
    pub fn has(&self, path: &PoolPath) -> Result<bool> {
        let (parent, name) = path.split();
        self.root.child(parent)?.map_or(Ok(false), |parent| parent.has(name))
    }

    /// Whatever has this path, which must not be the pool's own.
    pub fn entry(&self, path: &PoolPath) -> Result<Option<Handle>> {
        let (parent, name) = path.split();
        self.root.child(parent)?.map_or(Ok(None), |parent| parent.entry(name))
    }

    pub(super) fn private_parent(&self, path: &PoolPath) -> Result<Dir> {
        let root = self.root.ensure("", 0o700)?;
        let parent = path.names().try_fold(root, |dir, name| dir.ensure(name, 0o700))?;
        let mode = parent.mode()?;
        if mode & 0o007 != 0 {
            tracing::info!(directory = %parent.path().display(), "closing to other users of the host");
            parent.set_mode(mode & !0o007)?;
        }
        Ok(parent)
    }
}
