//! Locks between processes. The kernel ends them when their holder dies.

use std::os::fd::OwnedFd;

use rustix::{
    fs::{self, FlockOperation, Mode, OFlags},
    io::{Errno, retry_on_intr},
};

use super::Handle;
use crate::error::Result;

/// A held `flock`. It has a descriptor of its own, and so also keeps out the other threads of this process.
pub struct Lock {
    _fd: OwnedFd,
}

impl Handle {
    pub fn lock(&self) -> Result<Lock> {
        self.flock(FlockOperation::LockExclusive).map_err(|cause| self.failure("lock", cause))
    }

    pub fn lock_shared(&self) -> Result<Lock> {
        self.flock(FlockOperation::LockShared).map_err(|cause| self.failure("lock", cause))
    }

    /// Takes the exclusive lock, or returns `None` if anyone else holds a lock.
    pub fn lock_if_free(&self) -> Result<Option<Lock>> {
        match self.flock(FlockOperation::NonBlockingLockExclusive) {
            Err(Errno::WOULDBLOCK) => Ok(None),
            locked => locked.map(Some).map_err(|cause| self.failure("lock", cause)),
        }
    }

    fn flock(&self, operation: FlockOperation) -> rustix::io::Result<Lock> {
        let attempt = |access| {
            let fd = fs::open(self.pinned_path(), access | OFlags::CLOEXEC, Mode::empty())?;
            retry_on_intr(|| fs::flock(&fd, operation)).map(|()| Lock { _fd: fd })
        };
        // NFS gives an exclusive lock on a file only to those who have opened it for writing.
        attempt(OFlags::RDONLY).or_else(|cause| if cause == Errno::BADF { attempt(OFlags::RDWR) } else { Err(cause) })
    }
}
