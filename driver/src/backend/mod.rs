//! What differs between a directory and an image, behind one interface. On disk a volume is one entry, and its
//! type says which it is.

mod directory;
pub mod image;
mod quota;
mod superblock;
mod tools;
mod usage;

use std::path::Path;

pub use directory::{make_directory, make_for_copy};
pub use quota::Quotas;
use rustix::fs::FileType;
pub use tools::is_installed;
pub use usage::Counter;

use crate::{
    error::{Error, Result},
    model::{Access, Enforce, Key, Layout, Limit},
    sys::{DetachedMount, Dir, Handle, Loop, MountTable, Space, copy::Checkpoint},
};

pub trait Data: Send {
    fn handle(&self) -> &Handle;

    /// Where it is in use, if it is.
    fn user(&self, mounts: &MountTable) -> Result<Option<String>>;

    /// The least capacity that it can have.
    fn min_capacity(&self) -> Result<u64>;

    /// Brings data that is not in use under a limit, where that is possible and it fits. Nothing is ever cut.
    fn apply_limit(&self, capacity: u64, enforce: Enforce) -> Result<Limit>;

    /// Raises the limit that [`Data::apply_limit`] set, in use or not.
    fn grow(&self, capacity: u64, limit: &Limit) -> Result<()>;

    /// Whether the limit that [`Data::apply_limit`] set still holds.
    fn is_in_force(&self, _limit: &Limit) -> Result<bool> {
        Ok(true)
    }

    /// Has `attach` put a new mount of the data in place.
    fn publish(&self, access: &Access, attach: &mut dyn FnMut(DetachedMount) -> Result<()>) -> Result<()>;

    /// Whether the mount at `point` is of this data, and if so whether it is as `access` would make it.
    fn is_published_at(&self, point: &Handle, access: Option<&Access>) -> Result<Option<bool>>;

    /// Makes `to.name` a durable copy, and returns whether that shows a single instant.
    fn copy(&self, to: &Destination) -> Result<bool>;

    /// `point` is where it is published.
    fn usage(&self, point: &Handle, capacity: u64, limit: &Limit, counter: &Counter) -> Result<Usage>;

    /// The bytes that it takes on disk, published or not. `None` while a first count is going on.
    fn used(&self, _limit: &Limit, counter: &Counter) -> Result<Option<u64>> {
        counter.bytes(self.handle())
    }

    /// Gives back what it holds outside itself, before it is deleted.
    fn release_limit(&self) -> Result<()> {
        Ok(())
    }
}

pub struct Destination<'a> {
    pub parent: &'a Dir,
    pub name: &'a str,
    /// The copy is to be a volume with a limit.
    pub limited: bool,
    /// Fail rather than make a copy that is not atomic.
    pub atomic: bool,
    pub checkpoint: Checkpoint<'a>,
    /// Fails unless the pool has room for this many bytes. Otherwise each retry would fill it before failing.
    pub check_room: &'a dyn Fn(u64) -> Result<()>,
    /// Called before the source is frozen.
    pub freezing: &'a dyn Fn() -> Result<()>,
}

pub struct Usage {
    pub bytes: Space,
    /// A raw image has none.
    pub inodes: Option<Space>,
    /// The figures are those of a first count that is still going on.
    pub partial: bool,
}

/// The layout that an entry has by its looks.
pub fn layout_of(entry: &Handle) -> Result<Layout> {
    match entry.file_type()? {
        FileType::Directory => Ok(Layout::Directory),
        FileType::RegularFile if entry.has_mark(image::RAW_MARK) => Ok(Layout::Raw),
        FileType::RegularFile => Ok(superblock::read(entry)?.map_or(Layout::Raw, |found| found.layout)),
        _ => Err(not_data(entry)),
    }
}

/// `key` is that of the volume's path.
pub fn open(entry: Handle, layout: Layout, key: Key) -> Result<Box<dyn Data>> {
    match (entry.file_type()?, layout) {
        (FileType::Directory, Layout::Directory) => Ok(Box::new(directory::Directory(Dir::of(&entry)?))),
        (FileType::RegularFile, Layout::Ext4 | Layout::Xfs | Layout::Raw) => {
            Ok(Box::new(image::Image::new(entry, layout, key)))
        }
        (FileType::Directory | FileType::RegularFile, _) => {
            Err(Error::Refused(format!("{} is not {layout}", entry.path().display())))
        }
        _ => Err(not_data(&entry)),
    }
}

/// Like [`Data::user`], for a process other than the driver: it only looks.
pub fn user_of(entry: &Handle, mounts: &MountTable) -> Result<Option<String>> {
    if entry.file_type()? == FileType::Directory {
        return Ok(mounts.use_of(entry)?.map(mounted_at));
    }
    Ok(Loop::all_of(entry)?.first().map(|device| format!("attached to {}", device.device.path().display())))
}

fn not_data(entry: &Handle) -> Error {
    Error::Refused(format!("{} is a symlink or a special file, which the driver never follows", entry.path().display()))
}

fn mounted_at(point: &Path) -> String {
    format!("mounted at {}", point.display())
}

fn not_atomic(why: &str) -> Error {
    Error::Refused(format!(
        "the snapshot class demands an atomic snapshot, but {why}; homelab-csi doctor says what would help"
    ))
}
