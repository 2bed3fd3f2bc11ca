//! Locks within one process, one for each key, so that calls on different volumes never wait for each other.

use std::{
    collections::HashSet,
    hash::Hash,
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};

use crate::error::{Error, Result};

/// How long a call waits for a lock. Most calls take milliseconds, so waiting is faster than the caller's backoff. The
/// bound keeps retries against a hung disk from piling up as threads.
const TIMEOUT: Duration = Duration::from_secs(10);

pub struct Locks<K> {
    held: Mutex<HashSet<K>>,
    released: Condvar,
}

pub struct Guard<'a, K: Eq + Hash> {
    locks: &'a Locks<K>,
    key: K,
}

impl<K> Default for Locks<K> {
    fn default() -> Self {
        Self { held: Mutex::default(), released: Condvar::new() }
    }
}

impl<K: Clone + Eq + Hash> Locks<K> {
    pub fn lock(&self, key: K) -> Result<Guard<'_, K>> {
        self.lock_until(key, Instant::now() + TIMEOUT)
    }

    fn lock_until(&self, key: K, deadline: Instant) -> Result<Guard<'_, K>> {
        let mut held = self.held.lock();
        while !held.insert(key.clone()) {
            if self.released.wait_until(&mut held, deadline).timed_out() {
                return Err(Error::Aborted(
                    "an earlier call for this is still running; a large copy takes a while".into(),
                ));
            }
        }
        Ok(Guard { locks: self, key })
    }
}

impl<K: Eq + Hash> Drop for Guard<'_, K> {
    fn drop(&mut self) {
        self.locks.held.lock().remove(&self.key);
        self.locks.released.notify_all();
    }
}

/// Counts the copies that are reading from each source.
pub struct Pins<K>(Mutex<Vec<K>>);

pub struct Pin<'a, K: PartialEq> {
    pins: &'a Pins<K>,
    key: K,
}

impl<K> Default for Pins<K> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Clone + PartialEq> Pins<K> {
    /// Marks a source as being copied. The caller must hold the source's lock, as must anyone who calls
    /// [`Pins::check`].
    pub fn pin(&self, key: K) -> Pin<'_, K> {
        self.0.lock().push(key.clone());
        Pin { pins: self, key }
    }

    pub fn check(&self, key: &K) -> Result<()> {
        if self.0.lock().contains(key) {
            Err(Error::Aborted("a copy of it is being made; try again when that is done".into()))
        } else {
            Ok(())
        }
    }
}

impl<K: PartialEq> Drop for Pin<'_, K> {
    fn drop(&mut self) {
        let mut pinned = self.pins.0.lock();
        if let Some(position) = pinned.iter().position(|key| *key == self.key) {
            pinned.swap_remove(position);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_held_key_blocks_itself_and_no_other() {
        let locks = Locks::default();
        let first = locks.lock("a").unwrap();
        assert!(locks.lock_until("b", Instant::now()).is_ok());
        assert!(matches!(locks.lock_until("a", Instant::now()), Err(Error::Aborted(_))));
        drop(first);
        assert!(locks.lock_until("a", Instant::now()).is_ok());
    }
}
