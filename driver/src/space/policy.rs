//! The rules for a pool's free space.
//!
//! They come from the flags of `serve`. The driver keeps a copy in each pool, so that a command follows the same
//! rules without being told them, and even while the driver is down.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    error::Result,
    model::Reserve,
    pool::{Pool, format},
};

const FILE: &str = "policy.json";

/// The default is for a pool that has no copy yet. It has no reserve, and lets no command purge the trash for room.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    pub reserve: Reserve,
    pub trash: TrashPolicy,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrashPolicy {
    /// How long an entry stays. With zero, deleted volumes are removed at once.
    pub keep: Duration,
    pub purge_when_short: bool,
}

impl Default for TrashPolicy {
    fn default() -> Self {
        Self { keep: Duration::MAX, purge_when_short: false }
    }
}

impl Policy {
    /// The policy with which the pool was last served.
    pub fn of(pool: &Pool) -> Result<Self> {
        Ok(format::load(&pool.reserved, FILE)?.unwrap_or_default())
    }

    /// Brings the pool's copy up to date.
    pub fn save(&self, pool: &Pool) -> Result<()> {
        // Comparing the text avoids a write for a fraction that does not read back exactly.
        if format::holds(&pool.reserved, FILE, self) { Ok(()) } else { format::save(&pool.reserved, FILE, self) }
    }
}
