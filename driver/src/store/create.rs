//! CreateVolume: a retry, an adoption or a new directory.

use std::{path::PathBuf, sync::Arc};

use super::{
    Held, Store, Volume,
    catalog::{Overlap, Reservation},
    pool::Pool,
    record::{Holder, Origin, Record},
    slot::Slot,
};
use crate::{
    error::{Error, Result},
    model::{Key, Parameters, PoolPath, Segment, SizeRange, VolumeId},
    sys::{Dir, MountTable},
};

#[derive(Clone, Debug)]
pub struct NewVolume {
    pub request: String,
    pub size: SizeRange,
    pub parameters: Parameters,
}

/// Where a request would look for data to adopt.
pub struct Prospect {
    pub path: PathBuf,
    pub has_data: bool,
}

struct Place<'a> {
    slot: &'a Slot,
    location: PoolPath,
    path: PoolPath,
}

impl Store {
    pub fn create(&self, new: &NewVolume) -> Result<Volume> {
        let place = self.place(new)?;
        let _request = self.requests.lock(new.request.clone())?;
        let pool = place.slot.pool()?;
        if let Some(earlier) = self.retry(new, &place)? {
            return Ok(earlier);
        }
        let mut path = place.path.clone();
        for number in 2..u32::MAX {
            let _path = self.paths.lock(Key::of(&path))?;
            let previous = pool.catalog.get(Key::of(&path))?;
            let held = previous.as_ref().is_some_and(|record| record.holder.is_some());
            if new.parameters.reuse_existing || !(held || pool.has(&path)?) {
                return Ok(occupy(pool, &place.location, &path, previous.as_deref(), new)?.describe());
            }
            path = place.path.sibling(number);
        }
        Err(Error::Refused(format!("no name is free beside {}", pool.absolute(&place.path).display())))
    }

    /// `None` for a request that would not adopt: a retry, or one that must start empty.
    pub fn prospect(&self, new: &NewVolume) -> Result<Option<Prospect>> {
        let place = self.place(new)?;
        if !new.parameters.reuse_existing || self.earlier(&new.request).is_some() {
            return Ok(None);
        }
        let has_data = place.slot.pool().and_then(|pool| pool.has(&place.path)).unwrap_or(false);
        Ok(Some(Prospect { path: place.slot.path().join(&place.path), has_data }))
    }

    fn place(&self, new: &NewVolume) -> Result<Place<'_>> {
        let (slot, location) = self.locate(new.parameters.location.as_deref())?;
        let path = match &new.parameters.claim {
            Some(claim) => location.join(&claim.namespace).join(&claim.name),
            None => location.join(&Segment::parse("volume name", &new.request)?),
        };
        Ok(Place { slot, location, path })
    }

    fn earlier(&self, request: &str) -> Option<(Arc<Pool>, Key)> {
        let mut pools = self.slots.iter().filter_map(|slot| slot.pool().ok());
        pools.find_map(|pool| pool.catalog.key_of_request(request).map(|key| (pool, key)))
    }

    fn retry(&self, new: &NewVolume, place: &Place) -> Result<Option<Volume>> {
        let Some((pool, key)) = self.earlier(&new.request) else { return Ok(None) };
        let _path = self.paths.lock(key)?;
        // It may have been deleted while this call waited for the lock.
        let record = pool.catalog.get(key)?.filter(|record| record.requests().any(|name| *name == new.request));
        let Some(record) = record else { return Ok(None) };
        let mismatch = |what: &str| Err(Error::Mismatch(format!("volume {:?} {what}", new.request)));
        let Some(holder) = record.holder.clone().filter(|holder| holder.request == new.request) else {
            return mismatch("was made before, and a newer claim has adopted its data");
        };
        if !new.size.contains(holder.capacity) {
            return mismatch(&format!("exists with another size, {} bytes", holder.capacity));
        }
        let same_place = pool.root.path() == place.slot.path()
            && record.path.split().0 == place.path.split().0
            && record.claim == new.parameters.claim;
        if !same_place || (holder.retain, holder.reuse) != (new.parameters.retain, new.parameters.reuse_existing) {
            return mismatch(&format!("exists with other parameters, at {}", pool.absolute(&record.path).display()));
        }
        let held = Held { pool, record, holder };
        held.data()?;
        Ok(Some(held.describe()))
    }
}

/// Gives `path` to the request, with whatever data is there. The caller holds the path's lock.
fn occupy(
    pool: Arc<Pool>,
    location: &PoolPath,
    path: &PoolPath,
    previous: Option<&Record>,
    new: &NewVolume,
) -> Result<Held> {
    let reservation = reserve(&pool, path)?;
    let existing = pool.root.child(path)?;
    if let Some(data) = &existing
        && let Some(point) = MountTable::read()?.use_of(data)?
    {
        return Err(Error::Refused(format!(
            "{} cannot be adopted while it is still mounted at {}",
            data.path().display(),
            point.display()
        )));
    }
    pool.catalog.remember_location(location)?;
    let holder = Holder {
        id: VolumeId::fresh(Key::of(path)),
        request: new.request.clone(),
        capacity: new.size.choose(),
        retain: new.parameters.retain,
        reuse: new.parameters.reuse_existing,
    };
    let save = |data: &Dir| {
        let directory = data.identity()?;
        let made = existing.is_none() || previous.is_some_and(|record| record.made(directory));
        pool.catalog.save(Record {
            path: path.clone(),
            claim: new.parameters.claim.clone(),
            origin: if made { Origin::Created } else { Origin::Found },
            directory,
            holder: Some(holder.clone()),
            former: previous.map(Record::succession).unwrap_or_default(),
        })
    };
    let record = match &existing {
        Some(data) => save(data)?,
        None => pool.make_directory(path, save)?,
    };
    if existing.is_none() && previous.is_some() {
        tracing::warn!(path = %pool.absolute(path).display(), "starting empty: the former claim's directory was removed");
    }
    let verb = if existing.is_some() { "adopted" } else { "created" };
    tracing::info!(id = %holder.id, path = %pool.absolute(path).display(), "{verb}");
    drop(reservation);
    Ok(Held { pool, record, holder })
}

fn reserve<'a>(pool: &'a Pool, path: &PoolPath) -> Result<Reservation<'a>> {
    let (reservation, overlaps) = pool.catalog.reserve(path);
    for overlap in overlaps {
        // Kept data and locations stop counting once their directory has been removed.
        let mut cure = String::from("use another claim name or storageLocation");
        let (what, other) = match overlap {
            Overlap::Kept(other) if !pool.has(&other)? => {
                pool.catalog.remove(Key::of(&other))?;
                continue;
            }
            Overlap::Location(other) if !pool.has(&other)? => {
                pool.catalog.forget_location(&other)?;
                continue;
            }
            Overlap::Volume(other) => ("the volume", other),
            Overlap::Kept(other) => {
                cure += &format!(
                    ", or forget that data by removing {} and restarting the driver",
                    pool.catalog.file_of(&other).display()
                );
                ("the kept data", other)
            }
            Overlap::Location(other) => ("a class's storageLocation", other),
        };
        let relation = match other.as_str().len().cmp(&path.as_str().len()) {
            std::cmp::Ordering::Less => "lie inside",
            std::cmp::Ordering::Equal => "be",
            std::cmp::Ordering::Greater => "hold",
        };
        return Err(Error::Refused(format!(
            "a volume at {} would {relation} {what} at {}; {cure}",
            pool.absolute(path).display(),
            pool.absolute(&other).display()
        )));
    }
    Ok(reservation)
}
