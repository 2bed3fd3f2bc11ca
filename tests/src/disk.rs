//! Loop filesystems, in a mount namespace that only the calling test's thread and its children are in.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
};

use nix::{
    mount::{MsFlags, mount, umount},
    sched::{CloneFlags, unshare},
};
use rustix::{fs::FallocateFlags, io::Errno};

use crate::{attempt, eventually, run};

pub fn enter_private_namespace() {
    unshare(CloneFlags::CLONE_NEWNS).expect("this test needs root; run make test");
    mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_PRIVATE, None::<&str>).unwrap();
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Ext4,
    /// With reflinks.
    Xfs,
    /// With qgroups.
    Btrfs,
    Ext4WithProjects,
    XfsWithProjects,
}

/// The kernel frees its loop device when the last mount goes, at the latest with the namespace.
pub struct Disk {
    image: PathBuf,
    format: Format,
}

impl Disk {
    pub fn new(image: PathBuf, format: Format, mebibytes: u64) -> Self {
        File::create(&image).unwrap().set_len(mebibytes << 20).unwrap();
        let mkfs: &[&str] = match format {
            Format::Ext4 => &["mkfs.ext4", "-m0", "-b4096", "-N", "65536"],
            Format::Ext4WithProjects => &["mkfs.ext4", "-m0", "-b4096", "-I256", "-O", "project,quota"],
            Format::Xfs | Format::XfsWithProjects => &["mkfs.xfs"],
            Format::Btrfs => &["mkfs.btrfs"],
        };
        run(Command::new(mkfs[0]).args(&mkfs[1..]).arg("-q").arg(&image));
        Self { image, format }
    }

    pub fn ext4(image: PathBuf) -> Self {
        Self::new(image, Format::Ext4, 256)
    }

    pub fn mount(&self, at: &Path) {
        fs::create_dir_all(at).unwrap();
        self.attach(at);
        if self.format == Format::Btrfs {
            run(Command::new("btrfs").args(["quota", "enable"]).arg(at));
            run(Command::new("btrfs").args(["quota", "rescan", "-w"]).arg(at));
        }
    }

    fn attach(&self, at: &Path) {
        let (kind, options) = match self.format {
            Format::Ext4 => ("ext4", "loop"),
            Format::Ext4WithProjects => ("ext4", "loop,prjquota"),
            Format::Xfs => ("xfs", "loop"),
            Format::XfsWithProjects => ("xfs", "loop,prjquota"),
            Format::Btrfs => ("btrfs", "loop"),
        };
        run(Command::new("mount").args(["-t", kind, "-o", options]).arg(&self.image).arg(at));
    }

    /// Mounts it afresh, so that only what reached its image is left.
    pub fn remount(&self, at: &Path) {
        // It is busy until the last image on it has let go.
        eventually(|| umount(at));
        eventually(|| if loop_devices_below(&self.image).is_empty() { Ok(()) } else { Err("it is still attached") });
        self.attach(at);
    }
}

/// Shuts a loop filesystem down without flushing its log.
pub fn cut_power(at: &Path) -> Result<(), String> {
    assert_is_loop(at);
    attempt(Command::new("xfs_io").args(["-x", "-c", "shutdown"]).arg(at), "").map(drop)
}

pub fn available(at: &Path) -> i64 {
    let stat = rustix::fs::statvfs(at).unwrap();
    (stat.f_bavail * stat.f_frsize).try_into().unwrap()
}

/// Makes a file that leaves about this many bytes of a loop filesystem free.
pub fn take_all_but(at: &Path, bytes: i64) -> PathBuf {
    assert_is_loop(at);
    let (file, path) = tempfile::NamedTempFile::new_in(at).unwrap().keep().unwrap();
    sync(at);
    let length = (available(at) - bytes).try_into().unwrap();
    rustix::fs::fallocate(file, FallocateFlags::empty(), 0, length).unwrap();
    sync(at);
    path
}

/// Leaves not a block of a loop filesystem free.
pub fn fill(folder: &Path) {
    assert_is_loop(folder);
    let Ok(file) = File::options().create(true).append(true).open(folder.join("filler")) else { return };
    // A sync gives back what was held for writes under way.
    for _ in 0..3 {
        for length in [16 << 20, 1 << 20, 64 << 10, 4096] {
            let grow = || rustix::fs::fallocate(&file, FallocateFlags::empty(), file.metadata().unwrap().len(), length);
            assert_eq!(std::iter::repeat_with(grow).find_map(Result::err), Some(Errno::NOSPC));
        }
        sync(folder);
    }
}

/// What these do to a filesystem must never reach one of the machine's own.
fn assert_is_loop(at: &Path) {
    let source = run(Command::new("findmnt").args(["-no", "SOURCE", "--nofsroot", "--target"]).arg(at));
    let is_own = loop_devices_below(&std::env::temp_dir()).iter().any(|device| source == format!("/dev/{device}"));
    assert!(is_own, "{} is on {source}", at.display());
}

pub fn sync(path: &Path) {
    rustix::fs::syncfs(File::open(path).unwrap()).unwrap();
}

/// The names, such as `loop3`, of the devices whose files are below this folder.
pub fn loop_devices_below(folder: &Path) -> Vec<String> {
    let devices = fs::read_dir("/sys/block").unwrap().map(Result::unwrap);
    let below = |device: &fs::DirEntry| {
        fs::read_to_string(device.path().join("loop/backing_file"))
            .is_ok_and(|file| Path::new(&file).starts_with(folder))
    };
    devices.filter(below).map(|device| device.file_name().into_string().unwrap()).collect()
}

/// Lazily, as a disk that was pulled out goes.
pub fn unmount(at: &Path) {
    run(Command::new("umount").arg("-l").arg(at));
}

/// The options of each mount at this path.
pub fn mounts_at(path: &Path) -> Vec<String> {
    let table = fs::read_to_string("/proc/thread-self/mountinfo").unwrap();
    let rows = table.lines().map(|line| line.split(' ').collect::<Vec<_>>());
    rows.filter(|fields| Path::new(fields[4]) == path).map(|fields| fields[5].to_owned()).collect()
}

pub fn mount_points_below(path: &Path) -> Vec<PathBuf> {
    let table = fs::read_to_string("/proc/thread-self/mountinfo").unwrap();
    table
        .lines()
        .filter_map(|line| line.split(' ').nth(4))
        .map(PathBuf::from)
        .filter(|point| point.starts_with(path))
        .collect()
}
