//! Removes deleted volumes in the background. Its queue is a directory, so it survives a restart.

use std::{
    sync::mpsc::{self, RecvTimeoutError, SyncSender},
    thread,
    time::Duration,
};

use uuid::Uuid;

use crate::{
    error::{Error, Result},
    sys::{Dir, remove_tree},
};

const QUEUE: &str = "deleting";
const RETRY: Duration = Duration::from_secs(300);

/// The thread that empties the queue. It ends when this value is dropped.
pub struct Remover {
    wake: SyncSender<()>,
}

impl Remover {
    pub fn start(reserved: &Dir) -> Result<Self> {
        let queue = reserved.ensure(QUEUE, 0o700)?;
        let (wake, woken) = mpsc::sync_channel(1);
        let work = move || {
            loop {
                if let Err(error) = empty(&queue) {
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

/// Returns when all that was queued is gone, whichever thread or process removed it.
pub fn drain(reserved: &Dir) -> Result<()> {
    reserved.child(QUEUE)?.map_or(Ok(()), |queue| empty(&queue))
}

fn empty(queue: &Dir) -> Result<()> {
    let _alone = queue.lock()?;
    let (mut before, mut outcome) = (Vec::new(), Ok(()));
    loop {
        // Progress is judged by listing the queue again, because a failed filesystem may list a name and yet say that
        // it is gone.
        let names = queue.names()?;
        if names == before {
            return outcome;
        }
        outcome = names.iter().map(|name| remove_tree(queue, name)).fold(Ok(()), Result::and);
        before = names;
    }
}
