//! Limits a directory's size with the quotas that its filesystem has switched on. The driver never switches them on
//! itself.

use rustix::fs::FileType;

use crate::{
    error::{Error, Result},
    model::{Enforce, Limit, format_size},
    sys::{
        Dir, Tally, btrfs,
        project::{self, Membership, Project},
        walk,
    },
};

const BYTES_PER_INODE: u64 = 4096;
const SPARE_INODES: u64 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quotas {
    None,
    Qgroups,
    Projects,
}

impl Quotas {
    pub fn of(dir: &Dir) -> Result<Self> {
        if btrfs::has_qgroups(dir)? {
            return Ok(Self::Qgroups);
        }
        Ok(if project::is_enforced(dir) && project::membership(dir)? != Membership::Foreign {
            Self::Projects
        } else {
            Self::None
        })
    }
}

/// Whether data fits a capacity. It does not if it would leave the app no room to write.
fn fits(used: u64, capacity: u64) -> bool {
    used <= capacity - (capacity / 10).min(1 << 20)
}

pub fn apply_limit(dir: &Dir, capacity: u64, enforce: Enforce) -> Result<Limit> {
    let quotas = Quotas::of(dir)?;
    let too_large =
        |used| format!("its data takes {}, and the claim is for {}", format_size(used), format_size(capacity));
    let why = match quotas {
        _ if enforce == Enforce::Never => "enforceSize is never".into(),
        Quotas::None => "the pool has no quotas switched on; see kubectl homelab doctor".into(),
        Quotas::Qgroups if !btrfs::is_subvolume(dir)? => {
            "it is a plain directory, and only a subvolume can have a qgroup".into()
        }
        Quotas::Qgroups => {
            dir.sync_filesystem()?;
            let used = btrfs::usage(dir)?;
            if fits(used, capacity) {
                return btrfs::set_limit(dir, Some(capacity)).map(|()| Limit::Qgroup);
            }
            too_large(used)
        }
        Quotas::Projects => match assign_project(dir, capacity)? {
            Ok(project) if fits(project.usage(dir)?.bytes, capacity) => {
                return limit_project(dir, project, capacity).map(|()| Limit::ProjectQuota);
            }
            Ok(project) => too_large(project.usage(dir)?.bytes),
            Err(Unfit::TooLarge(used)) => too_large(used),
            Err(Unfit::SpecialFiles) => {
                "it holds symlinks or special files, which cannot join a project; a clone would have a limit".into()
            }
        },
    };
    if enforce == Enforce::Required {
        return Err(Error::Refused(format!(
            "enforceSize is required, but {} can have no limit: {why}",
            dir.path().display()
        )));
    }
    // The limit of a former claim must not apply to this one.
    lift(dir, quotas)?;
    Ok(Limit::None(why))
}

enum Unfit {
    TooLarge(u64),
    SpecialFiles,
}

/// Returns the directory's project. If it has none, this makes one and puts everything in the directory into it.
fn assign_project(dir: &Dir, capacity: u64) -> Result<Result<Project, Unfit>> {
    if let Membership::Ours(project) = project::membership(dir)? {
        return Ok(Ok(project));
    }
    // An entry outside its directory's project can no longer be renamed, which would break the app.
    let Some(tally) = walk(dir, |entry| Ok(matches!(entry.kind, FileType::RegularFile | FileType::Directory)))? else {
        return Ok(Err(Unfit::SpecialFiles));
    };
    if !fits(tally.bytes, capacity) {
        return Ok(Err(Unfit::TooLarge(tally.bytes)));
    }
    let project = Project::allocate(dir)?;
    walk(dir, |visit| {
        let Some(entry) = visit.parent.entry(visit.name)? else { return Ok(true) };
        match entry.file_type()? {
            FileType::Directory => project.assign(&entry, Dir::of(&entry)?, true)?,
            FileType::RegularFile => project.assign(&entry, entry.open_file(false)?, false)?,
            _ => {}
        }
        Ok(true)
    })?;
    // The top directory is assigned last, because its project is the sign that the work is complete.
    project.assign(dir, dir, true)?;
    Ok(Ok(project))
}

pub fn start_project(empty: &Dir) -> Result<()> {
    Project::allocate(empty)?.assign(empty, empty, true)
}

fn limit_project(dir: &Dir, project: Project, capacity: u64) -> Result<()> {
    let inodes = (capacity / BYTES_PER_INODE).max(project.usage(dir)?.inodes + SPARE_INODES);
    project.set_limit(dir, Tally { bytes: capacity, inodes })?;
    // Only a sync of the whole filesystem makes a quota durable on both ext4 and XFS.
    dir.sync_filesystem()
}

fn own_project(dir: &Dir, quotas: Quotas) -> Result<Option<Project>> {
    Ok(match (quotas == Quotas::Projects).then(|| project::membership(dir)).transpose()? {
        Some(Membership::Ours(project)) => Some(project),
        _ => None,
    })
}

pub fn grow(dir: &Dir, capacity: u64, limit: &Limit) -> Result<()> {
    let quotas = Quotas::of(dir)?;
    match (limit, own_project(dir, quotas)?) {
        (Limit::Qgroup, _) if quotas == Quotas::Qgroups && btrfs::is_subvolume(dir)? => {
            btrfs::set_limit(dir, Some(capacity))
        }
        (Limit::ProjectQuota, Some(project)) => limit_project(dir, project, capacity),
        _ => Ok(()),
    }
}

/// Whether the limit still applies. It does not if the quota was switched off or cleared, or the data was copied to a
/// place without one.
pub fn is_in_force(dir: &Dir, limit: &Limit) -> Result<bool> {
    Ok(match limit {
        Limit::Qgroup => btrfs::has_qgroups(dir)? && btrfs::is_subvolume(dir)? && btrfs::has_limit(dir)?,
        Limit::ProjectQuota => project_usage(dir)?.is_some_and(|(_, inode_limit)| inode_limit.is_some()),
        Limit::None(_) | Limit::Image => true,
    })
}

pub fn lift(dir: &Dir, quotas: Quotas) -> Result<()> {
    match own_project(dir, quotas)? {
        Some(project) => project.set_limit(dir, Tally::default()),
        None if quotas == Quotas::Qgroups && btrfs::is_subvolume(dir)? => btrfs::set_limit(dir, None),
        None => Ok(()),
    }
}

/// What the directory's project uses, and its limit on inodes.
pub fn project_usage(dir: &Dir) -> Result<Option<(Tally, Option<u64>)>> {
    let Some(project) = own_project(dir, Quotas::of(dir)?)? else { return Ok(None) };
    Ok(Some((project.usage(dir)?, Some(project.inode_limit(dir)?).filter(|limit| *limit > 0))))
}
