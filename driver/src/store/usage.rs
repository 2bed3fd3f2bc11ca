//! The usage and the health of a node's pools, for the metrics and the status.

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use homelab_api::driver::{Fault, FaultKind, PoolHealth, PoolUsage};
use tokio::{sync::Mutex, task::spawn_blocking, time::timeout};

use super::{ConfiguredPool, Store, health};
use crate::{error::Result, space::PoolMeter};

/// How long after a request its volumes are still checked. It counts from the request, so that several requests to a
/// large pool do not add up to a pool that seems hung.
const TIME_FOR_CHECKS: Duration = Duration::from_secs(2);
/// How long a reading may take. It is less than the status and Prometheus wait, so that a disk which hangs is reported
/// as such, and not as a driver that does not answer.
const PATIENCE: Duration = Duration::from_secs(4);

/// Measures one pool. Each pool has its own, so that a disk which hangs does not hide the others.
#[derive(Clone)]
pub struct Meter {
    configured: Arc<ConfiguredPool>,
    /// This is locked until a reading's thread ends, so a hung pool holds one thread however often it is asked.
    meter: Arc<Mutex<PoolMeter>>,
}

pub struct Reading {
    pub usage: PoolUsage,
    pub health: PoolHealth,
}

impl Meter {
    pub fn all(store: &Store) -> Vec<Self> {
        store.pools.iter().map(|configured| Self { configured: configured.clone(), meter: Arc::default() }).collect()
    }

    pub async fn read(self) -> Reading {
        let (configured, deadline) = (self.configured.clone(), Instant::now() + TIME_FOR_CHECKS);
        let down = |kind, why: &str| Reading::down(self.configured.path(), Fault::new(kind, why));
        let reading = async {
            let mut meter = self.meter.clone().lock_owned().await;
            spawn_blocking(move || measure(&configured, &mut meter, deadline)).await
        };
        // A frozen filesystem, or one whose disk is silent, still answers a reading from its caches.
        let outcome = match self.configured.watchdog.check() {
            Ok(()) => timeout(PATIENCE, reading).await.ok(),
            Err(_) => None,
        };
        match outcome {
            Some(Ok(Ok(reading))) => reading,
            Some(Ok(Err(error))) => down(FaultKind::Other, &error.to_string()),
            Some(Err(panic)) => down(FaultKind::Other, &panic.to_string()),
            None => down(FaultKind::Hung, health::HUNG),
        }
    }
}

fn measure(configured: &ConfiguredPool, meter: &mut PoolMeter, deadline: Instant) -> Result<Reading> {
    if let Some(health) = health::absence(configured.notes(), configured.path())? {
        return Ok(Reading::without_usage(health));
    }
    let pool = configured.pool()?;
    let usage = meter.read(&pool, &configured.budget, &configured.counter)?;
    Ok(Reading { usage, health: health::examine(&pool, Some(deadline), |key| pool.catalog.get(key).map(drop))? })
}

impl Reading {
    fn down(path: &Path, fault: Fault) -> Self {
        Self::without_usage(health::faulty(path, fault))
    }

    fn without_usage(health: PoolHealth) -> Self {
        Self { usage: PoolUsage { path: health.path.clone(), ..PoolUsage::default() }, health }
    }
}
