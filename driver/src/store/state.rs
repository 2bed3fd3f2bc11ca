//! Tells which state a recorded volume is in.

use std::collections::HashSet;

use homelab_api::driver::VolumeState;

use crate::{
    backend,
    error::Result,
    model::VolumeId,
    pool::Record,
    sys::{Handle, MountTable},
};

/// The state of a volume, from its record and the `data` that is at its path. `claimed` has the volumes that the
/// cluster's claims hold, and is `None` if the cluster could not be asked.
pub fn state_of(
    record: &Record,
    data: Option<&Handle>,
    mounts: &MountTable,
    claimed: Option<&HashSet<VolumeId>>,
) -> Result<VolumeState> {
    let Some(data) = data else { return Ok(VolumeState::Missing) };
    Ok(match (&record.holder, claimed) {
        _ if backend::user_of(data, mounts)?.is_some() => VolumeState::Mounted,
        _ if record.aside => VolumeState::Aside,
        (Some(_), None) => VolumeState::Unknown,
        (Some(holder), Some(claimed)) if claimed.contains(&holder.id) => VolumeState::Claimed,
        _ => VolumeState::Unclaimed,
    })
}
