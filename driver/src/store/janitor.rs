//! The chores that no call asks for.

use std::{collections::HashSet, sync::Arc, thread, time::Duration};

use super::{Store, ballast, stage};
use crate::error::{Error, Result};

const PAUSE: Duration = Duration::from_secs(3);

impl Store {
    /// The thread ends once the store is dropped.
    pub fn start_janitor(self: &Arc<Self>) -> Result<()> {
        let store = Arc::downgrade(self);
        let work = move || {
            let mut known = HashSet::new();
            while let Some(problems) = store.upgrade().map(|store| store.tidy()) {
                // A pool that has become read-only would otherwise fill the log.
                problems.difference(&known).for_each(|problem| tracing::warn!("{problem}"));
                known = problems;
                thread::sleep(PAUSE);
            }
        };
        let spawned = thread::Builder::new().name("janitor".into()).spawn(work);
        spawned.map(drop).map_err(|cause| Error::Unavailable(format!("cannot start a thread: {cause}")))
    }

    fn tidy(&self) -> HashSet<String> {
        let mut problems = HashSet::new();
        for slot in &self.slots {
            let Some(pool) = slot.pool_if_open() else { continue };
            let chores = [
                stage::sweep(&pool.reserved).map(|found| {
                    if found {
                        pool.reaper.wake()
                    }
                }),
                slot.budget.purger.expire(&pool),
                slot.budget.relieve(&pool).map(drop),
                ballast::refill(&pool.reserved),
            ];
            problems.extend(chores.into_iter().filter_map(Result::err).map(|error| error.to_string()));
        }
        problems
    }
}
