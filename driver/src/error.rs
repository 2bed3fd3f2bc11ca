//! Why a call failed, in terms that its caller can act on.

use std::{io, path::PathBuf};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request is wrong, whatever the state of the pools.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    /// The same name or target was used before with other settings.
    #[error("{0}")]
    Mismatch(String),
    /// The request is fine, but something on the node must change first.
    #[error("{0}")]
    Refused(String),
    /// This node cannot hold the volume; another might.
    #[error("{0}")]
    NoRoom(String),
    /// No volume can have the requested size.
    #[error("{0}")]
    BadSize(String),
    /// The caller should start again.
    #[error("{0}")]
    Aborted(String),
    /// Something that the driver depends on did not answer.
    #[error("{0}")]
    Unavailable(String),
    #[error("pool {0} is in use by another driver")]
    PoolInUse(PathBuf),
    #[error("cannot {action} {path}: {cause}")]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
}

impl Error {
    pub fn io(action: &'static str, path: impl Into<PathBuf>, cause: impl Into<io::Error>) -> Self {
        Self::Io { action, path: path.into(), cause: cause.into() }
    }

    /// Whether the call failed because the filesystem is full. A ZFS dataset or an NFS export is full at its quota.
    pub fn is_full(&self) -> bool {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        matches!(self, Self::Io { cause, .. } if matches!(cause.kind(), StorageFull | QuotaExceeded))
    }
}
