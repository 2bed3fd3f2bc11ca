//! Counts a directory's usage without making the caller wait or keeping the disk busy.

use std::{
    collections::HashMap,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rustix::fs::FileType;

use crate::{
    error::{Error, Result},
    sys::{Dir, Handle, Identity, Tally, walk},
};

/// A volume with no more entries than this is counted afresh for each call.
const SMALL: u64 = 2000;
/// A count is reused for this long, or for ten times as long as it took if that is longer.
const FRESH: Duration = Duration::from_secs(60);
const FORGOTTEN: Duration = Duration::from_secs(24 * 3600);
/// The most counts that may wait for their turn, since each is a thread. A later call starts any further ones.
const MOST_WAITING: usize = 16;

#[derive(Default)]
pub struct Counter {
    large: Arc<Mutex<HashMap<Identity, Count>>>,
    /// Only one large volume is counted at a time.
    turn: Arc<Mutex<()>>,
}

#[derive(Clone, Copy)]
struct Count {
    tally: Tally,
    partial: bool,
    /// When the directory should be counted again. It is `None` while a count is running.
    stale_at: Option<Instant>,
}

impl Counter {
    /// The bytes that a file or a directory takes on disk. It is `None` until the first count has ended.
    pub fn bytes(&self, entry: &Handle) -> Result<Option<u64>> {
        if entry.file_type()? != FileType::Directory {
            return entry.allocated().map(Some);
        }
        self.count(&Dir::of(entry)?).map(|(tally, partial)| (!partial).then_some(tally.bytes))
    }

    /// Returns a directory's usage, and whether that is the partial result of a first count that is still running.
    pub fn count(&self, dir: &Dir) -> Result<(Tally, bool)> {
        let identity = dir.identity()?;
        let known = self.large.lock().get(&identity).copied();
        if let Some(count) = known.filter(|count| count.stale_at.is_none_or(|time| Instant::now() < time)) {
            return Ok((count.tally, count.partial));
        }
        let (mut seen, mut so_far) = (0, Tally::default());
        let small = walk(dir, |entry| {
            (seen, so_far) = (seen + 1, entry.tally);
            Ok(seen <= SMALL)
        })?;
        let mut large = self.large.lock();
        large.retain(|_, count| count.stale_at.is_none_or(|time| time.elapsed() < FORGOTTEN));
        if let Some(tally) = small {
            large.remove(&identity);
            return Ok((tally, false));
        }
        let waiting = large.values().filter(|count| count.stale_at.is_none()).count();
        let count =
            large.entry(identity).or_insert(Count { tally: so_far, partial: true, stale_at: Some(Instant::now()) });
        if count.stale_at.is_some() && waiting < MOST_WAITING {
            self.recount(Dir::of(dir)?, identity)?;
            count.stale_at = None;
        }
        Ok((count.tally, count.partial))
    }

    fn recount(&self, dir: Dir, identity: Identity) -> Result<()> {
        let (large, turn, path) = (self.large.clone(), self.turn.clone(), dir.path().to_owned());
        let work = move || {
            let _turn = turn.lock();
            let (started, mut working_since, mut seen) = (Instant::now(), Instant::now(), 0);
            let counted = walk(&dir, |entry| {
                seen += 1;
                if seen % SMALL == 0 {
                    large
                        .lock()
                        .get_mut(&identity)
                        .into_iter()
                        .filter(|count| count.partial)
                        .for_each(|count| count.tally = entry.tally);
                    // Sleeping as long as the work took leaves the disk to the apps for half of the time.
                    thread::sleep(working_since.elapsed());
                    working_since = Instant::now();
                }
                Ok(true)
            });
            let counted = counted.inspect_err(|error| tracing::warn!("{error}")).ok().flatten();
            if let Some(count) = large.lock().get_mut(&identity) {
                count.stale_at = Some(Instant::now() + FRESH.max(started.elapsed() * 10));
                if let Some(tally) = counted {
                    (count.tally, count.partial) = (tally, false);
                }
            }
        };
        let spawned = thread::Builder::new().name("usage".into()).spawn(work);
        spawned.map(drop).map_err(|cause| Error::io("start a thread for", path, cause))
    }
}
