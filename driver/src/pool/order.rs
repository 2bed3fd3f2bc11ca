//! The order in which volumes were deleted and snapshots were taken.
//!
//! The wall clock cannot give it, because a node without a battery boots into the past. So each event gets a position,
//! which is the time in milliseconds, or else just after the latest position that this process has seen in any pool.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::{SystemTime, UNIX_EPOCH},
};

use super::Pool;
use crate::error::Result;

static LATEST: AtomicU64 = AtomicU64::new(0);

pub(super) fn position_of(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis().try_into().unwrap_or(u64::MAX)
}

pub(super) fn is_behind(now: SystemTime) -> bool {
    position_of(now) <= LATEST.load(Ordering::Relaxed)
}

/// The position of an event that happens `now`.
pub fn next_position(now: SystemTime) -> u64 {
    let after = |latest: u64| position_of(now).max(latest.saturating_add(1));
    let (Ok(latest) | Err(latest)) = LATEST.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |it| Some(after(it)));
    after(latest)
}

/// Makes every later event come after this position.
pub(super) fn observe(position: u64) {
    LATEST.fetch_max(position, Ordering::Relaxed);
}

impl Pool {
    /// Makes every later event come after this pool's deletions and snapshots.
    pub fn observe_order(&self) -> Result<()> {
        self.list_snapshots()?.into_iter().filter_map(|(_, it)| it.ok()).for_each(|it| observe(it.position()));
        self.trash().observe_order()
    }
}
