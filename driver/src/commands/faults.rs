//! What is wrong with a pool and its volumes, in words and with the cures, for `doctor` and `pools`.

use std::{env, path::Path};

use anyhow::Result;
use homelab_api::driver::{DEFAULT_NAME, FaultKind};

use super::in_cluster;
use crate::{pool::Pool, store::health, sys::Dir};

/// The id of the pool that belongs at `path`, and what to do, if that pool is away.
pub fn absence(notes: Option<&Dir>, path: &Path) -> Result<Option<(Option<String>, String)>> {
    Ok(health::absence(notes, path)?.map(|pool| {
        let why = pool.fault.unwrap_or_default().message;
        let what = env::var("HOMELAB_NODE").ok().or(pool.id.clone()).unwrap_or_default();
        let cure = format!("mount its replacement and run kubectl homelab forget {what} --delete-claims");
        (pool.id, format!("{why}. Mount its disk or, if that is gone for good, {cure}"))
    }))
}

/// Lists the faults of the pool at `path`, and of its records and its claims' data.
pub fn all(notes: Option<&Dir>, path: &Path) -> Vec<String> {
    try_all(notes, path).unwrap_or_else(|error| vec![format!("{error:#}")])
}

fn try_all(notes: Option<&Dir>, path: &Path) -> Result<Vec<String>> {
    if let Some((_, problem)) = absence(notes, path)? {
        return Ok(vec![format!("the pool is away: {problem}")]);
    }
    let pool = health::examine(&Pool::open(path)?, None, |_| Ok(()))?;
    let mut broken: Vec<_> = pool.volumes.into_iter().filter(|(_, volume)| volume.fault.is_some()).collect();
    let driver_name = env::var("HOMELAB_DRIVER_NAME").unwrap_or(DEFAULT_NAME.into());
    // Kept data may be removed by hand. Only the cluster knows which volumes have a claim.
    if !broken.is_empty()
        && let Ok(claimed) = in_cluster(&driver_name, async |cluster| Ok(cluster.claimed().await?))
    {
        broken.retain(|(handle, _)| handle.parse().is_ok_and(|id| claimed.contains(&id)));
    }
    let faults = pool.damaged.into_values().chain(broken.into_iter().filter_map(|(_, volume)| volume.fault));
    let describe = |fault: homelab_api::driver::Fault| match fault.kind {
        FaultKind::ReadOnly => format!("{}; dmesg on the node says why", fault.message),
        _ => format!("{}; kubectl homelab status names the cure", fault.message),
    };
    Ok(pool.fault.into_iter().chain(faults).map(describe).collect())
}
