//! Removes deleted volumes in the background. Its queue is a directory, so it survives a restart.

use std::{
    sync::{
        Arc,
        mpsc::{self, RecvTimeoutError, SyncSender},
    },
    thread,
    time::Duration,
};

use uuid::Uuid;

use crate::{
    error::{Error, Result},
    sys::{Dir, remove_tree},
};

const RETRY: Duration = Duration::from_secs(300);

/// The thread ends when this is dropped.
pub struct Reaper {
    queue: Arc<Dir>,
    wake: SyncSender<()>,
}

impl Reaper {
    pub fn start(queue: Dir) -> Result<Self> {
        let queue = Arc::new(queue);
        let (wake, woken) = mpsc::sync_channel(1);
        let dir = queue.clone();
        let work = move || {
            loop {
                if let Err(error) = drain(&dir) {
                    tracing::warn!("a deleted volume is not yet fully removed: {error}");
                }
                if woken.recv_timeout(RETRY) == Err(RecvTimeoutError::Disconnected) {
                    return;
                }
            }
        };
        let spawned = thread::Builder::new().name("reaper".into()).spawn(work);
        spawned.map_err(|cause| Error::io("start a thread for", queue.path(), cause))?;
        Ok(Self { queue, wake })
    }

    /// Takes the entry away at once, however large it is.
    pub fn take(&self, parent: &Dir, name: &str) -> Result<()> {
        parent.rename(name, &self.queue, &Uuid::new_v4().to_string())?;
        // A full channel means that a wake-up is already on its way.
        let _ = self.wake.try_send(());
        Ok(())
    }
}

fn drain(queue: &Dir) -> Result<()> {
    loop {
        let (mut progress, mut outcome) = (false, Ok(()));
        for name in queue.names()? {
            let removed = remove_tree(queue, &name);
            progress |= removed.is_ok();
            outcome = outcome.and(removed);
        }
        if !progress {
            return outcome;
        }
    }
}
