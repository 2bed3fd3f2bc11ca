//! An open pool, and the making of directories in it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{ballast, catalog::Catalog, format, inbox::Inbox, reaper::Reaper, shelf::Shelf, trash::Trash};
use crate::{
    backend,
    error::{Error, Result},
    model::{Key, PoolPath, RESERVED},
    sys::{Dir, Handle},
};

const MARKER: &str = "pool.json";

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

    /// Makes an empty volume directory and has `record` record it. If that never happens, because of an error or
    /// a crash, the directory is taken back: a retry would mistake it for a user's and keep it for ever.
    pub fn make_directory<T>(&self, path: &PoolPath, record: impl FnOnce(Handle) -> Result<T>) -> Result<T> {
        let (parent, name) = path.split();
        let parent = self.private_parent(&parent)?;
        let intent = Key::of(path).to_string();
        self.pending.remove_file(&intent)?;
        self.pending.write_link(&intent, path.as_str())?;
        let outcome = backend::make_directory(&parent, name).and_then(|made| {
            let made =
                made.ok_or_else(|| Error::Aborted(format!("{} just appeared", self.absolute(path).display())))?;
            parent.sync()?;
            record(made.into())
        });
        if let Err(error) = self.settle(path) {
            tracing::warn!("{error}");
        }
        outcome
    }

    pub(super) fn settle(&self, path: &PoolPath) -> Result<()> {
        let (key, (parent, name)) = (Key::of(path), path.split());
        if let (Some(parent), Some(made)) = (self.root.child(parent)?, self.root.child(path)?) {
            let identity = made.identity()?;
            if self.catalog.get(key)?.is_none_or(|record| record.directory != identity) {
                parent.remove_if_empty(name)?;
            }
        }
        self.pending.remove_file(key.to_string())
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
