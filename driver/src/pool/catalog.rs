//! A pool's records and known storage locations. Each is a file on disk, and the driver keeps an index of them in
//! memory.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    ops::Bound,
    path::PathBuf,
    sync::Arc,
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{format, record::Record};
use crate::{
    error::{Error, Result},
    model::{Key, PoolPath, VolumeId},
    sys::{Dir, Locks},
};

/// The folder of the reserved directory that holds the records.
pub(super) const RECORDS: &str = "volumes";
/// How many records the disk is asked for at once.
const READ_AHEAD: usize = 256;

pub struct Catalog {
    records_dir: Dir,
    locations_dir: Dir,
    location_writers: Locks<Key>,
    /// The index's lock is never held during I/O.
    index: Mutex<Index>,
    /// The change time that the records' folder had when [`Catalog::removed_from_disk`] last listed it.
    listed_at: Mutex<(i64, u32)>,
}

#[derive(Default)]
struct Index {
    records: BTreeMap<Key, Arc<Record>>,
    /// For each record that could not be read, the reason. Its file and its data are left as they are.
    unreadable: HashMap<Key, String>,
    requests: HashMap<String, Key>,
    paths: BTreeSet<PoolPath>,
    /// Paths that a running CreateVolume is about to use.
    reserved: BTreeSet<PoolPath>,
    locations: BTreeSet<PoolPath>,
    /// The capacities of all holders, added up.
    promised: u128,
}

#[derive(Serialize, Deserialize)]
struct Location {
    path: PoolPath,
}

/// Something that a new volume would lie inside, be or hold.
pub enum Overlap {
    Volume(PoolPath),
    Kept(PoolPath),
    Location(PoolPath),
}

/// Makes a path count as a volume while it is being made.
pub struct Reservation<'a> {
    catalog: &'a Catalog,
    path: PoolPath,
}

pub(super) fn file_name(key: Key) -> String {
    format!("{key}.json")
}

pub(super) fn read(dir: &Dir, key: Key) -> Result<Option<Record>> {
    match format::load::<Record>(dir, &file_name(key))? {
        Some(record) if record.key() != key => Err(Error::Refused(format!(
            "{} is damaged: it names another path",
            dir.path().join(file_name(key)).display()
        ))),
        record => Ok(record),
    }
}

pub(super) fn recorded_in(dir: &Dir) -> Result<HashSet<Key>> {
    Ok(dir.names()?.iter().filter_map(|name| name.to_str()?.strip_suffix(".json")?.parse().ok()).collect())
}

/// The keys that have a file in `dir`. Drafts that a crash left are removed on the way.
fn keys_in(dir: &Dir) -> Result<Vec<Key>> {
    let mut keys = Vec::new();
    for name in dir.names()? {
        match name.to_str().and_then(|name| name.split_once('.')) {
            Some((key, "json")) => keys.extend(key.parse::<Key>().ok()),
            Some((_, "json.tmp")) => drop(dir.remove_file(&name)),
            _ => {}
        }
    }
    Ok(keys)
}

impl Catalog {
    /// Reads all records from disk. This changes nothing, so it is safe beside a running driver.
    pub(super) fn read_records(reserved: &Dir) -> Result<Vec<Result<Record>>> {
        let Some(dir) = reserved.child(RECORDS)? else { return Ok(Vec::new()) };
        Ok(recorded_in(&dir)?.into_iter().filter_map(|key| read(&dir, key).transpose()).collect())
    }

    /// Reads which keys have a record, and the storage locations. This is much faster than reading the records.
    pub(super) fn read_outline(reserved: &Dir) -> Result<(HashSet<Key>, Vec<PoolPath>)> {
        let keys = reserved.child(RECORDS)?.map_or(Ok(HashSet::new()), |dir| recorded_in(&dir))?;
        let Some(dir) = reserved.child("locations")? else { return Ok((keys, Vec::new())) };
        let load = |key| Some(format::load::<Location>(&dir, &file_name(key)).ok()??.path);
        Ok((keys, recorded_in(&dir)?.into_iter().filter_map(load).collect()))
    }

    /// Reads whether this path has been used as a `storageLocation`.
    pub(super) fn is_location(reserved: &Dir, path: &PoolPath) -> Result<bool> {
        reserved.child("locations")?.map_or(Ok(false), |dir| dir.has(file_name(Key::of(path))))
    }

    pub fn load(reserved: &Dir) -> Result<Self> {
        let records_dir = reserved.ensure(RECORDS, 0o700)?;
        let locations_dir = reserved.ensure("locations", 0o700)?;
        // A driver that was killed may have renamed a record into place without syncing. A retry will
        // acknowledge that record, so it must be durable from here on.
        if let Err(error) = records_dir.sync() {
            tracing::warn!("{error}");
        }
        let mut index = Index::default();
        for batch in keys_in(&records_dir)?.chunks(READ_AHEAD) {
            batch.iter().for_each(|key| records_dir.prefetch(&file_name(*key)));
            for &key in batch {
                match read(&records_dir, key) {
                    Ok(record) => drop(record.map(|record| index.insert(record))),
                    Err(problem) => {
                        tracing::error!("{problem}");
                        index.unreadable.insert(key, problem.to_string());
                    }
                }
            }
        }
        for key in keys_in(&locations_dir)? {
            match format::load::<Location>(&locations_dir, &file_name(key)) {
                Ok(location) => index.locations.extend(location.map(|location| location.path)),
                Err(error) => tracing::error!("{error}"),
            }
        }
        Ok(Self {
            records_dir,
            locations_dir,
            location_writers: Locks::default(),
            index: Mutex::new(index),
            listed_at: Mutex::default(),
        })
    }

    pub fn get(&self, key: Key) -> Result<Option<Arc<Record>>> {
        let index = self.index.lock();
        match index.unreadable.get(&key) {
            Some(problem) => Err(Error::Refused(format!("the volume's record {problem}"))),
            None => Ok(index.records.get(&key).cloned()),
        }
    }

    /// Reads a record from its file. The result differs from [`Catalog::get`] after a save that failed only in its last
    /// sync.
    pub fn on_disk(&self, key: Key) -> Result<Option<Record>> {
        read(&self.records_dir, key)
    }

    pub fn all(&self) -> Vec<Arc<Record>> {
        self.index.lock().records.values().cloned().collect()
    }

    pub fn promised(&self) -> u128 {
        self.index.lock().promised
    }

    pub fn file_of(&self, path: &PoolPath) -> PathBuf {
        self.records_dir.path().join(file_name(Key::of(path)))
    }

    /// The key of the record that has this request name, as its holder's or a former holder's.
    pub fn key_of_request(&self, request: &str) -> Option<Key> {
        self.index.lock().requests.get(request).copied()
    }

    /// Up to `limit` records that have a holder, in the order of their ids.
    pub fn live_after(&self, after: Option<VolumeId>, limit: usize) -> Vec<Arc<Record>> {
        let start = after.map_or(Bound::Unbounded, |id| Bound::Included(id.key));
        let index = self.index.lock();
        let records = index.records.range((start, Bound::Unbounded)).map(|(_, record)| record);
        let live = records.filter(|record| record.holder.as_ref().is_some_and(|holder| Some(holder.id) > after));
        live.take(limit).cloned().collect()
    }

    /// Saves a record durably. The caller must hold the lock on the record's path.
    pub fn save(&self, record: Record) -> Result<Arc<Record>> {
        self.save_after(record, None)
    }

    /// Like [`Catalog::save`], but makes the entries of `parent` durable before the record takes effect.
    pub fn save_after(&self, record: Record, parent: Option<&Dir>) -> Result<Arc<Record>> {
        format::save_after(&self.records_dir, &file_name(record.key()), &record, parent)?;
        Ok(self.index.lock().insert(record))
    }

    pub fn remove(&self, key: Key) -> Result<()> {
        self.records_dir.remove_file(file_name(key))?;
        self.records_dir.sync()?;
        self.index.lock().remove(key);
        Ok(())
    }

    /// The keys that are in the index but have lost their file. The folder is listed only if it has changed.
    pub(super) fn removed_from_disk(&self) -> Result<Vec<Key>> {
        let changed = self.records_dir.changed()?;
        if *self.listed_at.lock() == changed {
            return Ok(Vec::new());
        }
        let on_disk = recorded_in(&self.records_dir)?;
        *self.listed_at.lock() = changed;
        Ok(self.index.lock().records.keys().filter(|key| !on_disk.contains(key)).copied().collect())
    }

    /// Drops a record from the index if its file is gone and `has_data` is false for its path.
    pub(super) fn forget_if_gone(&self, key: Key, has_data: impl Fn(&PoolPath) -> Result<bool>) -> Result<()> {
        let Some(record) = self.index.lock().records.get(&key).cloned() else { return Ok(()) };
        if !self.records_dir.has(file_name(key))? && !has_data(&record.path)? {
            let mut index = self.index.lock();
            // A call may have saved a new record for the path meanwhile.
            if index.records.get(&key).is_some_and(|current| Arc::ptr_eq(current, &record)) {
                index.remove(key);
            }
        }
        Ok(())
    }

    /// Reserves a path and returns what it overlaps. Both happen in one step, so that of two racing calls at least one
    /// sees the other.
    pub fn reserve(&self, path: &PoolPath) -> (Reservation<'_>, Vec<Overlap>) {
        let mut index = self.index.lock();
        let around = |set: &BTreeSet<PoolPath>| -> Vec<PoolPath> {
            path.ancestors().filter(|above| set.contains(above)).chain(set.range(path.descendants()).cloned()).collect()
        };
        let mut overlaps: Vec<_> = around(&index.reserved).into_iter().map(Overlap::Volume).collect();
        let unreadable = path.ancestors().filter(|above| index.unreadable.contains_key(&Key::of(above)));
        overlaps.extend(unreadable.map(Overlap::Volume));
        for other in around(&index.paths) {
            let is_live = index.records.get(&Key::of(&other)).is_some_and(|record| record.holder.is_some());
            overlaps.push(if is_live { Overlap::Volume(other) } else { Overlap::Kept(other) });
        }
        let locations = index.locations.get(path).into_iter().chain(index.locations.range(path.descendants()));
        overlaps.extend(locations.cloned().map(Overlap::Location));
        index.reserved.insert(path.clone());
        (Reservation { catalog: self, path: path.clone() }, overlaps)
    }

    /// Records a `storageLocation`. The driver never sees a StorageClass, so this is its only way to know them.
    pub fn remember_location(&self, path: &PoolPath) -> Result<()> {
        let known = || path.is_root() || self.index.lock().locations.contains(path);
        if known() {
            return Ok(());
        }
        let _writer = self.location_writers.lock(Key::of(path))?;
        if !known() {
            format::save(&self.locations_dir, &file_name(Key::of(path)), &Location { path: path.clone() })?;
            self.index.lock().locations.insert(path.clone());
        }
        Ok(())
    }

    pub fn forget_location(&self, path: &PoolPath) -> Result<()> {
        self.locations_dir.remove_file(file_name(Key::of(path)))?;
        self.index.lock().locations.remove(path);
        Ok(())
    }
}

impl Index {
    fn insert(&mut self, record: Record) -> Arc<Record> {
        let (key, record) = (record.key(), Arc::new(record));
        self.remove(key);
        self.requests.extend(record.requests().map(|request| (request.clone(), key)));
        self.paths.insert(record.path.clone());
        self.promised += record.holder.as_ref().map_or(0, |holder| u128::from(holder.capacity));
        self.records.insert(key, record.clone());
        record
    }

    fn remove(&mut self, key: Key) {
        let Some(record) = self.records.remove(&key) else { return };
        self.paths.remove(&record.path);
        self.promised -= record.holder.as_ref().map_or(0, |holder| u128::from(holder.capacity));
        for request in record.requests() {
            self.requests.remove(request);
        }
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.catalog.index.lock().reserved.remove(&self.path);
    }
}
