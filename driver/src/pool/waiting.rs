//! Data that waits for its claim: restored, imported or taken in.
//!
//! This is all that commands and the driver need to agree on. A command only ever adds data here, with one rename,
//! and touches neither a record nor a volume. The driver takes it out when the claim comes, and only then is its
//! class, and so its path, known.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Origin, Record, format};
use crate::{
    error::{Error, Result},
    model::{Claim, Key, Layout, PoolPath, VolumeId},
    sys::{Dir, Handle, Identity, Lock},
};

pub(super) const WAITING: &str = "waiting";

/// Holds a pool's reserved directory.
pub struct Waiting<'a>(pub(super) &'a Dir);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WaitingRecord {
    pub claim: Claim,
    pub layout: Layout,
    pub origin: Origin,
    /// The directory or image that `origin` speaks of.
    pub directory: Identity,
    /// The volume that it was in the trash as. A DeleteVolume that was cut short leaves that one's record behind.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deleted: Option<VolumeId>,
    /// What `take-in` was given. Such a note outlives the wait, so that a second run knows of the first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub taken_from: Option<(PathBuf, Identity)>,
}

/// Data that is waiting. The inbox is locked while this exists.
pub struct WaitingEntry {
    pub record: WaitingRecord,
    pub dir: Dir,
    pub name: String,
    _lock: Lock,
}

fn name_for(claim: &Claim) -> String {
    Key::of(&PoolPath::default().join(&claim.namespace).join(&claim.name)).to_string()
}

fn read(dir: &Dir, name: &str) -> Result<WaitingRecord> {
    let note = format!("{name}.json");
    format::load(dir, &note)?.ok_or_else(|| Error::Refused(format!("{} is missing", dir.path().join(note).display())))
}

impl WaitingRecord {
    /// Whether `volume` is the record of a claim that has been given this data, whose identity is `data`. That is so
    /// only after a driver died between saving that record and moving the data.
    pub fn is_given_to(&self, volume: &Record, data: Identity) -> bool {
        volume.directory == data
            && volume.claim.as_ref() == Some(&self.claim)
            && volume.holder.as_ref().is_some_and(|holder| Some(holder.id) != self.deleted)
    }
}

impl Waiting<'_> {
    /// Where data waits for this claim, if any does.
    pub fn path_for(&self, claim: &Claim) -> Result<Option<PathBuf>> {
        let Some(dir) = self.0.child(WAITING)? else { return Ok(None) };
        let name = name_for(claim);
        Ok(dir.has(&name)?.then(|| dir.path().join(name)))
    }

    /// The last note for this claim, whether or not its data still waits.
    pub fn note_for(&self, claim: &Claim) -> Result<Option<WaitingRecord>> {
        self.0.child(WAITING)?.map_or(Ok(None), |dir| format::load(&dir, &format!("{}.json", name_for(claim))))
    }

    /// All that waits, each with its note or the reason that this cannot be read.
    pub fn list(&self) -> Result<Vec<(Handle, Result<WaitingRecord>)>> {
        let Some(dir) = self.0.child(WAITING)? else { return Ok(Vec::new()) };
        let mut found = Vec::new();
        for name in dir.names()?.iter().filter_map(|name| name.to_str()).filter(|name| name.parse::<Key>().is_ok()) {
            found.extend(dir.entry(name)?.map(|data| (data, read(&dir, name))));
        }
        Ok(found)
    }

    /// The claims for which data waits. Commands add to them at any time.
    pub fn claims(&self) -> Result<Vec<Claim>> {
        Ok(self.list()?.into_iter().filter_map(|(_, record)| Some(record.ok()?.claim)).collect())
    }

    pub fn check_is_free(&self, claim: &Claim) -> Result<()> {
        self.path_for(claim)?.map_or(Ok(()), |path| {
            Err(Error::Refused(format!(
                "other data already waits for {claim}; make that claim first, or move {} away",
                path.display()
            )))
        })
    }

    /// Moves `name` in. Its note counts only once the data is beside it, so the rename is the one deciding step.
    pub fn put(&self, record: &WaitingRecord, parent: &Dir, name: &str) -> Result<()> {
        let (dir, key) = (self.0.ensure(WAITING, 0o700)?, name_for(&record.claim));
        let _lock = dir.lock()?;
        self.check_is_free(&record.claim)?;
        let note = format!("{key}.json");
        format::save(&dir, &note, record)?;
        parent.rename(name, &dir, &key).or_else(|error| {
            if !dir.has(&key)? {
                dir.remove_file(&note)?;
            }
            Err(error)
        })
    }

    pub fn open(&self, claim: &Claim) -> Result<Option<WaitingEntry>> {
        // Nearly every call ends here, without the lock.
        if self.path_for(claim)?.is_none() {
            return Ok(None);
        }
        let (dir, name) = (self.0.ensure(WAITING, 0o700)?, name_for(claim));
        let _lock = dir.lock()?;
        if !dir.has(&name)? {
            return Ok(None);
        }
        Ok(Some(WaitingEntry { record: read(&dir, &name)?, dir, name, _lock }))
    }
}

impl WaitingEntry {
    pub fn entry(&self) -> Result<Handle> {
        self.dir.entry(&self.name)?.ok_or_else(|| Error::Aborted(format!("{} was removed", self.name)))
    }

    pub fn move_to(&self, parent: &Dir, name: &str) -> Result<()> {
        self.dir.rename(&self.name, parent, name).map(|()| self.forget())
    }

    /// Removes the record once the data has left, unless `take-in` needs it to recognise a second run.
    pub fn forget(&self) {
        if self.record.taken_from.is_none() {
            // A note without data means nothing, so this may fail.
            let _ = self.dir.remove_file(format!("{}.json", self.name));
        }
    }
}
