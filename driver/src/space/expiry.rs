//! Purges each entry of the trash when its time is up.
//!
//! The wall clock plays no part, because it may be days off at the deletion or at any time after it. An entry's age is
//! the time for which a driver has seen it in the trash, which is never more than its true age.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::purge_entry;
use crate::{
    error::Result,
    model::TrashId,
    pool::{Pool, format},
};

const FILE: &str = "trash-ages.json";
/// The ages are saved this many times in an entry's life, and at least hourly. A restart forgets the time since then.
const SAVES: u32 = 72;
const HOUR: Duration = Duration::from_secs(3600);

#[derive(Serialize, Deserialize)]
struct SavedAges {
    seconds: BTreeMap<String, u64>,
}

pub struct Expiry {
    /// The pool whose entries these are.
    pool: Option<Uuid>,
    ages: BTreeMap<TrashId, Duration>,
    counted: Instant,
    saved: Instant,
}

impl Default for Expiry {
    fn default() -> Self {
        Self { pool: None, ages: BTreeMap::new(), counted: Instant::now(), saved: Instant::now() }
    }
}

impl Expiry {
    /// Without a readable file, every entry starts from zero.
    fn load(pool: &Pool) -> Self {
        let saved =
            format::load::<SavedAges>(&pool.reserved, FILE).ok().flatten().into_iter().flat_map(|it| it.seconds);
        let ages = saved.filter_map(|(id, seconds)| Some((id.parse().ok()?, Duration::from_secs(seconds))));
        Self { pool: Some(pool.id), ages: ages.collect(), ..Self::default() }
    }

    /// Adds the time since the last call to each age, and purges the entries that have reached `keep`.
    pub fn advance(&mut self, pool: &Pool, keep: Duration) -> Result<()> {
        if self.pool != Some(pool.id) {
            *self = Self::load(pool);
        }
        let trash = pool.trash();
        let ids = trash.ids()?;
        let passed = std::mem::replace(&mut self.counted, Instant::now()).elapsed();
        let age = |id| self.ages.get(&id).map_or(Duration::ZERO, |age| age.saturating_add(passed));
        self.ages = ids.into_iter().map(|id| (id, age(id))).collect();

        let mut outcome = Ok(());
        for (&id, _) in self.ages.iter().filter(|(id, age)| **age >= keep && trash.record(**id).is_ok()) {
            let purged = purge_entry(pool, id);
            if matches!(purged, Ok(true)) {
                tracing::info!(%id, "purged from the trash: its time is up");
            }
            outcome = outcome.and(purged.map(drop));
        }
        if self.ages.values().any(|age| *age < keep) && self.saved.elapsed() >= HOUR.min(keep / SAVES) {
            self.saved = Instant::now();
            let seconds = self.ages.iter().map(|(id, age)| (id.to_string(), age.as_secs())).collect();
            outcome = outcome.and(format::save(&pool.reserved, FILE, &SavedAges { seconds }));
        }
        outcome
    }
}
