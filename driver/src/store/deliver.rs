//! How commands leave data for a claim, whether or not a driver is running.
//!
//! A command only adds data to the pool's `waiting` folder, which the driver reads from disk each time. It never
//! writes a volume's record, because the driver has those in memory.

use std::path::PathBuf;

use crate::{
    backend::{self, Data, Destination},
    error::{Error, Result},
    model::{Claim, Layout, TrashId},
    pool::{Origin, Pool, Record, WaitingRecord},
    space::{Stage, emergency_space},
    sys::{Dir, Identity, MountTable},
};

/// Where delivered data comes from, which decides whether the driver may ever delete it.
pub enum Content<'a> {
    /// A copy that this command made.
    Copy(Layout),
    /// An entry of the trash, with its record.
    Deleted(&'a Record),
    /// Someone else's directory, or a copy of it.
    Foreign(PathBuf, Identity),
}

/// Checks that data can be left for this claim. Commands call it first, so that a long copy is not wasted.
pub fn check_can_receive(pool: &Pool, claim: &Claim) -> Result<()> {
    pool.waiting().check_is_free(claim)?;
    let mounts = MountTable::read()?;
    for (_, data) in pool.data_of(claim)? {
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
pub fn deliver(pool: &Pool, parent: &Dir, name: &str, claim: &Claim, content: Content) -> Result<()> {
    let data = parent.entry(name)?;
    let data = data.ok_or_else(|| Error::NotFound(format!("{} is gone", parent.path().join(name).display())))?;
    let directory = data.identity()?;
    let lineage = if let Content::Deleted(record) = content { record.lineage.clone() } else { None };
    let (layout, made, deleted, taken_from) = match content {
        Content::Copy(layout) => (layout, true, None, None),
        Content::Deleted(record) => {
            (record.layout, record.made(directory), record.holder.as_ref().map(|holder| holder.id), None)
        }
        Content::Foreign(path, identity) => (Layout::Directory, false, None, Some((path, identity))),
    };
    let origin = if made { Origin::Created } else { Origin::Found };
    let record = WaitingRecord { claim: claim.clone(), layout, origin, directory, deleted, taken_from, lineage };
    emergency_space::with_spare_room(&pool.reserved, || pool.waiting().put(&record, parent, name))
}

pub fn restore_from_trash(pool: &Pool, id: TrashId, claim: &Claim) -> Result<()> {
    let trash = pool.trash();
    deliver(pool, &trash.dir()?, &id.to_string(), claim, Content::Deleted(&trash.record(id)?))?;
    trash.forget(id)
}

/// Copies data that is not in use, and delivers the copy.
pub fn deliver_copy(pool: &Pool, data: &dyn Data, claim: &Claim, content: Content) -> Result<()> {
    let stage = Stage::new(pool)?;
    data.copy(&Destination {
        parent: &stage.dir,
        name: Stage::DATA,
        limited: true,
        atomic: false,
        checkpoint: &|| stage.checkpoint(),
        check_room: &|size| stage.make_room(size),
        freezing: &|| Err(Error::Refused(format!("{} is mounted", data.handle().path().display()))),
    })?;
    deliver(pool, &stage.dir, Stage::DATA, claim, content)
}
