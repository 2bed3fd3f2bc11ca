//! The work that the driver does by itself every few seconds, such as purging the trash.

use std::{collections::HashSet, sync::Arc, thread, time::Duration};

use super::{ConfiguredPool, Store, watchdog};
use crate::{
    error::Result,
    space::{Expiry, emergency_space, staging},
};

const PAUSE: Duration = Duration::from_secs(3);

impl Store {
    /// Starts a maintenance thread for each pool. They end once the store is dropped.
    pub fn start_maintenance(&self) -> Result<()> {
        for configured in self.pools.iter().map(Arc::downgrade) {
            watchdog::spawn("maintenance", move || {
                let (mut known, mut expiry) = (HashSet::new(), Expiry::default());
                while let Some(problems) = configured.upgrade().map(|configured| maintain(&configured, &mut expiry)) {
                    // Only new problems are logged, because a pool that has become read-only would otherwise fill the
                    // log.
                    problems.difference(&known).for_each(|problem| tracing::warn!("{problem}"));
                    known = problems;
                    thread::sleep(PAUSE);
                }
            })?;
        }
        Ok(())
    }
}

fn maintain(configured: &ConfiguredPool, expiry: &mut Expiry) -> HashSet<String> {
    configured.watchdog.probe();
    let pool = match configured.pool() {
        Ok(pool) => pool,
        Err(error) => return [error.to_string()].into(),
    };
    let policy = configured.budget.policy();
    let outcomes = [
        configured.refresh(&pool),
        pool.forget_trashed(),
        staging::sweep(&pool.reserved).map(|found| {
            if found {
                pool.wake_remover()
            }
        }),
        expiry.advance(&pool, policy.trash.keep),
        configured.budget.purge_if_short(&pool).map(drop),
        policy.save(&pool),
        emergency_space::refill(&pool.reserved),
    ];
    outcomes.into_iter().filter_map(Result::err).map(|error| error.to_string()).collect()
}
