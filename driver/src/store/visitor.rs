//! A pool as a command sees it, whether or not a driver has it open.
//!
//! A visitor takes no lock on the pool and never writes a volume's record, which the driver has in memory. What it
//! changes, the driver reads from disk each time: the trash, the snapshots and the inbox.

use std::path::{Path, PathBuf};

use super::{
    Snapshot, ballast,
    catalog::Catalog,
    inbox::{Arrival, Inbox},
    pool::Pool,
    reaper,
    record::{Origin, Record},
    shelf::Shelf,
    stage::Stage,
    trash::Trash,
};
use crate::{
    backend::{self, Data, Destination},
    error::{Error, Result},
    model::{Claim, Layout, PoolPath, RESERVED, SnapshotId, TrashId, pretty},
    sys::{Dir, Filesystem, Handle, Identity, Lock, MountTable},
};

pub struct Visitor {
    pub id: uuid::Uuid,
    pub root: Dir,
    pub(super) reserved: Dir,
}

impl Visitor {
    /// Changes nothing, and so never makes a pool.
    pub fn open(path: &Path) -> Result<Self> {
        let not_a_pool = || {
            Error::Refused(format!(
                "{} is not a pool: it has no {RESERVED}/pool.json. Is the path right, and its disk mounted?",
                path.display()
            ))
        };
        let id = Pool::id_at(path)?.ok_or_else(not_a_pool)?;
        let root = Dir::open(path)?.ok_or_else(not_a_pool)?;
        Ok(Self { id, reserved: root.child(RESERVED)?.ok_or_else(not_a_pool)?, root })
    }

    pub(super) fn of(pool: &Pool) -> Result<Self> {
        Ok(Self { id: pool.id, root: Dir::of(&pool.root)?, reserved: Dir::of(&pool.reserved)? })
    }

    pub fn trash(&self) -> Trash<'_> {
        Trash(&self.reserved)
    }

    pub fn inbox(&self) -> Inbox<'_> {
        Inbox(&self.reserved)
    }

    pub fn stage(&self) -> Result<Stage<'_>> {
        Stage::new(&self.reserved)
    }

    /// Each record, or the reason that it cannot be read.
    pub fn records(&self) -> Result<Vec<Result<Record>>> {
        Catalog::peek(&self.reserved)
    }

    pub fn entry(&self, path: &PoolPath) -> Result<Option<Handle>> {
        self.root.entry(path)
    }

    /// The data that this claim has or had, except what was set aside.
    pub fn data_of(&self, claim: &Claim) -> Result<Vec<(Record, Handle)>> {
        let records = self.records()?.into_iter().flatten();
        let mut found = Vec::new();
        for record in records.filter(|record| record.claim.as_ref() == Some(claim) && !record.aside) {
            found.extend(self.entry(&record.path)?.map(|data| (record, data)));
        }
        Ok(found)
    }

    /// Whether data can be left for this claim. Better heard before the work than after.
    pub fn check_can_receive(&self, claim: &Claim) -> Result<()> {
        self.inbox().check_is_free(claim)?;
        let mounts = MountTable::read()?;
        for (_, data) in self.data_of(claim)? {
            if let Some(user) = backend::user_of(&data, &mounts)? {
                return Err(Error::Refused(format!(
                    "{claim} is in use: {} is {user}. Stop its pods, or name another claim",
                    data.path().display()
                )));
            }
        }
        Ok(())
    }

    /// Leaves `name`, which is whole and durable, for the next claim of this name.
    pub fn deliver(&self, parent: &Dir, name: &str, claim: &Claim, content: Content) -> Result<()> {
        let data = parent.entry(name)?;
        let data = data.ok_or_else(|| Error::NotFound(format!("{} is gone", parent.path().join(name).display())))?;
        let directory = data.identity()?;
        let (layout, made, deleted, taken_from) = match content {
            Content::Copy(layout) => (layout, true, None, None),
            Content::Deleted(record) => {
                (record.layout, record.made(directory), record.holder.as_ref().map(|holder| holder.id), None)
            }
            Content::Foreign(path, identity) => (Layout::Directory, false, None, Some((path, identity))),
        };
        let origin = if made { Origin::Created } else { Origin::Found };
        let arrival = Arrival { claim: claim.clone(), layout, origin, directory, deleted, taken_from };
        ballast::with_room(&self.reserved, || self.inbox().put(&arrival, parent, name))
    }

    pub fn restore_from_trash(&self, id: TrashId, claim: &Claim) -> Result<()> {
        let trash = self.trash();
        self.deliver(&trash.dir()?, &id.to_string(), claim, Content::Deleted(&trash.record(id)?))?;
        trash.forget(id)
    }

    /// Copies data that is not in use, and delivers the copy.
    pub fn deliver_copy(&self, data: &dyn Data, claim: &Claim, content: Content) -> Result<()> {
        let stage = self.stage()?;
        let room_for = |bytes| match self.root.space()?[0].available {
            free if free >= bytes => Ok(()),
            free => Err(Error::NoRoom(format!(
                "pool {} has {} free, and the copy needs {}",
                self.root.path().display(),
                pretty(free),
                pretty(bytes)
            ))),
        };
        data.copy(&Destination {
            parent: &stage.dir,
            name: Stage::DATA,
            limited: true,
            atomic: false,
            go_on: &|| Ok(()),
            room_for: &room_for,
            freezing: &|| Err(Error::Refused(format!("{} is mounted", data.handle().path().display()))),
        })?;
        self.deliver(&stage.dir, Stage::DATA, claim, content)
    }

    pub fn snapshots(&self) -> Result<Vec<(SnapshotId, Result<Snapshot>)>> {
        let Some(shelf) = Shelf::peek(&self.reserved)? else { return Ok(Vec::new()) };
        Ok(shelf.ids()?.into_iter().filter_map(|id| Some((id, shelf.get(id).transpose()?))).collect())
    }

    /// It cannot be deleted while the lock is held.
    pub fn open_snapshot(&self, id: SnapshotId) -> Result<(Handle, Lock)> {
        Shelf::open(&self.reserved)?.read(id)
    }

    pub fn discard_snapshot(&self, id: SnapshotId) -> Result<()> {
        // Its record is written just before its data is moved into place.
        if self.reserved.ensure("incoming", 0o700)?.has(id.to_string())? {
            return Err(Error::Aborted(format!("snapshot {id} is still being made")));
        }
        Shelf::open(&self.reserved)?.discard(&self.reserved, id)
    }

    /// Removes what was discarded, without counting on a driver to.
    pub fn remove_discarded(&self) -> Result<()> {
        reaper::drain(&self.reserved)?;
        // It would otherwise show the space as taken for another half minute.
        if self.root.filesystem()? == Filesystem::Btrfs
            && let Err(error) = self.root.await_freed_space()
        {
            tracing::warn!("{error}");
        }
        Ok(())
    }
}

/// What is delivered, which decides whether the driver may ever delete it.
pub enum Content<'a> {
    /// Made by this command.
    Copy(Layout),
    Deleted(&'a Record),
    /// Someone else's directory, or a copy of it.
    Foreign(PathBuf, Identity),
}
