//! Reading the figures of pools, volumes and the trash, in bounded time and without any lock that a call waits for.

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Held, Record, Store, pool::Pool, slot::Slot};
use crate::{error::Result, model::VolumeId, sys::Space};

/// How long one reading spends on a pool's volumes, and on its trash. The next goes on from there.
const EFFORT: Duration = Duration::from_millis(200);

#[derive(Debug, Default)]
pub struct Reading {
    pub path: PathBuf,
    /// `None` while the pool is away.
    pub space: Option<Space>,
    pub trash: Option<TrashReading>,
    pub volumes: Vec<VolumeReading>,
}

#[derive(Clone, Copy, Debug)]
pub struct TrashReading {
    pub volumes: u64,
    /// Of those that have been measured.
    pub bytes: u64,
}

#[derive(Debug)]
pub struct VolumeReading {
    pub record: Arc<Record>,
    /// `None` until it has been counted once, and while its data is missing.
    pub used: Option<u64>,
}

/// Has a memory for each pool.
#[derive(Default)]
pub struct Meter(Vec<Memory>);

#[derive(Default)]
struct Memory {
    /// Sorted. Empty unless the volumes are too many for one reading.
    used: Vec<(VolumeId, u64)>,
    /// The last one that was measured.
    last: Option<VolumeId>,
}

impl Reading {
    fn down(slot: &Slot) -> Self {
        Self { path: slot.path().into(), ..Self::default() }
    }
}

impl Meter {
    /// For when a reading hangs, on whichever disk.
    pub fn all_down(store: &Store) -> Vec<Reading> {
        store.slots.iter().map(Reading::down).collect()
    }

    pub fn read(&mut self, store: &Store) -> Vec<Reading> {
        self.0.resize_with(store.slots.len(), Memory::default);
        let read =
            |(slot, memory): (&Slot, &mut Memory)| memory.read(store, slot).unwrap_or_else(|_| Reading::down(slot));
        store.slots.iter().zip(&mut self.0).map(read).collect()
    }
}

impl Memory {
    fn read(&mut self, store: &Store, slot: &Slot) -> Result<Reading> {
        let pool = slot.pool()?;
        pool.reserved.is_empty()?;
        let (space, started) = (pool.root.space()?[0], Instant::now());
        let trash = slot.budget.purger.tally(&pool, |id| {
            let entry = (started.elapsed() < EFFORT).then(|| pool.trash().entry(id))?;
            entry.and_then(|entry| entry.map_or(Ok(None), |entry| store.counter.bytes(&entry))).unwrap_or(Some(0))
        });
        let trash = trash.ok().map(|(volumes, bytes)| TrashReading { volumes, bytes });
        Ok(Reading { path: slot.path().into(), space: Some(space), trash, volumes: self.volumes(store, &pool) })
    }

    fn volumes(&mut self, store: &Store, pool: &Arc<Pool>) -> Vec<VolumeReading> {
        let id = |volume: &VolumeReading| volume.record.holder.as_ref().map(|holder| holder.id);
        let records = pool.catalog.held_after(None, usize::MAX);
        let mut volumes: Vec<_> = records.into_iter().map(|record| VolumeReading { record, used: None }).collect();
        let (done, due) = {
            let start = volumes.partition_point(|volume| id(volume) <= self.last);
            volumes.split_at_mut(start)
        };
        let (started, mut all) = (Instant::now(), true);
        for volume in due.iter_mut().chain(done) {
            all &= started.elapsed() < EFFORT;
            if all {
                (volume.used, self.last) = (measure(store, pool, &volume.record), id(volume));
            } else if let Ok(known) = self.used.binary_search_by_key(&id(volume), |(id, _)| Some(*id)) {
                volume.used = Some(self.used[known].1);
            }
        }
        self.used = volumes.iter().filter(|_| !all).filter_map(|volume| id(volume).zip(volume.used)).collect();
        volumes
    }
}

fn measure(store: &Store, pool: &Arc<Pool>, record: &Arc<Record>) -> Option<u64> {
    let held = Held { pool: pool.clone(), record: record.clone(), holder: record.holder.clone()? };
    held.data().ok()?.used(&held.holder.limit, &store.counter).ok()?
}
