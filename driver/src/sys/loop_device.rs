//! Loop devices. The kernel is the only record of them.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs::{self, File},
    io,
    os::{fd::AsRawFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
    sync::mpsc,
    thread,
    time::Duration,
};

use nix::libc;
use parking_lot::Mutex;
use rustix::fs::{FileType, Mode, OFlags};

use super::{
    Handle, MountTable,
    raw::{self, LoopConfig, LoopInfo, Plain},
};
use crate::error::{Error, Result};

const CONTROL: &str = "/dev/loop-control";
const DEVICES: &str = "/sys/block";
const MAJOR: u32 = 7;
const READ_ONLY: u32 = 1;
const AUTOCLEAR: u32 = 4;
const DIRECT_IO: u32 = 16;
/// How long the device of a file at another path may take to describe itself.
const PATIENCE: Duration = Duration::from_secs(2);

/// An open, attached device.
pub struct Loop {
    pub device: Handle,
    info: LoopInfo,
    dead_file: Option<PathBuf>,
}

pub struct LoopSettings<'a> {
    /// A name that is stored in the device, so that it can be recognised when its file is out of reach.
    pub tag: &'a str,
    pub block_size: u32,
    pub read_only: bool,
    /// Whether the kernel detaches the device when its last mount or descriptor goes. A raw volume's device has
    /// neither, and so cannot use this.
    pub autoclear: bool,
}

impl Loop {
    pub fn is_available() -> bool {
        Path::new(CONTROL).exists()
    }

    /// Attaches an image to a free device. Where that is known to work it asks for direct I/O, which avoids a second
    /// copy in the page cache.
    pub fn attach(image: &Handle, settings: &LoopSettings) -> Result<Self> {
        let file = image.open_file(!settings.read_only)?;
        let control = File::open(CONTROL).map_err(|cause| Error::io("open", CONTROL, cause))?;
        let direct = if image.filesystem()?.suits_direct_loop_io() { DIRECT_IO } else { 0 };
        let flags =
            direct | if settings.read_only { READ_ONLY } else { 0 } | if settings.autoclear { AUTOCLEAR } else { 0 };
        let mut config = LoopConfig {
            fd: file.as_raw_fd().cast_unsigned(),
            block_size: settings.block_size,
            ..LoopConfig::zeroed()
        };
        config.info.flags = flags;
        config.info.tag.iter_mut().zip(settings.tag.bytes()).for_each(|(slot, byte)| *slot = byte);
        // Another process can take a free device before we do.
        for _ in 0..100 {
            let number =
                raw::loop_get_free(&control).map_err(|cause| Error::io("get a device from", CONTROL, cause))?;
            let Some(device) = open(&format!("loop{number}"), OFlags::RDWR)? else { continue };
            match raw::loop_configure(&device, &mut config) {
                Ok(()) => {
                    return Self::inspect(device)?.ok_or_else(|| image.failure("attach", rustix::io::Errno::NXIO));
                }
                Err(cause) if cause.kind() == io::ErrorKind::ResourceBusy => {}
                Err(cause) => return Err(image.failure("attach", cause)),
            }
        }
        Err(Error::Unavailable("no loop device is free, or new ones do not appear in /dev".into()))
    }

    /// Every device that is attached to this file, by anyone.
    pub fn all_of(image: &Handle) -> Result<Vec<Self>> {
        let (stat, own_path) = (image.stat()?, image.real_path()?);
        let name = own_path.file_name().unwrap_or_default();
        let place = (rustix::fs::makedev(stat.stx_dev_major, stat.stx_dev_minor), stat.stx_ino);
        let mut found = Vec::new();
        for entry in fs::read_dir(DEVICES).map_err(|cause| Error::io("list", DEVICES, cause))?.flatten() {
            // Comparing names avoids opening most devices that are not ours. Only the last name of the path can be
            // trusted, because it may come from another mount namespace.
            let Ok(path) = fs::read(entry.path().join("loop/backing_file")) else { continue };
            if path.trim_ascii_end().ends_with(name.as_encoded_bytes().trim_ascii_end()) {
                let (device, path) = (entry.file_name().display().to_string(), path.trim_ascii_end());
                // The kernel shows the path that the driver attached or, once that container is gone, its end.
                let is_own = own_path.ends_with(OsStr::from_bytes(path.strip_prefix(b"/").unwrap_or(path)));
                let candidate = if is_own { Self::open(&device)? } else { Self::open_unless_hung(device, image)? };
                let Some(candidate) = candidate else { continue };
                if candidate.dead_file.is_some() {
                    // The device's file is on a failed filesystem, so it is another file as long as this image still
                    // answers.
                    image.stat()?;
                } else if (candidate.info.device, candidate.info.inode) == place {
                    found.push(candidate);
                }
            }
        }
        Ok(found)
    }

    /// The device that `mounted` is, or that its filesystem is on.
    pub fn behind(mounted: &Handle, table: &MountTable) -> Result<Option<Self>> {
        let (major, minor) = match mounted.stat() {
            Ok(stat) if FileType::from_raw_mode(stat.stx_mode.into()) == FileType::BlockDevice => {
                (stat.stx_rdev_major, stat.stx_rdev_minor)
            }
            _ => table.device_of(mounted)?,
        };
        let Ok(link) = fs::read_link(format!("/sys/dev/block/{major}:{minor}")) else { return Ok(None) };
        if major == MAJOR { Self::open(&link.file_name().unwrap_or_default().to_string_lossy()) } else { Ok(None) }
    }

    fn open(name: &str) -> Result<Option<Self>> {
        open(name, OFlags::RDONLY)?.map_or(Ok(None), Self::inspect)
    }

    /// Opens a device, unless its file is on a filesystem that hangs while that of `image` answers. The kernel asks
    /// that filesystem for the device's status, so this happens on a thread that can be left behind.
    fn open_unless_hung(name: String, image: &Handle) -> Result<Option<Self>> {
        /// The devices for which such a thread is still waiting.
        static HUNG: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
        if HUNG.lock().contains(&name) {
            return Ok(None);
        }
        let ((reply, answer), asked) = (mpsc::channel(), name.clone());
        let spawned = thread::Builder::new().name("loop".into()).spawn(move || {
            let (opened, mut hung) = (Self::open(&asked), HUNG.lock());
            hung.remove(&asked);
            let _ = reply.send(opened);
        });
        spawned.map_err(|cause| Error::Unavailable(format!("cannot start a thread: {cause}")))?;
        for _ in 0..2 {
            if let Ok(opened) = answer.recv_timeout(PATIENCE / 2) {
                return opened;
            }
            image.stat()?;
        }
        let mut hung = HUNG.lock();
        answer.try_recv().unwrap_or_else(|_| {
            hung.insert(name);
            Ok(None)
        })
    }

    fn inspect(device: Handle) -> Result<Option<Self>> {
        let mut info = LoopInfo::zeroed();
        match raw::loop_status(&device, &mut info) {
            Ok(()) => Ok(Some(Self { device, info, dead_file: None })),
            Err(cause) if cause.raw_os_error() == Some(libc::EIO) => Self::on_dead_filesystem(device).map(Some),
            Err(cause) if cause.raw_os_error() == Some(libc::ENXIO) => Ok(None),
            Err(cause) => Err(device.failure("inspect", cause)),
        }
    }

    /// Describes a device from sysfs. The kernel gives no status, and so no tag, when it cannot stat the device's file.
    fn on_dead_filesystem(device: Handle) -> Result<Self> {
        let folder = Path::new(DEVICES).join(device.path().file_name().unwrap_or_default());
        let read = |name| fs::read(folder.join(name)).map_err(|cause| device.failure("inspect", cause));
        let flag = |name, bit| read(name).map(|value| if value.starts_with(b"1") { bit } else { 0 });
        let mut info = LoopInfo::zeroed();
        info.flags = flag("ro", READ_ONLY)? | flag("loop/autoclear", AUTOCLEAR)?;
        let file = String::from_utf8_lossy(&read("loop/backing_file")?).trim_end().into();
        Ok(Self { device, info, dead_file: Some(file) })
    }

    /// The path of the device's file, if that is on a filesystem that has failed.
    pub fn dead_file(&self) -> Option<&Path> {
        self.dead_file.as_deref()
    }

    pub fn has_tag(&self, tag: &str) -> bool {
        self.info.tag.split(|byte| *byte == 0).next() == Some(tag.as_bytes())
    }

    /// Whether a filesystem is mounted from the device, in any mount namespace or in none.
    pub fn is_claimed(&self) -> Result<bool> {
        match rustix::fs::open(self.device.path(), OFlags::RDONLY | OFlags::EXCL | OFlags::CLOEXEC, Mode::empty()) {
            Ok(_) => Ok(false),
            Err(rustix::io::Errno::BUSY) => Ok(true),
            Err(cause) => Err(self.device.failure("open", cause)),
        }
    }

    pub fn is_read_only(&self) -> bool {
        self.info.flags & READ_ONLY != 0
    }

    pub fn clears_itself(&self) -> bool {
        self.info.flags & AUTOCLEAR != 0
    }

    /// Writes what the device has cached to its file.
    pub fn flush(&self) -> Result<()> {
        rustix::fs::fsync(&self.device).map_err(|cause| self.device.failure("flush", cause))
    }

    /// Makes the device take the new size of its file.
    pub fn resize(&self) -> Result<()> {
        raw::loop_set_capacity(&self.device).map(drop).map_err(|cause| self.device.failure("resize", cause))
    }

    /// Detaches the device. This takes effect when its last user closes it.
    pub fn detach(self) -> Result<()> {
        raw::loop_clear(&self.device).map(drop).map_err(|cause| self.device.failure("detach", cause))
    }
}

/// Opens a device, or returns `None` if it is gone or being removed.
fn open(name: &str, access: OFlags) -> Result<Option<Handle>> {
    let path = Path::new("/dev").join(name);
    match rustix::fs::open(&path, access | OFlags::CLOEXEC, Mode::empty()) {
        Ok(fd) => Ok(Some(Handle::new(fd, path))),
        Err(rustix::io::Errno::NXIO) => Ok(None),
        Err(cause) => Err(Error::io("open", path, cause)),
    }
}
