//! The usage and the health of a node's pools, for the metrics and the status.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use homelab_api::driver::{Fault, FaultKind, PoolHealth, PoolUsage};

use super::{Store, health};
use crate::{error::Result, space::PoolMeter};

/// How long one reading spends on checking that the volumes have their data.
const TIME_FOR_CHECKS: Duration = Duration::from_millis(1500);

/// Measures one pool, and remembers where its last reading stopped. Each pool has its own, so that a disk which hangs
/// does not hide the others.
pub struct Meter {
    store: Arc<Store>,
    index: usize,
    meter: PoolMeter,
}

pub struct Reading {
    pub usage: PoolUsage,
    pub health: PoolHealth,
}

impl Meter {
    /// A meter for each pool, with that pool's path.
    pub fn all(store: &Arc<Store>) -> impl Iterator<Item = (PathBuf, Self)> {
        store.pools.iter().enumerate().map(|(index, configured)| {
            (configured.path().into(), Self { store: store.clone(), index, meter: PoolMeter::default() })
        })
    }

    pub fn read(&mut self) -> Reading {
        self.try_read().unwrap_or_else(|error| {
            Reading::down(self.store.pools[self.index].path(), Fault::new(FaultKind::Other, error))
        })
    }

    fn try_read(&mut self) -> Result<Reading> {
        let configured = &self.store.pools[self.index];
        if let Some(health) = health::absence(configured.notes(), configured.path())? {
            return Ok(Reading::without_usage(health));
        }
        let pool = configured.pool()?;
        let usage = self.meter.read(&pool, &configured.budget, &configured.counter)?;
        let deadline = Some(Instant::now() + TIME_FOR_CHECKS);
        Ok(Reading { usage, health: health::examine(&pool, deadline, |key| pool.catalog.get(key).map(drop))? })
    }
}

impl Reading {
    pub fn down(path: &Path, fault: Fault) -> Self {
        Self::without_usage(health::faulty(path, fault))
    }

    fn without_usage(health: PoolHealth) -> Self {
        Self { usage: PoolUsage { path: health.path.clone(), ..PoolUsage::default() }, health }
    }
}
