//! Image volumes: one sparse file behind a loop device.
//!
//! An image is formatted once, by [`make`], before it has a name in the pool. Nothing else ever formats.

use std::{io::ErrorKind, thread, time::Duration};

use rustix::io::Errno;

use super::{Counter, Data, Destination, Usage, mounted_at, not_atomic, superblock, tools};
use crate::{
    error::{Error, Result},
    model::{Access, Enforce, Key, Layout, Limit, Shape},
    sys::{self, DetachedMount, Dir, Handle, Loop, LoopSettings, MountTable, Space, btrfs, copy, freeze},
};

/// The extended attribute that marks an image as raw. It matters when the image has no record, as after it was renamed
/// by hand.
pub(super) const RAW_MARK: &str = "user.homelab.raw";
const BLOCK: u64 = 4096;
/// The highest exit code with which e2fsck says that it has repaired the filesystem.
const REPAIRED: i32 = 3;

pub struct Image {
    file: Handle,
    layout: Layout,
    tag: String,
}

/// The name that marks the loop devices of the volume with this key.
fn tag(key: Key) -> String {
    format!("homelab-{key}")
}

/// Returns the loop device behind the mount at `point`, if it belongs to the volume with this key. This works even when
/// the volume's record and file are gone.
pub fn device_at(point: &Handle, key: Key, mounts: &MountTable) -> Result<Option<Loop>> {
    let is_its = |device: &Loop| device.has_tag(&tag(key)) || device.dead_file().is_some_and(|path| key.ends(path));
    Ok(Loop::behind(point, mounts)?.filter(is_its))
}

/// The smallest image that mkfs accepts.
pub fn smallest(layout: Layout) -> u64 {
    match layout {
        Layout::Xfs => 300 << 20,
        Layout::Ext4 => 16 << 20,
        Layout::Raw => BLOCK,
        Layout::Directory => 0,
    }
}

/// An upper bound on the space that mkfs takes from the pool. Most of it is the journal, which grows with the size.
pub fn overhead(layout: Layout, capacity: u64) -> u64 {
    match layout {
        Layout::Xfs => (capacity / 2048).clamp(64 << 20, 2 << 30) + (4 << 20),
        Layout::Ext4 => ext4_journal(capacity) + capacity / 32768 + (6 << 20),
        Layout::Raw | Layout::Directory => 0,
    }
}

/// The size of the journal that mkfs.ext4 chooses.
fn ext4_journal(capacity: u64) -> u64 {
    let mebibytes = match capacity >> 30 {
        0 if capacity < 128 << 20 => 4,
        0 => 16,
        1 => 32,
        2..16 => 64,
        16..32 => 128,
        32..64 => 256,
        64..128 => 512,
        _ => 1024,
    };
    mebibytes << 20
}

/// The filesystem for an image without an fsType. It is ext4, unless this driver cannot grow a mounted ext4 and the
/// image is large enough for XFS.
pub fn default_filesystem(capacity: u64) -> Layout {
    if sys::may_grow_mounted_ext4() || capacity < smallest(Layout::Xfs) { Layout::Ext4 } else { Layout::Xfs }
}

/// Makes an empty image, durably.
pub fn make(parent: &Dir, name: &str, layout: Layout, capacity: u64, key: Key) -> Result<()> {
    btrfs::skip_checksums(&parent.create(name)?, None);
    let image = Image::new(
        parent.entry(name)?.ok_or_else(|| parent.failure("make an image in", ErrorKind::NotFound))?,
        layout,
        key,
    );
    image.extend(capacity)?;
    if layout != Layout::Raw
        && let Err(error) = format(&image)
    {
        // Through a loop device, a full pool looks like any other I/O error.
        if parent.space()?[0].available >= overhead(layout, capacity) {
            return Err(error);
        }
        tracing::warn!("{error}");
        return Err(parent.failure("format an image in", Errno::NOSPC));
    }
    image.file.open_file(true)?.sync_all().map_err(|cause| image.file.failure("sync", cause))
}

fn format(image: &Image) -> Result<()> {
    let device = image.attach(BLOCK as u32, false)?;
    match image.layout {
        // Newer releases of mkfs would switch on large extent counters, which only Linux 5.19 and later can mount.
        Layout::Xfs => tools::run("mkfs.xfs", &["-q", "-inrext64=0"], &device.device, 0)?,
        // These options keep mkfs from tuning a small image for staying small, because it may grow later.
        _ => tools::run("mkfs.ext4", &["-q", "-m0", "-b4096", "-I256", "-i16384"], &device.device, 0)?,
    }
    let root = image.mount(&device, &[])?.root()?;
    // Some apps refuse a directory that is not empty. e2fsck makes `lost+found` again when it needs it.
    root.remove_if_empty("lost+found")?;
    root.set_mode(0o777)?;
    root.sync_filesystem()
}

impl Image {
    pub fn new(file: Handle, layout: Layout, key: Key) -> Self {
        Self { file, layout, tag: tag(key) }
    }

    fn extend(&self, capacity: u64) -> Result<()> {
        let size = capacity.next_multiple_of(BLOCK);
        if self.file.size()? >= size {
            return Ok(());
        }
        let file = self.file.open_file(true)?;
        file.set_len(size).and_then(|()| file.sync_all()).map_err(|cause| self.file.failure("enlarge", cause))
    }

    fn attach(&self, block_size: u32, read_only: bool) -> Result<Loop> {
        Loop::attach(
            &self.file,
            &LoopSettings { tag: &self.tag, block_size, read_only, autoclear: self.layout != Layout::Raw },
        )
    }

    /// Returns the writable loop device of this image, if it has one. There must never be two, because the kernel would
    /// treat them as unrelated filesystems on the same blocks.
    fn attached(&self) -> Result<Option<Loop>> {
        let mut writable: Vec<_> =
            Loop::all_of(&self.file)?.into_iter().filter(|device| !device.is_read_only()).collect();
        match writable.iter().find(|device| !device.has_tag(&self.tag)) {
            Some(foreign) => Err(Error::Refused(format!(
                "{} is attached to {} by something else; detach it first",
                self.file.path().display(),
                foreign.device.path().display()
            ))),
            None => Ok(writable.pop()),
        }
    }

    /// Returns the loop device if the image is in use: its filesystem is mounted or, for a raw image, it is attached.
    fn live(&self) -> Result<Option<Loop>> {
        let Some(device) = self.attached()? else { return Ok(None) };
        Ok((self.layout == Layout::Raw || device.is_claimed()?).then_some(device))
    }

    fn mount(&self, device: &Loop, options: &[String]) -> Result<DetachedMount> {
        // `discard` gives freed space back to the pool. `nouuid` lets a clone mount beside its source.
        let (fs_type, own): (_, &[&str]) = if self.layout == Layout::Xfs {
            ("xfs", &["discard", "nouuid"])
        } else {
            ("ext4", &["discard", "errors=remount-ro"])
        };
        DetachedMount::of_device(&device.device, fs_type, own.iter().copied().chain(options.iter().map(String::as_str)))
    }

    fn superblock(&self, of: &Handle) -> Result<superblock::Superblock> {
        superblock::read(of)?.filter(|found| found.layout == self.layout).ok_or_else(|| {
            Error::Refused(format!("{} is no longer {}; it was left as it is", self.file.path().display(), self.layout))
        })
    }

    /// Checks the filesystem, and makes it fill the image, before its first mount. XFS checks itself as it mounts.
    fn mount_afresh(&self, options: &[String]) -> Result<DetachedMount> {
        let sector_size = self.superblock(&self.file)?.sector_size;
        let device = match self.attached()? {
            Some(lingering) => lingering.resize().map(|()| lingering)?,
            None => self.attach(sector_size, false)?,
        };
        // Growing a mounted filesystem is journalled, so it is the safer way wherever it is allowed.
        let online = self.layout == Layout::Xfs || sys::may_grow_mounted_ext4();
        let check = |args| {
            tools::run("e2fsck", args, &device.device, REPAIRED).map_err(|error| {
                Error::Refused(format!("{} needs a repair by hand: {error}", self.file.path().display()))
            })
        };
        if self.layout == Layout::Ext4 {
            check(&["-p"])?;
            if !online && self.superblock(&device.device)?.can_grow_to(self.file.size()?) {
                check(&["-fp"])?;
                tools::run("resize2fs", &[], &device.device, 0)?;
            }
        }
        let tree = self.mount(&device, options)?;
        if online {
            self.grow_mounted(&device, &tree)?;
        }
        Ok(tree)
    }

    fn grow_mounted(&self, device: &Loop, tree: &DetachedMount) -> Result<()> {
        let (found, size) = (self.superblock(&device.device)?, self.file.size()?);
        if !found.can_grow_to(size) {
            return Ok(());
        }
        let (root, blocks) = (tree.root()?, size / found.block_size);
        let grown = if self.layout == Layout::Xfs {
            sys::grow_xfs(&root, blocks, found.inode_percent)
        } else {
            sys::grow_ext4(&root, blocks)
        };
        match grown {
            Ok(()) => root.sync_filesystem(),
            // XFS gives this error when the added space is too small to use.
            Err(cause) if cause.kind() == ErrorKind::InvalidInput && self.layout == Layout::Xfs => Ok(()),
            Err(cause) if cause.kind() == ErrorKind::PermissionDenied => Err(Error::Refused(
                "growing a mounted ext4 needs CAP_SYS_RESOURCE, which the driver lacks; it grows when its pod restarts"
                    .into(),
            )),
            Err(cause) => Err(self.file.failure("grow the filesystem in", cause)),
        }
    }

    /// Undoes what a driver that was killed may have left: a freeze if it was `freezing`, and an unused device.
    pub fn recover(&self, freezing: bool) -> Result<()> {
        if self.layout == Layout::Raw {
            return self.detach_unused(&MountTable::read()?);
        }
        match self.live()?.filter(|_| freezing) {
            Some(device) => freeze::thaw(&self.mount(&device, &[])?.root()?),
            None => Ok(()),
        }
    }

    fn detach_unused(&self, mounts: &MountTable) -> Result<()> {
        Loop::all_of(&self.file)?
            .into_iter()
            .filter(|device| device.has_tag(&self.tag))
            .try_for_each(|device| release(device, mounts))
    }
}

/// Detaches one of our devices unless it is still published somewhere.
pub fn release(device: Loop, mounts: &MountTable) -> Result<()> {
    if device.clears_itself() || mounts.use_of_loop(&device.device)?.is_some() { Ok(()) } else { device.detach() }
}

impl Data for Image {
    fn handle(&self) -> &Handle {
        &self.file
    }

    fn user(&self, mounts: &MountTable) -> Result<Option<String>> {
        self.detach_unused(mounts)?;
        let mut user = None;
        // If a program such as udev has the device open, it is detached a moment after its last unmount, so this waits
        // a little.
        for _ in 0..20 {
            let devices = Loop::all_of(&self.file)?;
            let Some(first) = devices.first() else { return Ok(None) };
            for device in &devices {
                if let Some(point) = mounts.use_of_loop(&device.device)? {
                    return Ok(Some(mounted_at(point)));
                }
            }
            user = Some(format!("attached to {}", first.device.path().display()));
            drop(devices);
            thread::sleep(Duration::from_millis(25));
        }
        Ok(user)
    }

    fn min_capacity(&self) -> Result<u64> {
        self.file.size()
    }

    fn apply_limit(&self, capacity: u64, _: Enforce) -> Result<Limit> {
        if self.layout == Layout::Raw {
            self.file.mark(RAW_MARK);
        }
        self.extend(capacity).map(|()| Limit::Image)
    }

    fn grow(&self, capacity: u64, _: &Limit) -> Result<()> {
        self.extend(capacity)?;
        Loop::all_of(&self.file)?.iter().try_for_each(Loop::resize)?;
        match self.live()?.filter(|_| self.layout != Layout::Raw) {
            Some(device) => self.grow_mounted(&device, &self.mount(&device, &[])?),
            None => Ok(()),
        }
    }

    fn publish(&self, access: &Access, attach: &mut dyn FnMut(DetachedMount) -> Result<()>) -> Result<()> {
        if let Shape::Files { options, .. } = &access.shape {
            return attach(match self.live()? {
                Some(device) => self.mount(&device, options)?,
                None => self.mount_afresh(options)?,
            });
        }
        // A read-only mount of a device node does not stop writes, so readers get a device of their own.
        let suits = |device: &Loop| {
            device.has_tag(&self.tag) && !device.clears_itself() && device.is_read_only() == access.flags.read_only
        };
        let device = match Loop::all_of(&self.file)?.into_iter().find(suits) {
            Some(device) => device,
            None => self.attach(512, access.flags.read_only)?,
        };
        DetachedMount::bind(&device.device)
            .and_then(attach)
            .or_else(|error| release(device, &MountTable::read()?).and(Err(error)))
    }

    fn is_published_at(&self, point: &Handle, access: Option<&Access>) -> Result<Option<bool>> {
        let Some(behind) = Loop::behind(point, &MountTable::read()?)? else { return Ok(None) };
        let is_ours = Loop::all_of(&self.file)?.iter().any(|device| device.device.path() == behind.device.path());
        let same_flags = || match access {
            Some(access) if self.layout == Layout::Raw => Ok(behind.is_read_only() == access.flags.read_only),
            Some(access) => sys::has_flags(point, access.flags, None),
            None => Ok(true),
        };
        is_ours.then(same_flags).transpose()
    }

    /// Copies the image. The caller must keep it from being mounted meanwhile.
    fn copy(&self, to: &Destination) -> Result<bool> {
        let (from, copy) = (self.file.open_file(false)?, to.parent.create(to.name)?);
        btrfs::skip_checksums(&copy, Some(&from));
        let (device, mut frozen) = (self.live()?, None);
        match &device {
            Some(device) if self.layout == Layout::Raw => device.flush()?,
            Some(device) => {
                (to.freezing)()?;
                frozen = Some(freeze::Frozen::new(self.mount(device, &[])?.root()?)?);
            }
            None => {}
        }
        let linked = copy::reflink(&from, &copy);
        let atomic = linked || device.is_none() || frozen.is_some();
        if to.atomic && !atomic {
            return Err(not_atomic("a block volume that is in use cannot be frozen, and its pool has no reflinks"));
        }
        if !linked {
            (to.check_room)(sys::Tally::of_bytes(self.file.allocated()?))?;
            copy::copy_sparse(&self.file, &from, &copy, self.file.size()?, to.checkpoint)?;
        }
        // The app need not wait for the copy to reach the disk.
        drop(frozen);
        copy.sync_all().map_err(|cause| self.file.failure("copy", cause))?;
        Ok(atomic)
    }

    fn usage(&self, point: &Handle, capacity: u64, _: &Limit, _: &Counter) -> Result<Usage> {
        if self.layout != Layout::Raw {
            let ([mut bytes, inodes], [pool, _]) = (point.space()?, self.file.space()?);
            bytes.available = bytes.available.min(pool.available);
            return Ok(Usage { bytes, inodes: Some(inodes), partial: false });
        }
        let used = self.file.allocated()?.min(capacity);
        Ok(Usage { bytes: Space { total: capacity, used, available: capacity - used }, inodes: None, partial: false })
    }
}
