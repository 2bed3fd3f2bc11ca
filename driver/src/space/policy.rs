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
    sys::{Space, Tally},
};

const FILE: &str = "policy.json";
/// A copy stays above kubelet's threshold by this much, or by a hundredth of the disk if that is less.
const EVICTION_MARGIN: u64 = 1 << 30;

/// The default is for a pool that has no copy yet. It has no reserve, and lets no command purge the trash for room.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    pub reserve: Reserve,
    pub trash: TrashPolicy,
    /// The free space below which kubelet evicts pods. It is `None` unless the pool is on kubelet's disk.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub eviction_threshold: Option<Reserve>,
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

    /// The free space that a copy or an image must leave on a disk of this size.
    pub fn floor(&self, total: u64) -> u64 {
        let above_eviction = self.evicts_at(total).map(|bytes| bytes.saturating_add(EVICTION_MARGIN.min(total / 100)));
        self.reserve.of(total).max(above_eviction.unwrap_or(0))
    }

    /// The free bytes and inodes that a copy or an image must leave. By default kubelet evicts at 5% of the inodes too.
    pub(super) fn floors(&self, [bytes, inodes]: [Space; 2]) -> Tally {
        Tally { bytes: self.floor(bytes.total), inodes: self.evicts_at(bytes.total).map_or(0, |_| inodes.total / 20) }
    }

    pub(super) fn evicts_at(&self, total: u64) -> Option<u64> {
        self.eviction_threshold.as_ref().map(|threshold| threshold.of(total)).filter(|bytes| *bytes > 0)
    }

    /// Brings the pool's copy up to date.
    pub fn save(&self, pool: &Pool) -> Result<()> {
        // Comparing the text avoids a write for a fraction that does not read back exactly.
        if format::holds(&pool.reserved, FILE, self) { Ok(()) } else { format::save(&pool.reserved, FILE, self) }
    }
}
