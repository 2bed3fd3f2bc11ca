//! Copies a tree on several threads.
//!
//! Each entry is opened once as a handle, without following it, and all further calls use that handle. A pod that swaps
//! the entry for a symlink, a device or a FIFO can change what the copy holds, but never where it reads.

use std::{
    collections::HashSet,
    ffi::{OsStr, OsString},
    fs::File,
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;
use rayon::Scope;
use rustix::fs::{self, AtFlags, FileType, Mode, Statx};
use uuid::Uuid;

use super::{Checkpoint, copy_small, copy_sparse, metadata, reflink};
use crate::{
    error::{Error, Result},
    sys::{Dir, Handle, remove_tree},
};

const THREADS: usize = 4;
/// How many entries of one directory a task copies.
const BATCH: usize = 64;
/// A file that is larger than this is a task of its own.
const LARGE: u64 = 1 << 20;

struct Copy<'a> {
    checkpoint: Checkpoint<'a>,
    /// A temporary folder with one more name for each file that has several. The file's later names are linked from
    /// there.
    links: Dir,
    linked: Mutex<HashSet<String>>,
    failure: OnceLock<Error>,
}

struct Pair {
    from: Dir,
    to: Dir,
    /// The source's metadata. It is `None` for the top directory, which is finished last.
    stat: Option<Statx>,
}

/// Fills the empty directory `to`, and gives it the metadata of `from`. It is durable when this returns.
pub fn copy_tree(from: &Dir, to: &Dir, checkpoint: Checkpoint) -> Result<()> {
    let stat = from.stat()?;
    metadata::clear_acls(to);
    // The folder of links lies inside the copy, because a link cannot cross a subvolume or a project.
    let links_name = format!(".links-{}", Uuid::new_v4());
    let copy =
        Copy { checkpoint, links: to.ensure(&links_name, 0o700)?, linked: Mutex::default(), failure: OnceLock::new() };
    let top = Pair { from: Dir::of(from)?, to: Dir::of(to)?, stat: None };
    let threads = rayon::ThreadPoolBuilder::new().num_threads(THREADS).build();
    threads
        .map_err(|cause| Error::Unavailable(format!("cannot start threads: {cause}")))?
        .scope(|scope| copy.directory(scope, top))?;
    copy.failure.into_inner().map_or(Ok(()), Err)?;
    remove_tree(to, links_name.as_ref())?;
    metadata::copy(from, &stat, to)?;
    to.sync_filesystem()
}

impl Copy<'_> {
    fn directory<'scope>(&'scope self, scope: &Scope<'scope>, pair: Pair) -> Result<()> {
        let (names, pair) = (pair.from.names()?, Arc::new(pair));
        for batch in names.chunks(BATCH) {
            let (pair, batch) = (pair.clone(), batch.to_vec());
            self.spawn(scope, move |scope| self.batch(scope, pair, &batch));
        }
        finish(pair)
    }

    fn spawn<'scope>(
        &'scope self,
        scope: &Scope<'scope>,
        task: impl FnOnce(&Scope<'scope>) -> Result<()> + Send + 'scope,
    ) {
        scope.spawn(move |scope| {
            if self.failure.get().is_none()
                && let Err(error) = task(scope)
            {
                let _ = self.failure.set(error);
            }
        });
    }

    fn batch<'scope>(&'scope self, scope: &Scope<'scope>, pair: Arc<Pair>, names: &[OsString]) -> Result<()> {
        (self.checkpoint)()?;
        for name in names {
            let Some(entry) = pair.from.entry(name)? else { continue };
            let stat = entry.stat()?;
            let taken = || pair.to.error("make", name, rustix::io::Errno::EXIST);
            if FileType::from_raw_mode(stat.stx_mode.into()) == FileType::Directory {
                let to = pair.to.make(name, 0o700)?.ok_or_else(taken)?;
                self.directory(scope, Pair { from: Dir::of(&entry)?, to, stat: Some(stat) })?;
            } else if stat.stx_size > LARGE {
                let (pair, name) = (pair.clone(), name.clone());
                self.spawn(scope, move |_| self.leaf(&entry, &stat, &pair.to, &name).and_then(|()| finish(pair)));
            } else {
                self.leaf(&entry, &stat, &pair.to, name)?;
            }
        }
        finish(pair)
    }

    fn leaf(&self, entry: &Handle, stat: &Statx, parent: &Dir, name: &OsStr) -> Result<()> {
        let failure = |cause| parent.error("make", name, cause);
        let file = if stat.stx_nlink > 1 {
            // The key includes the birth time, so that an inode number which is reused during the copy is not taken for
            // a link.
            let born = stat.stx_btime;
            let key = format!("{}-{}-{}-{}", stat.stx_dev_minor, stat.stx_ino, born.tv_sec, born.tv_nsec);
            let mut linked = self.linked.lock();
            if !linked.insert(key.clone()) {
                return fs::linkat(&self.links, &key, parent, name, AtFlags::empty()).map_err(failure);
            }
            let file = make(entry, stat, parent, name)?;
            fs::linkat(parent, name, &self.links, &key, AtFlags::empty()).map_err(failure)?;
            file
        } else {
            make(entry, stat, parent, name)?
        };
        let Some(to) = file else {
            return metadata::copy(entry, stat, &parent.entry(name)?.ok_or_else(|| failure(rustix::io::Errno::NOENT))?);
        };
        let (from, size) = (entry.open_file(false)?, stat.stx_size);
        match size {
            0 => {}
            _ if reflink(&from, &to) => {}
            ..=LARGE if stat.stx_blocks * 512 >= size => copy_small(entry, &from, &to, size)?,
            _ => copy_sparse(entry, &from, &to, size, &|| {
                // This starts writing to the disk, and keeps the copy from pushing the apps' data out of the page
                // cache.
                let _ = fs::fadvise(&to, 0, None, fs::Advice::DontNeed);
                (self.checkpoint)()
            })?,
        }
        metadata::copy(&Handle::new(from.into(), entry.path().into()), stat, &Handle::new(to.into(), name.into()))
    }
}

/// Makes an entry of the same type as `entry`. A regular file is returned open and empty.
fn make(entry: &Handle, stat: &Statx, parent: &Dir, name: &OsStr) -> Result<Option<File>> {
    let made = match FileType::from_raw_mode(stat.stx_mode.into()) {
        FileType::RegularFile => return parent.create(name).map(Some),
        FileType::Symlink => {
            fs::readlinkat(entry, "", Vec::new()).and_then(|target| fs::symlinkat(target, parent, name))
        }
        special => {
            fs::mknodat(parent, name, special, Mode::empty(), fs::makedev(stat.stx_rdev_major, stat.stx_rdev_minor))
        }
    };
    made.map(|()| None).map_err(|cause| entry.failure("copy", cause))
}

/// Sets a directory's metadata if the caller is the last task to use it. By then no new entry can change its times or
/// inherit its ACL.
fn finish(pair: Arc<Pair>) -> Result<()> {
    match Arc::into_inner(pair) {
        Some(Pair { from, to, stat: Some(stat) }) => metadata::copy(&from, &stat, &to),
        _ => Ok(()),
    }
}
