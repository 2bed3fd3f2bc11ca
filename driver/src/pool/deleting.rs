//! Removes deleted volumes in the background. Its queue is a directory, so it survives a restart.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    sync::mpsc::{self, RecvTimeoutError, SyncSender},
    thread,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::format;
use crate::{
    error::{Error, Result},
    sys::{Dir, Handle, remove_tree},
};

const QUEUE: &str = "deleting";
const RETRY: Duration = Duration::from_secs(300);
const UNREMOVED: &str = "unremoved.json";

/// What the last pass could not remove from the queue.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Unremoved {
    /// The reason for each name.
    pub reasons: BTreeMap<String, String>,
}

/// The thread that empties the queue. It ends when this value is dropped.
pub struct Remover {
    wake: SyncSender<()>,
}

impl Remover {
    pub fn start(reserved: &Dir) -> Result<Self> {
        reserved.ensure(QUEUE, 0o700)?;
        let own = Dir::of(reserved)?;
        let (wake, woken) = mpsc::sync_channel(1);
        let work = move || {
            loop {
                let left = drain(&own).map(|left| Vec::from_iter(left.reasons.into_values()));
                for error in left.unwrap_or_else(|error| vec![error.to_string()]) {
                    tracing::warn!("a deleted volume is not yet fully removed: {error}");
                }
                if woken.recv_timeout(RETRY) == Err(RecvTimeoutError::Disconnected) {
                    return;
                }
            }
        };
        let spawned = thread::Builder::new().name("remover".into()).spawn(work);
        spawned.map_err(|cause| Error::io("start a thread for", reserved.path(), cause))?;
        Ok(Self { wake })
    }

    pub fn wake(&self) {
        // A full channel means that a wake-up is already on its way.
        let _ = self.wake.try_send(());
    }
}

/// Moves an entry into the queue. The caller must then wake the [`Remover`], or call [`drain`].
pub fn enqueue(reserved: &Dir, parent: &Dir, name: &str) -> Result<()> {
    parent.rename(name, &reserved.ensure(QUEUE, 0o700)?, &Uuid::new_v4().to_string())
}

/// The names that are in the queue now.
pub fn queued(reserved: &Dir) -> Result<Vec<OsString>> {
    reserved.child(QUEUE)?.map_or(Ok(Vec::new()), |queue| queue.names())
}

/// The data that could not be removed, each with the reason.
pub fn unremoved(reserved: &Dir) -> Result<Vec<(Handle, String)>> {
    let Some(queue) = reserved.child(QUEUE)? else { return Ok(Vec::new()) };
    let reasons = last_unremoved(reserved).reasons.into_iter();
    Ok(reasons.filter_map(|(name, reason)| Some((queue.entry(name).ok()??, reason))).collect())
}

fn last_unremoved(reserved: &Dir) -> Unremoved {
    format::load(reserved, UNREMOVED).ok().flatten().unwrap_or_default()
}

/// Returns when all that was queued is gone, whichever thread or process removed it, except what cannot be removed.
pub fn drain(reserved: &Dir) -> Result<Unremoved> {
    let Some(queue) = reserved.child(QUEUE)? else { return Ok(Unremoved::default()) };
    let _alone = queue.lock()?;
    let (mut before, mut left) = (Vec::new(), Unremoved::default());
    loop {
        // Progress is judged by listing the queue again, because a failed filesystem may list a name and yet say that
        // it is gone.
        let names = queue.names()?;
        if names == before {
            break;
        }
        let failure =
            |name: &OsString| Some((name.display().to_string(), remove_tree(&queue, name).err()?.to_string()));
        left.reasons = names.iter().filter_map(failure).collect();
        before = names;
    }
    if left != last_unremoved(reserved) {
        // The note is only for listings, and the next pass writes it if this one cannot.
        let _ = format::save(reserved, UNREMOVED, &left);
    }
    Ok(left)
}
