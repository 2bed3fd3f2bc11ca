//! The kernel's list of mounts: the only record of what is published, and so never stale after a reboot.

use std::{
    ffi::OsString,
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
};

use super::Dir;
use crate::error::{Error, Result};

const MOUNTINFO: &str = "/proc/self/mountinfo";

pub struct MountTable(Vec<Mount>);

#[derive(Debug, PartialEq)]
struct Mount {
    id: u64,
    device: Vec<u8>,
    /// The mounted directory's path within its filesystem.
    root: PathBuf,
    point: PathBuf,
}

impl MountTable {
    pub fn read() -> Result<Self> {
        let text = std::fs::read(MOUNTINFO).map_err(|cause| Error::io("read", MOUNTINFO, cause))?;
        Ok(Self(text.split(|&byte| byte == b'\n').filter_map(Mount::parse).collect()))
    }

    /// A place where `dir`, or something in it, is mounted.
    pub fn use_of(&self, dir: &Dir) -> Result<Option<&Path>> {
        let (home, root) = self.locate(dir)?;
        let found = self.0.iter().find(|mount| mount.device == home.device && mount.root.starts_with(&root));
        Ok(found.map(|mount| mount.point.as_path()))
    }

    /// A mount point inside `dir`.
    pub fn mount_inside(&self, dir: &Dir) -> Result<Option<&Path>> {
        let path = dir.real_path()?;
        Ok(self.0.iter().map(|mount| mount.point.as_path()).find(|point| point.starts_with(&path)))
    }

    /// The path within its filesystem of the directory that is mounted at `mounted`.
    pub fn source_of(&self, mounted: &Dir) -> Result<&Path> {
        Ok(&self.mount_of(mounted)?.root)
    }

    fn mount_of(&self, dir: &Dir) -> Result<&Mount> {
        let id = dir.mount_id()?;
        self.0.iter().find(|mount| mount.id == id).ok_or_else(|| unlisted(dir))
    }

    fn locate(&self, dir: &Dir) -> Result<(&Mount, PathBuf)> {
        let home = self.mount_of(dir)?;
        let path = dir.real_path()?;
        Ok((home, home.root.join(path.strip_prefix(&home.point).map_err(|_| unlisted(dir))?)))
    }
}

fn unlisted(dir: &Dir) -> Error {
    Error::Refused(format!("the filesystem of {} is not in {MOUNTINFO}", dir.path().display()))
}

impl Mount {
    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.split(|&byte| byte == b' ');
        let id = str::from_utf8(fields.next()?).ok()?.parse().ok()?;
        let device = fields.nth(1)?.to_vec();
        let root = fields.next()?;
        let root = unescape(root.strip_suffix(b"//deleted").unwrap_or(root));
        Some(Self { id, device, root, point: unescape(fields.next()?) })
    }
}

/// The kernel writes white space and backslashes as three octal digits.
fn unescape(mut field: &[u8]) -> PathBuf {
    let mut bytes = Vec::with_capacity(field.len());
    loop {
        let (byte, rest) = match field {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', rest @ ..] => {
                ((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'), rest)
            }
            [byte, rest @ ..] => (*byte, rest),
            [] => return OsString::from_vec(bytes).into(),
        };
        bytes.push(byte);
        field = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_the_mark_of_a_removed_source_are_undone() {
        let line = br"36 35 98:0 /my\040pool/a//deleted /mnt/b\134c rw master:1 - ext4 /dev/root rw";
        let expected = Mount { id: 36, device: b"98:0".to_vec(), root: "/my pool/a".into(), point: r"/mnt/b\c".into() };
        assert_eq!(Mount::parse(line), Some(expected));
    }
}
