//! What kubelet asks of a published volume: its usage, and a larger size.

use std::path::Path;

use super::{Store, health};
use crate::{
    backend::{Data, Usage, image},
    error::{Error, Result},
    model::{Layout, SizeRange, VolumeId},
    pool::Record,
    space::emergency_space,
    sys::{Dir, Handle, MountTable},
};

const NEARLY_FULL: u64 = 4 << 20;

pub struct Stats {
    /// The usage, or `None` if a problem keeps it from being measured.
    pub usage: Option<Usage>,
    pub problem: Option<String>,
}

impl Store {
    /// Measures a published volume and checks its health. It takes no lock, so that it answers during any other call.
    pub fn stats(&self, id: VolumeId, path: &Path) -> Result<Stats> {
        let found = match self.require(id) {
            Err(error @ Error::NotFound(_)) => return Err(error),
            found => found,
        };
        let (point, mounts) = self.mount_of(id, path)?;
        let measured = found.and_then(|volume| {
            let data = volume.data()?;
            check_is_current(&*data, &point)?;
            if volume.record.layout != Layout::Raw {
                Dir::of(&point)?.is_empty()?;
            }
            let counter = &self.configured(&volume.pool)?.counter;
            let usage = data.usage(&point, volume.holder.capacity, &volume.holder.limit, counter)?;
            let problem = if mounts.is_read_only(data.handle())? || mounts.is_read_only(&point)? {
                Some(format!("the filesystem of {} has become read-only", volume.path().display()))
            } else if volume.record.layout != Layout::Directory && volume.pool.root.space()?[0].available < NEARLY_FULL
            {
                Some(format!("pool {} is full, so writes to the image fail", volume.pool.root.path().display()))
            } else {
                (!data.is_in_force(&volume.holder.limit)?)
                    .then(|| format!("its {} is no longer in force; see kubectl homelab doctor", volume.holder.limit))
            };
            Ok(Stats { usage: Some(usage), problem })
        });
        Ok(measured.unwrap_or_else(|error| Stats { usage: None, problem: Some(error.to_string()) }))
    }

    /// Grows a volume, and returns its new capacity. A volume never shrinks.
    pub fn expand(&self, id: VolumeId, path: &Path, size: SizeRange) -> Result<u64> {
        let _path = self.lock_volume(id)?;
        let mut volume = self.require(id)?;
        self.mount_of(id, path)?;
        self.check_image_is_free(&volume)?;
        let before = volume.holder.capacity;
        let capacity = size.required().map_or(Ok(before), |_| size.at_least(before, "since a volume never shrinks"))?;
        let budget = &self.configured(&volume.pool)?.budget;
        // A lack of room is reported as a refusal. With any other gRPC code, kubelet would not start the pod again
        // until the volume had grown.
        let promise = (capacity > before).then(|| budget.promise(&volume.pool, id.key, capacity)).transpose();
        let _promise = promise.map_err(|error| Error::Refused(error.to_string()))?;
        volume.data()?.grow(capacity, &volume.holder.limit)?;
        if capacity > before {
            volume.holder.capacity = capacity;
            let record =
                Record { holder: Some(volume.holder.clone()), ..health::to_save_again(&volume.pool, &volume.record)? };
            emergency_space::with_spare_room(&volume.pool.reserved, || volume.pool.catalog.save(record.clone()))?;
            tracing::info!(%id, path = %volume.path().display(), capacity, "enlarged");
        }
        Ok(capacity)
    }

    /// The volume's mount at `path`.
    fn mount_of(&self, id: VolumeId, path: &Path) -> Result<(Handle, MountTable)> {
        let absent = || Error::NotFound(format!("volume {id} is not published at {}", path.display()));
        let (parent, name) = self.target_parent(path).ok().flatten().ok_or_else(absent)?;
        let (point, mounts) = (parent.mount_point(name)?.ok_or_else(absent)?, MountTable::read()?);
        let is_image = image::device_at(&point, id.key, &mounts)?.is_some();
        let is_ours = point.is_mounted_in(&parent)? && (is_image || self.is_bind_of(id, &point, &mounts)?);
        if is_ours { Ok((point, mounts)) } else { Err(absent()) }
    }
}

fn check_is_current(data: &dyn Data, point: &Handle) -> Result<()> {
    match data.is_published_at(point, None)? {
        Some(_) => Ok(()),
        None => Err(Error::Refused(format!(
            "{} was replaced while in use; restart the pod",
            data.handle().path().display()
        ))),
    }
}
