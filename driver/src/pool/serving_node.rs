//! Keeps a pool that several nodes can mount, as on NFS, to one of them.
//!
//! A lock would not do. One on a directory never leaves its node, and any lock ends when its driver restarts, while that
//! node's pods still write to their volumes. So the first node puts its name in the pool, where it stays.

use std::{
    io::{ErrorKind, Write},
    path::Path,
};

use crate::{
    error::{Error, Result},
    model::RESERVED,
    sys::{Dir, Filesystem, MountTable},
};

const NODE: &str = "node";

/// Whether other nodes may have this filesystem mounted too. FUSE may be anything, unless it is known to be local.
fn may_be_shared(root: &Dir) -> Result<bool> {
    Ok(match root.filesystem()? {
        Filesystem::Network => true,
        Filesystem::Fuse => !matches!(MountTable::read()?.filesystem_type(root)?, "fuse.mergerfs" | "fuseblk"),
        _ => false,
    })
}

/// Makes `node` the one that serves the pool at `path`, or fails if another does. It must be called before the pool is
/// opened, since the recovery would remove what the other node's driver is making.
pub fn reserve_for_node(path: &Path, node: &str) -> Result<()> {
    let root = Dir::open_or_make(path)?;
    if !may_be_shared(&root)? {
        return Ok(());
    }
    let reserved = root.ensure(RESERVED, 0o700)?;
    if !reserved.has(NODE)? {
        match record(&reserved, node) {
            Ok(()) => {}
            Err(Error::Io { cause, .. }) if cause.kind() == ErrorKind::AlreadyExists => {}
            // A pool that is full or read-only must still open, or nothing in it could be read or deleted.
            Err(error) if takes_no_writes(&error) => tracing::warn!("other nodes are not kept out: {error}"),
            Err(error) => return Err(error),
        }
    }
    check_node(&root, node)
}

fn takes_no_writes(error: &Error) -> bool {
    use ErrorKind::*;
    matches!(error, Error::Io { cause, .. } if matches!(cause.kind(), StorageFull | QuotaExceeded | ReadOnlyFilesystem))
}

/// Writes the name under `O_EXCL`, so that of two nodes that start together only one succeeds.
fn record(reserved: &Dir, node: &str) -> Result<()> {
    let mut file = reserved.create(NODE)?;
    let written = file.write_all(format!("{node}\n").as_bytes()).and_then(|()| file.sync_all());
    written.or_else(|cause| reserved.remove_file(NODE).and(Err(reserved.error("write", NODE, cause))))?;
    reserved.sync()
}

/// Fails if the pool at `root` is served by another node than this one.
pub fn check_node(root: &Dir, node: &str) -> Result<()> {
    let file = Path::new(RESERVED).join(NODE);
    let Some(text) = may_be_shared(root)?.then(|| root.read(&file)).transpose()?.flatten() else { return Ok(()) };
    let other = String::from_utf8_lossy(text.trim_ascii());
    if other == node {
        return Ok(());
    }
    Err(Error::Refused(format!(
        "pool {} is on a filesystem that several nodes can mount, and node {other:?} serves it. Give it to that node \
         alone in the chart's storage.poolNodes or, if that node is gone or was renamed, run rm {}",
        root.path().display(),
        root.path().join(file).display()
    )))
}
