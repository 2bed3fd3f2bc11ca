//! The work that the driver does by itself every few seconds, such as purging the trash.

use std::{collections::HashSet, sync::Arc, thread, time::Duration};

use super::Store;
use crate::{
    error::{Error, Result},
    space::{emergency_space, staging},
};

const PAUSE: Duration = Duration::from_secs(3);

impl Store {
    /// Starts the maintenance thread, which ends once the store is dropped.
    pub fn start_maintenance(self: &Arc<Self>) -> Result<()> {
        let store = Arc::downgrade(self);
        let work = move || {
            let mut known = HashSet::new();
            while let Some(problems) = store.upgrade().map(|store| store.maintain()) {
                // Only new problems are logged, because a pool that has become read-only would otherwise fill the log.
                problems.difference(&known).for_each(|problem| tracing::warn!("{problem}"));
                known = problems;
                thread::sleep(PAUSE);
            }
        };
        let spawned = thread::Builder::new().name("maintenance".into()).spawn(work);
        spawned.map(drop).map_err(|cause| Error::Unavailable(format!("cannot start a thread: {cause}")))
    }

    fn maintain(&self) -> HashSet<String> {
        let mut problems = HashSet::new();
        for configured in &self.pools {
            let Some(pool) = configured.pool_if_open() else { continue };
            let outcomes = [
                pool.forget_trashed(),
                staging::sweep(&pool.reserved).map(|found| {
                    if found {
                        pool.wake_remover()
                    }
                }),
                configured.budget.purger.expire(&pool),
                configured.budget.purge_if_short(&pool).map(drop),
                configured.budget.policy.save(&pool),
                emergency_space::refill(&pool.reserved),
            ];
            problems.extend(outcomes.into_iter().filter_map(Result::err).map(|error| error.to_string()));
        }
        problems
    }
}
