//! Copies a tree on several threads.
//!
//! Each entry is opened once as a handle, without following it, and all further calls use that handle. A pod that swaps
//! the entry for a symlink, a device or a FIFO can change what the copy holds, but never where it reads.

use std::{
    collections::HashSet,
    ffi::{OsStr, OsString},
    fs::File,
    io,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
};

use parking_lot::Mutex;
use rayon::Scope;
use rustix::{
    fs::{self, AtFlags, FileType, Mode, Statx},
    io::Errno,
};
use uuid::Uuid;

use super::{Checkpoint, copy_small, copy_sparse, metadata, reflink};
use crate::{
    error::{Error, Result},
    sys::{Descent, Dir, Handle, remove_tree},
};

const THREADS: usize = 4;
/// How many entries of one directory a task copies.
const BATCH: usize = 64;
/// A file that is larger than this is a task of its own.
const LARGE: u64 = 1 << 20;
/// How many directories and large files may wait for a thread, each with two descriptors. A task that finds more copies
/// them itself.
const MOST_QUEUED: usize = 32;

struct Copy<'a> {
    checkpoint: Checkpoint<'a>,
    /// A temporary folder with one more name for each file that has several. The file's later names are linked from
    /// there.
    links: Dir,
    linked: Mutex<HashSet<String>>,
    queued: AtomicUsize,
    failure: OnceLock<Error>,
}

/// One of the [`MOST_QUEUED`] places, which is given back when this is dropped.
struct Permit<'a>(&'a AtomicUsize);

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

struct Pair<'a> {
    from: Dir,
    to: Dir,
    /// The source's metadata. It is `None` for the top directory, which is finished last.
    stat: Option<Statx>,
    _permit: Option<Permit<'a>>,
}

/// Fills the empty directory `to`, and gives it the metadata of `from`. It is durable when this returns.
pub fn copy_tree(from: &Dir, to: &Dir, checkpoint: Checkpoint) -> Result<()> {
    let stat = from.stat()?;
    metadata::clear_acls(to);
    // The folder of links lies inside the copy, because a link cannot cross a subvolume or a project.
    let links_name = format!(".links-{}", Uuid::new_v4());
    let copy = Copy {
        checkpoint,
        links: to.ensure(&links_name, 0o700)?,
        linked: Mutex::default(),
        queued: AtomicUsize::new(0),
        failure: OnceLock::new(),
    };
    let top = Pair { from: Dir::of(from)?, to: Dir::of(to)?, stat: None, _permit: None };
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
    fn permit(&self) -> Option<Permit<'_>> {
        let permit = Permit(&self.queued);
        (self.queued.fetch_add(1, Ordering::Relaxed) < MOST_QUEUED).then_some(permit)
    }

    fn directory<'scope>(&'scope self, scope: &Scope<'scope>, pair: Pair<'scope>) -> Result<()> {
        let (names, pair) = (pair.from.names()?, Arc::new(pair));
        for batch in names.chunks(BATCH) {
            let (pair, batch) = (pair.clone(), batch.to_vec());
            self.spawn(scope, move |scope| self.batch(scope, &pair, batch).and_then(|()| finish(pair)));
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

    /// Copies these entries of `pair`. A directory among them goes to other tasks if the queue has room.
    fn batch<'scope>(&'scope self, scope: &Scope<'scope>, pair: &Pair, names: Vec<OsString>) -> Result<()> {
        let (mut from, mut to) = (Descent::new(&pair.from), Descent::new(&pair.to));
        let (mut levels, mut count) = (vec![(names.into_iter(), None)], 0usize);
        while let Some((names, own_stat)) = levels.last_mut() {
            let Some(name) = names.next() else {
                if let (Some(stat), Some(source), Some(copy)) = (own_stat, from.leave()?, to.leave()?) {
                    metadata::copy(&source, stat, &copy)?;
                }
                levels.pop();
                continue;
            };
            if count.is_multiple_of(BATCH) {
                if self.failure.get().is_some() {
                    break;
                }
                (self.checkpoint)()?;
            }
            count += 1;
            let Some(entry) = from.current().entry(&name)? else { continue };
            let (stat, parent) = (entry.stat()?, to.current());
            if FileType::from_raw_mode(stat.stx_mode.into()) != FileType::Directory {
                self.leaf(scope, entry, stat, parent, &name)?;
                continue;
            }
            let copy = parent.make(&name, 0o700)?.ok_or_else(|| parent.error("make", &name, Errno::EXIST))?;
            let source = Dir::of(&entry)?;
            if let _permit @ Some(_) = self.permit() {
                self.directory(scope, Pair { from: source, to: copy, stat: Some(stat), _permit })?;
            } else {
                levels.push((source.names()?.into_iter(), Some(stat)));
                from.enter(source)?;
                to.enter(copy)?;
            }
        }
        Ok(())
    }

    fn leaf<'scope>(
        &'scope self,
        scope: &Scope<'scope>,
        entry: Handle,
        stat: Statx,
        parent: &Dir,
        name: &OsStr,
    ) -> Result<()> {
        let file = if stat.stx_nlink > 1 {
            // The key includes the birth time, so that an inode number which is reused during the copy is not taken for
            // a link.
            let born = stat.stx_btime;
            let key = format!("{}-{}-{}-{}", stat.stx_dev_minor, stat.stx_ino, born.tv_sec, born.tv_nsec);
            let mut linked = self.linked.lock();
            if !linked.insert(key.clone()) {
                return self.link(&key, parent, name).map_err(|cause| entry.failure("copy", cause));
            }
            let file = make(&entry, &stat, parent, name)?;
            let kept = fs::linkat(parent, name, &self.links, &key, AtFlags::empty());
            kept.map_err(|cause| entry.failure("copy the hard links of", cause))?;
            file
        } else {
            make(&entry, &stat, parent, name)?
        };
        let Some(to) = file else {
            let made = parent.entry(name)?.ok_or_else(|| parent.error("make", name, Errno::NOENT))?;
            return metadata::copy(&entry, &stat, &made);
        };
        if stat.stx_size > LARGE
            && let Some(permit) = self.permit()
        {
            self.spawn(scope, move |_| self.fill(&entry, &stat, to).map(|()| drop(permit)));
            return Ok(());
        }
        self.fill(&entry, &stat, to)
    }

    /// Gives one more name to the file that has this key in the folder of links.
    fn link(&self, key: &str, parent: &Dir, name: &OsStr) -> io::Result<()> {
        match fs::linkat(&self.links, key, parent, name, AtFlags::empty()) {
            // The file has as many names as the filesystem allows, and one of them is the temporary one.
            Err(Errno::MLINK) => Ok(fs::renameat(&self.links, key, parent, name)?),
            Err(Errno::NOENT) => Err(io::Error::other("it has more hard links than the pool's filesystem allows")),
            linked => Ok(linked?),
        }
    }

    /// Gives the empty file `to` the content and the metadata of `entry`.
    fn fill(&self, entry: &Handle, stat: &Statx, to: File) -> Result<()> {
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
        let [from, to] = [from, to].map(|file| Handle::new(file.into(), entry.path().into()));
        metadata::copy(&from, stat, &to)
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
        Some(Pair { from, to, stat: Some(stat), .. }) => metadata::copy(&from, &stat, &to),
        _ => Ok(()),
    }
}
