//! The kernel's list of mounts. The driver keeps no record of its own of what is published, so nothing is stale after a
//! reboot.

use std::{
    ffi::OsString,
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
};

use super::Handle;
use crate::error::{Error, Result};

const MOUNTINFO: &str = "/proc/self/mountinfo";

pub struct MountTable(Vec<Mount>);

#[derive(Debug, PartialEq)]
struct Mount {
    id: u64,
    device: (u32, u32),
    /// The mounted directory's path within its filesystem.
    root: PathBuf,
    point: PathBuf,
    /// Whether the filesystem itself takes no writes, whatever this mount's flags are.
    filesystem_read_only: bool,
    /// The filesystem's type, such as `ext4` or `fuse.mergerfs`.
    kind: String,
    /// Whether it is a FUSE filesystem that only the user who mounted it may use.
    is_private_fuse: bool,
}

impl MountTable {
    pub fn read() -> Result<Self> {
        let text = std::fs::read(MOUNTINFO).map_err(|cause| Error::io("read", MOUNTINFO, cause))?;
        Ok(Self(text.split(|&byte| byte == b'\n').filter_map(Mount::parse).collect()))
    }

    /// A place where `dir`, or something in it, is mounted.
    pub fn use_of(&self, dir: &Handle) -> Result<Option<&Path>> {
        let (home, root) = self.locate(dir)?;
        let found = self.0.iter().find(|mount| mount.device == home.device && mount.root.starts_with(&root));
        Ok(found.map(|mount| mount.point.as_path()))
    }

    /// A place where the filesystem on this loop device, or the device itself, is mounted.
    pub fn use_of_loop(&self, device: &Handle) -> Result<Option<&Path>> {
        let stat = device.stat()?;
        let mounted = self.0.iter().find(|mount| mount.device == (stat.stx_rdev_major, stat.stx_rdev_minor));
        mounted.map_or_else(|| self.use_of(device), |mount| Ok(Some(&mount.point)))
    }

    /// The major and minor number of the device that `mounted` is on.
    pub fn device_of(&self, mounted: &Handle) -> Result<(u32, u32)> {
        Ok(self.mount_of(mounted)?.device)
    }

    pub fn is_read_only(&self, entry: &Handle) -> Result<bool> {
        Ok(self.mount_of(entry)?.filesystem_read_only)
    }

    pub fn filesystem_type(&self, entry: &Handle) -> Result<&str> {
        Ok(&self.mount_of(entry)?.kind)
    }

    pub fn is_private_fuse(&self, entry: &Handle) -> Result<bool> {
        Ok(self.mount_of(entry)?.is_private_fuse)
    }

    /// A mount point inside `dir`.
    pub fn mount_inside(&self, dir: &Handle) -> Result<Option<&Path>> {
        let path = dir.real_path()?;
        Ok(self.0.iter().map(|mount| mount.point.as_path()).find(|point| point.starts_with(&path)))
    }

    /// The path within its filesystem of the directory that is mounted at `mounted`.
    pub fn source_of(&self, mounted: &Handle) -> Result<&Path> {
        Ok(&self.mount_of(mounted)?.root)
    }

    fn mount_of(&self, dir: &Handle) -> Result<&Mount> {
        let id = dir.mount_id()?;
        self.0.iter().find(|mount| mount.id == id).ok_or_else(|| unlisted(dir))
    }

    fn locate(&self, dir: &Handle) -> Result<(&Mount, PathBuf)> {
        let home = self.mount_of(dir)?;
        let path = dir.real_path()?;
        Ok((home, home.root.join(path.strip_prefix(&home.point).map_err(|_| unlisted(dir))?)))
    }
}

fn unlisted(dir: &Handle) -> Error {
    Error::Refused(format!("the filesystem of {} is not in {MOUNTINFO}", dir.path().display()))
}

impl Mount {
    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.split(|&byte| byte == b' ');
        let id = str::from_utf8(fields.next()?).ok()?.parse().ok()?;
        let (major, minor) = str::from_utf8(fields.nth(1)?).ok()?.split_once(':')?;
        let device = (major.parse().ok()?, minor.parse().ok()?);
        let root = fields.next()?;
        let root = unescape(root.strip_suffix(b"//deleted").unwrap_or(root));
        let point = unescape(fields.next()?);
        let options = fields.next_back()?.split(|&byte| byte == b',');
        let has = |wanted: &[u8]| options.clone().any(|option| option == wanted);
        let filesystem_read_only = has(b"ro") || has(b"emergency_ro") || has(b"shutdown");
        let kind = String::from_utf8_lossy(fields.skip_while(|field| *field != b"-").nth(1)?).into_owned();
        let is_private_fuse = kind.starts_with("fuse") && !has(b"allow_other");
        Some(Self { id, device, root, point, filesystem_read_only, kind, is_private_fuse })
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
        let expected = Mount {
            id: 36,
            device: (98, 0),
            root: "/my pool/a".into(),
            point: r"/mnt/b\c".into(),
            filesystem_read_only: false,
            kind: "ext4".into(),
            is_private_fuse: false,
        };
        assert_eq!(Mount::parse(line), Some(expected));
    }
}
