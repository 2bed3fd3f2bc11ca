//! Freezes an image's filesystem, and makes sure that it is thawed even after an error or the death of this process.

use std::{
    io,
    os::{fd::AsFd, unix::process::CommandExt},
    process::{Child, Command, Stdio},
};

use super::{Dir, raw};
use crate::error::{Error, Result};

/// A frozen filesystem, which is thawed when this value is dropped.
pub struct Frozen {
    root: Dir,
    guard: Child,
}

impl Frozen {
    /// Freezes the filesystem. The kernel does not thaw it when this process dies, so a second process, the guard,
    /// waits to do that.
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
        // Waiting closes the guard's input, which makes it exit.
        let _ = self.guard.wait();
    }
}

/// Thaws a filesystem. It is no error if it was not frozen.
pub fn thaw(root: &Dir) -> Result<()> {
    thaw_fd(root).map_err(|cause| root.failure("thaw", cause))
}

fn thaw_fd(root: impl AsFd) -> io::Result<()> {
    match raw::thaw(root) {
        Err(cause) if cause.kind() != io::ErrorKind::InvalidInput => Err(cause),
        _ => Ok(()),
    }
}

/// Runs the guard process, which thaws the filesystem on its standard output once its standard input ends.
pub fn guard() -> io::Result<()> {
    let _ = io::copy(&mut io::stdin(), &mut io::sink());
    thaw_fd(io::stdout())
}
