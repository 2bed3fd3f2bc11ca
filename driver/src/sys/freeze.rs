//! Freezing an image's filesystem, in a way that outlives neither an error nor this process.

use std::{
    io,
    os::{fd::AsFd, unix::process::CommandExt},
    process::{Child, Command, Stdio},
};

use super::{Dir, raw};
use crate::error::{Error, Result};

/// Thaws when dropped.
pub struct Frozen {
    root: Dir,
    guard: Child,
}

impl Frozen {
    /// The kernel does not thaw when the freezer dies, so a second process waits to do it.
    pub fn new(root: Dir) -> Result<Self> {
        let spawned = root.as_fd().try_clone_to_owned().and_then(|filesystem| {
            Command::new("/proc/self/exe")
                .arg("thaw-guard")
                .stdin(Stdio::piped())
                .stdout(filesystem)
                .process_group(0)
                .spawn()
        });
        let mut guard = spawned.map_err(|cause| root.failure("start a guard for", cause))?;
        if let Err(cause) = raw::freeze(&root) {
            // If someone else has frozen it, the guard must not undo that.
            let _ = guard.kill().and_then(|()| guard.wait());
            return Err(match cause.kind() {
                io::ErrorKind::ResourceBusy => Error::Aborted("something else has frozen the volume".into()),
                _ => root.failure("freeze", cause),
            });
        }
        Ok(Self { root, guard })
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        if let Err(error) = thaw(&self.root) {
            tracing::error!("{error}");
        }
        // Waiting closes its input.
        let _ = self.guard.wait();
    }
}

/// Succeeds if it is not frozen.
pub fn thaw(root: &Dir) -> Result<()> {
    thaw_fd(root).map_err(|cause| root.failure("thaw", cause))
}

fn thaw_fd(root: impl AsFd) -> io::Result<()> {
    match raw::thaw(root) {
        Err(cause) if cause.kind() != io::ErrorKind::InvalidInput => Err(cause),
        _ => Ok(()),
    }
}

/// The second process: thaws the filesystem on standard output once standard input ends.
pub fn guard() -> io::Result<()> {
    let _ = io::copy(&mut io::stdin(), &mut io::sink());
    thaw_fd(io::stdout())
}
