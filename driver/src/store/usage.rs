//! The usage of all of a node's pools, for the metrics and the status.

use homelab_api::driver::PoolUsage;

use super::{ConfiguredPool, Store};
use crate::space::PoolMeter;

/// Measures every pool, and remembers for each where its last reading stopped.
#[derive(Default)]
pub struct Meter(Vec<PoolMeter>);

impl Meter {
    pub fn read(&mut self, store: &Store) -> Vec<PoolUsage> {
        self.0.resize_with(store.pools.len(), PoolMeter::default);
        let read = |(configured, meter): (&std::sync::Arc<ConfiguredPool>, &mut PoolMeter)| {
            let usage = configured.pool().and_then(|pool| meter.read(&pool, &configured.budget, &configured.counter));
            usage.unwrap_or_else(|_| down(configured))
        };
        store.pools.iter().zip(&mut self.0).map(read).collect()
    }

    /// Describes every pool as down. This is the answer when a reading hangs, since it is not known on which disk.
    pub fn all_down(store: &Store) -> Vec<PoolUsage> {
        store.pools.iter().map(|configured| down(configured)).collect()
    }
}

fn down(configured: &ConfiguredPool) -> PoolUsage {
    PoolUsage { path: configured.path().into(), ..PoolUsage::default() }
}
