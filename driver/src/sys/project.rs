//! Project quotas, on XFS and ext4.

use std::{ops::Range, os::fd::AsFd, sync::LazyLock};

use uuid::Uuid;

use super::{
    Dir, Handle, Locks, Tally,
    raw::{self, FsAttributes, Plain, Quota, QuotaState},
};
use crate::error::{Error, Result};

/// The project ids that the driver uses, far from the small numbers that people and other programs choose. It never
/// touches a project outside this range.
const IDS: Range<u32> = 0x4800_0000..0x5000_0000;
const INHERIT: u32 = 0x200;

/// The project of a directory whose new entries join it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Membership {
    None,
    Ours(Project),
    Foreign,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Project(u32);

/// Whether the filesystem enforces project quotas. Any failure counts as no, because the kernel may lack quotas or this
/// call.
pub fn is_enforced(dir: &Dir) -> bool {
    const PROJECTS_ENFORCED: u16 = 1 << 5;
    let mut state = QuotaState { version: 1, ..QuotaState::zeroed() };
    raw::quota_state(dir, &mut state).is_ok() && state.flags & PROJECTS_ENFORCED != 0
}

pub fn membership(dir: &Dir) -> Result<Membership> {
    let mut attributes = FsAttributes::zeroed();
    raw::get_attributes(dir, &mut attributes).map_err(|cause| dir.failure("read the project of", cause))?;
    Ok(match attributes.project {
        0 => Membership::None,
        _ if attributes.flags & INHERIT == 0 => Membership::None,
        id if IDS.contains(&id) => Membership::Ours(Project(id)),
        _ => Membership::Foreign,
    })
}

impl Project {
    /// Finds an id that nothing uses, and makes it used by giving it to `dir`. New entries do not join it yet.
    pub fn allocate(dir: &Dir) -> Result<Self> {
        // There is a lock for each device, so that a filesystem which hangs stops no other.
        static ALLOCATION: LazyLock<Locks<(u32, u32)>> = LazyLock::new(Locks::default);
        let _alone = ALLOCATION.lock(dir.inode().map(|(major, minor, _)| (major, minor))?)?;
        for _ in 0..100 {
            let project = Self(IDS.start + Uuid::new_v4().as_fields().0 % (IDS.end - IDS.start));
            if project.usage(dir)?.inodes == 0 {
                project.assign(dir, dir, false)?;
                return Ok(project);
            }
        }
        Err(Error::NoRoom(format!("no project id is free on the filesystem of {}", dir.path().display())))
    }

    /// Puts a file or a directory into the project. `opened` is an open descriptor of `entry`.
    pub fn assign(self, entry: &Handle, opened: impl AsFd, inherit: bool) -> Result<()> {
        let mut attributes = FsAttributes::zeroed();
        let assigned = raw::get_attributes(&opened, &mut attributes).and_then(|()| {
            attributes.project = self.0;
            attributes.flags = if inherit { attributes.flags | INHERIT } else { attributes.flags & !INHERIT };
            raw::set_attributes(&opened, &mut attributes)
        });
        assigned.map_err(|cause| entry.failure("set the project of", cause))
    }

    pub fn usage(self, dir: &Dir) -> Result<Tally> {
        self.read(dir).map(|quota| Tally { bytes: quota.bytes, inodes: quota.inodes })
    }

    pub fn inode_limit(self, dir: &Dir) -> Result<u64> {
        self.read(dir).map(|quota| quota.hard_inodes)
    }

    fn read(self, dir: &Dir) -> Result<Quota> {
        let mut quota = Quota::zeroed();
        match raw::get_quota(dir, self.0, &mut quota) {
            // XFS has no entry for a project that was never used.
            Err(cause) if cause.kind() != std::io::ErrorKind::NotFound => Err(dir.failure("read the quota of", cause)),
            _ => Ok(quota),
        }
    }

    /// Sets the project's hard limits. A limit of zero means that there is none.
    pub fn set_limit(self, dir: &Dir, limit: Tally) -> Result<()> {
        const BLOCK_AND_INODE_LIMITS: u32 = 1 | 4;
        let (hard_blocks, hard_inodes) = (limit.bytes.div_ceil(1024), limit.inodes);
        let mut quota = Quota { hard_blocks, hard_inodes, valid: BLOCK_AND_INODE_LIMITS, ..Quota::zeroed() };
        raw::set_quota(dir, self.0, &mut quota).map_err(|cause| dir.failure("set the quota of", cause))
    }
}
