//! Deleted volumes, each with its last record beside it.
//!
//! Nothing is cached and an entry leaves by one rename, so the driver and any number of commands can share the
//! trash: of a restore and a purge of one entry, exactly one succeeds.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::{deleting, format, order, record::Record};
use crate::{
    error::{Error, Result},
    model::TrashId,
    sys::{Dir, Handle},
};

pub(super) const TRASH: &str = "trash";

/// A pool's trash, reached through the pool's reserved directory.
pub struct Trash<'a>(pub(super) &'a Dir);

/// The file beside an entry.
#[derive(Serialize, Deserialize)]
struct TrashRecord<R> {
    #[serde(flatten)]
    record: R,
    /// What the clock said, if that is not the time in the entry's id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    deleted: Option<SystemTime>,
}

fn record_name(id: TrashId) -> String {
    format!("{id}.json")
}

impl Trash<'_> {
    /// Opens the trash's folder, making it if need be. It is not made when the pool opens, so that an older pool opens
    /// while it is read-only.
    pub fn dir(&self) -> Result<Dir> {
        self.0.ensure(TRASH, 0o700)
    }

    /// The ids of all entries, oldest first.
    pub fn ids(&self) -> Result<Vec<TrashId>> {
        let Some(dir) = self.0.child(TRASH)? else { return Ok(Vec::new()) };
        let mut ids: Vec<_> = dir.names()?.iter().filter_map(|name| name.to_str()?.parse().ok()).collect();
        ids.sort();
        Ok(ids)
    }

    /// Reads an entry's record. An entry whose record cannot be read is never purged.
    pub fn record(&self, id: TrashId) -> Result<Record> {
        let (dir, name) = (self.dir()?, record_name(id));
        let record = format::load(&dir, &name)?;
        record.ok_or_else(|| Error::Refused(format!("{} is missing", dir.path().join(name).display())))
    }

    /// When an entry was deleted, by the node's clock. It is only for showing.
    pub fn deleted(&self, id: TrashId) -> SystemTime {
        let file = self.dir().and_then(|dir| format::load::<TrashRecord<()>>(&dir, &record_name(id)));
        file.ok().flatten().and_then(|file| file.deleted).unwrap_or(id.time())
    }

    /// Makes every later entry come after the present ones.
    pub fn observe_order(&self) -> Result<()> {
        self.ids().map(|ids| ids.last().into_iter().for_each(|id| order::observe(order::position_of(id.time()))))
    }

    /// The entries that may be purged, oldest first. Each record is read only when the iterator reaches it.
    pub fn purgeable(&self) -> Result<impl Iterator<Item = TrashId>> {
        Ok(self.ids()?.into_iter().filter(|id| self.record(*id).is_ok()))
    }

    pub fn entry(&self, id: TrashId) -> Result<Option<Handle>> {
        self.dir()?.entry(id.to_string())
    }

    pub fn usage(&self, id: TrashId) -> Result<u64> {
        self.entry(id)?.map_or(Ok(0), |entry| crate::sys::disk_usage(&entry))
    }

    /// Moves data into the trash. The record is written first, so that no crash leaves data whose claim is unknown.
    pub fn put(&self, record: &Record, parent: &Dir, name: &str) -> Result<TrashId> {
        let (dir, now) = (self.dir()?, SystemTime::now());
        if order::is_behind(now) {
            // Another process may just have added an entry.
            self.observe_order()?;
        }
        let position = order::next_position(now);
        let (id, deleted) = (TrashId::fresh(position), (position != order::position_of(now)).then_some(now));
        format::save(&dir, &record_name(id), &TrashRecord { record, deleted })?;
        parent.rename(name, &dir, &id.to_string()).or_else(|error| self.forget(id).and(Err(error)))?;
        Ok(id)
    }

    /// Queues the entry for removal. Returns false if someone else took it first.
    pub fn discard(&self, id: TrashId) -> Result<bool> {
        let (dir, name) = (self.dir()?, id.to_string());
        match self.record(id).and_then(|_| deleting::enqueue(self.0, &dir, &name)) {
            Ok(()) => self.forget(id).map(|()| true),
            Err(_) if !dir.has(&name)? => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Removes the record of an entry whose data has left.
    pub fn forget(&self, id: TrashId) -> Result<()> {
        let dir = self.dir()?;
        if dir.has(id.to_string())? { Ok(()) } else { dir.remove_file(record_name(id)) }
    }

    /// Removes what a crash left of records. A starting driver calls this while it holds the lock on the records, so
    /// none is being written.
    pub(super) fn recover(&self) -> Result<()> {
        let Some(dir) = self.0.child(TRASH)? else { return Ok(()) };
        for name in dir.names()? {
            match name.to_str().and_then(|name| name.split_once('.')).map(|(id, ending)| (id.parse(), ending)) {
                Some((Ok(id), "json")) if !dir.has(TrashId::to_string(&id))? && self.record(id).is_ok() => {
                    self.forget(id)?;
                }
                Some((Ok(_), "json.tmp")) => dir.remove_file(&name)?,
                _ => {}
            }
        }
        Ok(())
    }
}
