//! The programs that make, check and enlarge an image's filesystem.

use std::{
    os::fd::AsFd,
    process::{Command, Stdio},
};

use rustix::io::Errno;

use crate::{
    error::{Error, Result},
    sys::Handle,
};

pub fn is_installed(program: &str) -> bool {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).any(|folder| folder.join(program).is_file())
}

/// Runs a program on an attached device. Exit codes up to `tolerated` are success.
pub fn run(program: &str, args: &[&str], device: &Handle, tolerated: i32) -> Result<()> {
    // The program gets the open device as its input. If the driver dies first, that keeps the device from being
    // detached and given to another image.
    let held = device.as_fd().try_clone_to_owned().map_err(|cause| device.failure("hold", cause))?;
    let output = Command::new(program).args(args).arg(device.path()).stdin(Stdio::from(held)).output();
    let output = output.map_err(|cause| Error::io("run", program, cause))?;
    if output.status.code().is_some_and(|code| code <= tolerated) {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    // This is reported like any other write to a full pool, so that the trash is purged or another node is tried.
    if said.contains("No space left on device") {
        return Err(Error::io("finish", program, Errno::NOSPC));
    }
    Err(Error::Refused(format!("{program} failed ({}): {}", output.status, &said[..said.floor_char_boundary(600)])))
}
