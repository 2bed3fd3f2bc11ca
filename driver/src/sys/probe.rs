//! Finds out what a filesystem can do, by trying each thing on a few small files.

use std::{
    fs::File,
    io::{self, ErrorKind},
    os::unix::fs::{FileExt, MetadataExt},
};

use rustix::fs::{self, AtFlags, FallocateFlags, FlockOperation, Gid, Mode, OFlags, RenameFlags, StatxFlags, Uid};
use uuid::Uuid;

use super::{Dir, copy::reflink, raw, remove_tree};
use crate::error::{Error, Result};

const BLOCK: u64 = 4096;
/// The size of the file that is to be a hole. It is small, because a filesystem without holes writes all of it.
const HOLE: u64 = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    /// Moving a directory from one folder to another.
    Moves,
    /// A move that fails rather than replace its target.
    ExclusiveMoves,
    Locks,
    /// Root can give a file any owner and mode.
    Owners,
    Symlinks,
    /// A file can have two names, which show one inode number.
    HardLinks,
    ExtendedAttributes,
    /// A file has a birth time, or a generation that serves as well.
    BirthTimes,
    /// A file that is extended takes no space.
    Holes,
    HolePunching,
    Preallocation,
    Reflinks,
    DirectIo,
    SharedMaps,
}

impl Feature {
    const ALL: [Self; 14] = [
        Self::Moves,
        Self::ExclusiveMoves,
        Self::Locks,
        Self::Owners,
        Self::Symlinks,
        Self::HardLinks,
        Self::ExtendedAttributes,
        Self::BirthTimes,
        Self::Holes,
        Self::HolePunching,
        Self::Preallocation,
        Self::Reflinks,
        Self::DirectIo,
        Self::SharedMaps,
    ];

    /// Tries the feature in `dir`, which holds `file` under the name `file`. That has one block of data.
    fn works(self, dir: &Dir, file: &File) -> io::Result<bool> {
        let create = |name| {
            let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            fs::openat(dir, name, flags, Mode::RUSR | Mode::WUSR).map(File::from)
        };
        let stat = |name, wanted| fs::statx(dir, name, AtFlags::SYMLINK_NOFOLLOW, wanted);
        let done = |outcome: rustix::io::Result<()>| Ok(outcome.map(|()| true)?);
        match self {
            Self::Moves => {
                ["folder", "moved"].into_iter().try_for_each(|name| fs::mkdirat(dir, name, Mode::RWXU))?;
                done(fs::renameat(dir, "moved", dir, "folder/moved"))
            }
            Self::ExclusiveMoves => {
                create("old")?;
                done(fs::renameat_with(dir, "old", dir, "new", RenameFlags::NOREPLACE))
            }
            Self::Locks => done(fs::flock(file, FlockOperation::NonBlockingLockExclusive)),
            // Only root may give a file away, so another user learns nothing by trying.
            Self::Owners if !rustix::process::geteuid().is_root() => Ok(true),
            Self::Owners => {
                let owned = create("owned")?;
                fs::fchmod(&owned, Mode::from_raw_mode(0o641))?;
                fs::fchown(&owned, Some(Uid::from_raw(999)), Some(Gid::from_raw(998)))?;
                let found = owned.metadata()?;
                Ok((found.uid(), found.gid(), found.mode() & 0o777) == (999, 998, 0o641))
            }
            Self::Symlinks => done(fs::symlinkat("file", dir, "symlink")),
            Self::HardLinks => {
                fs::linkat(dir, "file", dir, "link", AtFlags::empty())?;
                Ok(stat("file", StatxFlags::INO)?.stx_ino == stat("link", StatxFlags::INO)?.stx_ino)
            }
            Self::ExtendedAttributes => done(fs::fsetxattr(file, "user.homelab.probe", b"1", fs::XattrFlags::empty())),
            Self::BirthTimes => Ok(dir.identity().map_err(io::Error::other)?.is_unique()),
            Self::Holes => {
                let sparse = create("sparse")?;
                sparse.set_len(HOLE)?;
                Ok(sparse.metadata()?.blocks() * 512 < HOLE)
            }
            Self::HolePunching => {
                done(fs::fallocate(file, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, BLOCK, BLOCK))
            }
            Self::Preallocation => {
                let allocated = create("allocated")?;
                fs::fallocate(&allocated, FallocateFlags::empty(), 0, 2 * BLOCK)?;
                Ok(allocated.metadata()?.blocks() * 512 >= 2 * BLOCK)
            }
            Self::Reflinks => Ok(reflink(file, &create("clone")?)),
            Self::DirectIo => done(fs::fcntl_setfl(create("direct")?, OFlags::DIRECT)),
            Self::SharedMaps => raw::try_shared_map(file).map(|()| true),
        }
    }
}

/// The features that the filesystem of `parent` lacks. This fails if it takes no writes now, and leaves nothing behind.
pub fn missing_features(parent: &Dir) -> Result<Vec<Feature>> {
    let name = format!(".homelab-probe-{}", Uuid::new_v4());
    let missing = parent
        .make(&name, 0o700)
        .and_then(|made| try_all(&made.ok_or_else(|| parent.error("make", &name, ErrorKind::AlreadyExists))?));
    let removed = if parent.has(&name)? { remove_tree(parent, name.as_ref()) } else { Ok(()) };
    missing.and_then(|missing| removed.map(|()| missing))
}

fn try_all(dir: &Dir) -> Result<Vec<Feature>> {
    let failure = |cause| Error::io("write in", dir.path().parent().unwrap_or(dir.path()), cause);
    let (file, mut missing) = (dir.create("file")?, Vec::new());
    file.write_all_at(&[1; BLOCK as usize], 0).map_err(failure)?;
    for feature in Feature::ALL {
        match feature.works(dir, &file) {
            Ok(true) => {}
            Err(cause) if is_temporary(&cause) => return Err(failure(cause)),
            Ok(false) | Err(_) => missing.push(feature),
        }
    }
    Ok(missing)
}

/// Whether an error tells of the filesystem's present state, rather than of what it can do.
fn is_temporary(cause: &io::Error) -> bool {
    use ErrorKind::*;
    matches!(cause.kind(), StorageFull | QuotaExceeded | ReadOnlyFilesystem | StaleNetworkFileHandle | NotConnected)
}
