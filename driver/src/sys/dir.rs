//! An open directory, and the operations confined to it.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io::{Read, Write},
    ops::Deref,
    os::{
        fd::{AsFd, BorrowedFd},
        unix::ffi::OsStrExt,
    },
    path::{Path, PathBuf},
    thread,
};

use rustix::{
    fs::{self, AtFlags, FlockOperation, Mode, OFlags, RenameFlags, ResolveFlags},
    io::Errno,
};

use super::{Handle, mergerfs};
use crate::error::{Error, Result};

const DIRECTORY: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);
const LONGEST_PATH: usize = 2048;
const UNOPENED: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);
const CONFINED: ResolveFlags = ResolveFlags::BENEATH.union(ResolveFlags::NO_SYMLINKS).union(ResolveFlags::NO_XDEV);

#[derive(Debug)]
pub struct Dir(Handle);

impl Deref for Dir {
    type Target = Handle;

    fn deref(&self) -> &Handle {
        &self.0
    }
}

impl From<Dir> for Handle {
    fn from(dir: Dir) -> Self {
        dir.0
    }
}

impl AsFd for Dir {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Dir {
    /// Opens a path that the administrator or kubelet chose, so symlinks are followed.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        match fs::open(path, DIRECTORY, Mode::empty()) {
            Ok(fd) => Ok(Some(Self(Handle::new(fd, path.into())))),
            Err(Errno::NOENT) => Ok(None),
            Err(cause) => Err(Error::io("open", path, cause)),
        }
    }

    /// Like [`Dir::open`], but makes what is missing.
    pub fn open_or_make(path: &Path) -> Result<Self> {
        match (Self::open(path)?, path.parent(), path.file_name()) {
            (Some(dir), ..) => Ok(dir),
            (None, Some(parent), Some(name)) => Self::open_or_make(parent)?.ensure(name, 0o755),
            _ => Err(Error::io("open", path, Errno::NOENT)),
        }
    }

    /// Opens a directory below this one, without following a symlink or crossing a mount.
    pub fn child(&self, relative: impl AsRef<Path>) -> Result<Option<Self>> {
        Ok(self.open_below(relative.as_ref(), DIRECTORY, CONFINED)?.map(Self))
    }

    /// Returns a handle to an entry of any type. The entry is not opened for I/O, so a device or a FIFO has no effect.
    pub fn entry(&self, name: impl AsRef<Path>) -> Result<Option<Handle>> {
        self.open_below(name.as_ref(), UNOPENED | OFlags::NOFOLLOW, CONFINED)
    }

    /// Returns a handle to an entry that may be a mount point.
    pub fn mount_point(&self, name: &OsStr) -> Result<Option<Handle>> {
        self.open_below(name.as_ref(), UNOPENED, CONFINED.difference(ResolveFlags::NO_XDEV))
    }

    /// Opens the directory that `handle` refers to.
    pub fn of(handle: &Handle) -> Result<Self> {
        let fd = fs::openat(handle, ".", DIRECTORY, Mode::empty()).map_err(|cause| handle.failure("open", cause))?;
        Ok(Self(Handle::new(fd, handle.path().into())))
    }

    fn open_below(&self, relative: &Path, flags: OFlags, resolve: ResolveFlags) -> Result<Option<Handle>> {
        // The path is only for messages, so a long one is shortened. The full paths of a deep tree would take memory by
        // the square of its depth.
        let above = if self.path().as_os_str().len() > LONGEST_PATH { Path::new("...") } else { self.path() };
        let path: PathBuf = above.join(relative).components().collect();
        let refused = |why| Err(Error::Refused(format!("{} {why}", path.display())));
        match fs::openat2(self, Path::new(".").join(relative), flags, Mode::empty(), resolve) {
            Ok(fd) => Ok(Some(Handle::new(fd, path))),
            Err(Errno::NOENT) => Ok(None),
            Err(Errno::LOOP) => refused("is or lies behind a symlink, which the driver never follows"),
            Err(Errno::XDEV) => refused("is or lies behind a mount point; give each filesystem a pool of its own"),
            Err(Errno::NOTDIR) => refused("is or lies behind something that is not a directory"),
            Err(cause) => Err(Error::io("open", path, cause)),
        }
    }

    /// Makes a file that only its owner can use. The name must be free.
    pub fn create(&self, name: impl AsRef<Path>) -> Result<File> {
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let made = fs::openat2(self, name.as_ref(), flags, Mode::from_raw_mode(0o600), CONFINED);
        Ok(made.map_err(|cause| self.error("make", name, cause))?.into())
    }

    /// Makes a file without a name, which leaves no trace. FUSE and NFS cannot, so there it has one for a moment.
    pub fn scratch_file(&self) -> Result<File> {
        match fs::openat(self, ".", OFlags::RDWR | OFlags::TMPFILE | OFlags::CLOEXEC, Mode::from_raw_mode(0o600)) {
            Err(Errno::NOTSUP) => {
                let name = format!(".scratch-{}", uuid::Uuid::new_v4());
                self.create(&name).and_then(|file| self.remove_file(&name).map(|()| file))
            }
            made => Ok(made.map_err(|cause| self.failure("make a file in", cause))?.into()),
        }
    }

    /// Makes a directory with exactly this mode, or returns `None` if the name is taken.
    pub fn make(&self, name: impl AsRef<Path>, mode: u32) -> Result<Option<Self>> {
        let name = name.as_ref();
        match fs::mkdirat(self, name, Mode::from_raw_mode(mode)) {
            Ok(()) => {}
            Err(Errno::EXIST) => return Ok(None),
            Err(cause) => return Err(self.error("make", name, cause)),
        }
        let made = self.child(name)?.ok_or_else(|| self.error("open", name, Errno::NOENT))?;
        // The mode is set again, because mkdir applied the umask.
        made.set_mode(mode)?;
        Ok(Some(made))
    }

    /// Opens a directory, after making it durably if need be.
    pub fn ensure(&self, name: impl AsRef<Path>, mode: u32) -> Result<Self> {
        let name = name.as_ref();
        if let Some(existing) = self.child(name)? {
            return Ok(existing);
        }
        self.make(name, mode)?;
        self.sync()?;
        self.child(name)?.ok_or_else(|| self.error("open", name, Errno::NOENT))
    }

    /// Whether there is an entry of any kind with this name.
    pub fn has(&self, name: impl AsRef<Path>) -> Result<bool> {
        match fs::statat(self, name.as_ref(), AtFlags::SYMLINK_NOFOLLOW) {
            Ok(_) => Ok(true),
            Err(Errno::NOENT) => Ok(false),
            Err(cause) => Err(self.error("inspect", name, cause)),
        }
    }

    /// Whether the directory has no entries. This fails on a filesystem that has shut down, where other calls may still
    /// answer from caches.
    pub fn is_empty(&self) -> Result<bool> {
        let is_own = |entry: &fs::DirEntry| matches!(entry.file_name().to_bytes(), b"." | b"..");
        let first = fs::Dir::read_from(self)
            .and_then(|mut entries| entries.find(|entry| !entry.as_ref().is_ok_and(is_own)).transpose());
        first.map(|entry| entry.is_none()).map_err(|cause| self.failure("list", cause))
    }

    pub fn names(&self) -> Result<Vec<OsString>> {
        let names = fs::Dir::read_from(self).and_then(|entries| {
            entries
                .map(|entry| Ok(OsStr::from_bytes(entry?.file_name().to_bytes()).to_owned()))
                .filter(|name| !name.as_ref().is_ok_and(|name| name == "." || name == ".."))
                .collect()
        });
        names.map_err(|cause| Error::io("list", self.path(), cause))
    }

    pub fn read(&self, name: impl AsRef<Path>) -> Result<Option<Vec<u8>>> {
        let name = name.as_ref();
        let mut file = match fs::openat2(self, name, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty(), CONFINED) {
            Ok(fd) => File::from(fd),
            Err(Errno::NOENT) => return Ok(None),
            Err(cause) => return Err(self.error("open", name, cause)),
        };
        let mut content = Vec::new();
        file.read_to_end(&mut content).map_err(|cause| self.error("read", name, cause))?;
        Ok(Some(content))
    }

    /// Asks the kernel to start reading a file that will be needed soon.
    pub fn prefetch(&self, name: &str) {
        let file = fs::openat2(self, name, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty(), CONFINED);
        let _ = file.and_then(|file| fs::fadvise(file, 0, None, fs::Advice::WillNeed));
    }

    /// Replaces a file atomically and durably. If `first` is given, that directory is made durable before the new
    /// content takes effect. The caller must keep two writers from using one name.
    pub fn write(&self, name: &str, content: &[u8], first: Option<&Self>) -> Result<()> {
        let draft = format!("{name}.tmp");
        let write = || -> std::io::Result<()> {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC | OFlags::CLOEXEC;
            let mut file = File::from(fs::openat2(self, &draft, flags, Mode::from_raw_mode(0o600), CONFINED)?);
            file.write_all(content)?;
            // The two syncs run at the same time, so that they share one wait for the disk.
            thread::scope(|scope| {
                let other = first
                    .map(|dir| thread::Builder::new().spawn_scoped(scope, move || sync_directory(dir)))
                    .transpose()?;
                file.sync_all()?;
                other.map_or(Ok(()), |other| other.join().unwrap_or(Err(Errno::IO)).map_err(std::io::Error::from))
            })?;
            Ok(fs::renameat(self, &draft, self, name)?)
        };
        if let Err(cause) = write() {
            let _ = self.remove_file(&draft);
            return Err(self.error("write", name, cause));
        }
        self.sync()
    }

    /// Stores a short text in one atomic step, as a symlink's target.
    pub fn write_link(&self, name: &str, text: &str) -> Result<()> {
        fs::symlinkat(text, self, name).map_err(|cause| self.error("write", name, cause))
    }

    /// Gives a file of `from` one more name here.
    pub fn link(&self, name: &str, from: &Self, file: &str) -> Result<()> {
        fs::linkat(from, file, self, name, AtFlags::empty()).map_err(|cause| self.error("make", name, cause))
    }

    pub fn read_link(&self, name: &OsStr) -> Result<String> {
        let text = fs::readlinkat(self, name, Vec::new()).map_err(|cause| self.error("read", name, cause))?;
        Ok(text.to_string_lossy().into_owned())
    }

    pub fn remove_file(&self, name: impl AsRef<Path>) -> Result<()> {
        match fs::unlinkat(self, name.as_ref(), AtFlags::empty()) {
            Ok(()) | Err(Errno::NOENT) => Ok(()),
            Err(cause) => Err(self.error("remove", name, cause)),
        }
    }

    /// Removes a directory if it is empty, and returns whether it is now gone.
    pub fn remove_if_empty(&self, name: impl AsRef<Path>) -> Result<bool> {
        match fs::unlinkat(self, name.as_ref(), AtFlags::REMOVEDIR) {
            Ok(()) | Err(Errno::NOENT) => Ok(true),
            Err(Errno::NOTEMPTY | Errno::EXIST) => Ok(false),
            Err(cause) => Err(self.error("remove", name, cause)),
        }
    }

    /// Moves an entry, durably, and never over another.
    pub fn rename(&self, name: &str, to: &Self, new_name: &str) -> Result<()> {
        let on_mergerfs = mergerfs::holds(self)? && !to.is_mounted_in(self)?;
        let spans_branches = on_mergerfs && self.entry(name)?.map_or(Ok(false), |it| mergerfs::spans_branches(&it))?;
        let moved = match fs::renameat_with(self, name, to, new_name, RenameFlags::NOREPLACE) {
            // Some filesystems lack the flag.
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) if !to.has(new_name)? => {
                fs::renameat(self, name, to, new_name)
            }
            moved => moved,
        };
        let moved = match moved {
            // mergerfs reports success if it could move the part on any one branch. Half of a volume must not pass for
            // the whole in either place, so that part goes back.
            Ok(()) if spans_branches && self.has(name)? => fs::renameat(to, new_name, self, name).and(Err(Errno::XDEV)),
            moved => moved,
        };
        moved.map_err(|cause| match cause {
            Errno::XDEV if on_mergerfs => self.error("move", name, mergerfs::cannot_move()),
            cause => self.error("move", name, cause),
        })?;
        to.sync()?;
        self.sync()
    }

    pub fn sync(&self) -> Result<()> {
        sync_directory(self).map_err(|cause| Error::io("sync", self.path(), cause))
    }

    /// Makes everything on this filesystem durable.
    pub fn sync_filesystem(&self) -> Result<()> {
        fs::syncfs(self).map_err(|cause| self.failure("sync the filesystem of", cause))
    }

    /// Takes a lock that ends with this handle or this process. Returns false if someone else has it.
    pub fn try_lock(&self) -> Result<bool> {
        match fs::flock(self, FlockOperation::NonBlockingLockExclusive) {
            Ok(()) => Ok(true),
            Err(Errno::WOULDBLOCK) => Ok(false),
            Err(cause) => Err(Error::io("lock", self.path(), cause)),
        }
    }

    /// Takes a shared lock that ends with this handle. Where there are no locks, nobody gets [`Dir::try_lock`] either.
    pub fn share(&self) {
        let _ = rustix::io::retry_on_intr(|| fs::flock(self, FlockOperation::LockShared));
    }

    pub fn set_mode(&self, mode: u32) -> Result<()> {
        fs::fchmod(self, Mode::from_raw_mode(mode)).map_err(|cause| Error::io("set the mode of", self.path(), cause))
    }

    pub fn error(&self, action: &'static str, name: impl AsRef<Path>, cause: impl Into<std::io::Error>) -> Error {
        Error::io(action, self.path().join(name), cause)
    }
}

/// Some network filesystems have no such call, because their server makes each change to a directory durable.
fn sync_directory(dir: &Dir) -> rustix::io::Result<()> {
    fs::fsync(dir).or_else(|cause| if cause == Errno::INVAL { Ok(()) } else { Err(cause) })
}
