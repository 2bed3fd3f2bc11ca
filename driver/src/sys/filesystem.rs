//! The kinds of filesystem, for what cannot be found out by trying.

use rustix::fs;

use super::Handle;
use crate::error::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filesystem {
    Btrfs,
    Ext4,
    Xfs,
    Zfs,
    Fuse,
    /// NFS, SMB, CephFS and the like, which several nodes can mount at once.
    Network,
    Other,
}

impl Filesystem {
    /// The kind that has this magic number in `statfs`.
    fn of(magic: u32) -> Self {
        const NFS: u32 = 0x6969;
        const CIFS: u32 = 0xFF53_4D42;
        const SMB2: u32 = 0xFE53_4D42;
        const CEPH: u32 = 0x00C3_6400;
        const PLAN_9: u32 = 0x0102_1997;
        const GFS2: u32 = 0x0116_1970;
        const OCFS2: u32 = 0x7461_636F;
        match magic {
            0x9123_683E => Self::Btrfs,
            0xEF53 => Self::Ext4,
            0x5846_5342 => Self::Xfs,
            0x2FC1_2FC1 => Self::Zfs,
            0x6573_5546 => Self::Fuse,
            NFS | CIFS | SMB2 | CEPH | PLAN_9 | GFS2 | OCFS2 => Self::Network,
            _ => Self::Other,
        }
    }

    /// Whether a loop device's direct I/O is known to work on it. ZFS 2.3 accepts the flag, and can then fail requests.
    pub fn suits_direct_loop_io(self) -> bool {
        matches!(self, Self::Btrfs | Self::Ext4 | Self::Xfs)
    }

    /// Whether `SEEK_HOLE` is known to find a file's holes. Others may call the whole file data.
    pub fn reports_holes(self) -> bool {
        matches!(self, Self::Btrfs | Self::Ext4 | Self::Xfs | Self::Zfs)
    }
}

impl Handle {
    pub fn filesystem(&self) -> Result<Filesystem> {
        let stat = fs::fstatfs(self).map_err(|cause| self.failure("inspect the filesystem of", cause))?;
        Ok(Filesystem::of(stat.f_type as u32))
    }
}

#[cfg(test)]
mod tests {
    use nix::libc;

    use super::*;

    #[test]
    fn zfs_nfs_and_fuse_get_no_direct_loop_io() {
        let kinds = [0x2FC1_2FC1, libc::NFS_SUPER_MAGIC as u32, libc::FUSE_SUPER_MAGIC as u32].map(Filesystem::of);
        assert_eq!(kinds, [Filesystem::Zfs, Filesystem::Network, Filesystem::Fuse]);
        assert_eq!(kinds.map(Filesystem::suits_direct_loop_io), [false; 3]);
    }
}
