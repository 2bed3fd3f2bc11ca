//! Loop filesystems, in a mount namespace that only the calling test's thread and its children are in.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
};

use nix::{
    mount::{MsFlags, mount},
    sched::{CloneFlags, unshare},
};

use crate::run;

pub fn enter_private_namespace() {
    unshare(CloneFlags::CLONE_NEWNS).expect("this test needs root; run make test");
    mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_PRIVATE, None::<&str>).unwrap();
}

/// The kernel frees its loop device when the last mount goes, at the latest with the namespace.
pub struct Disk {
    image: PathBuf,
}

impl Disk {
    pub fn ext4(image: PathBuf) -> Self {
        File::create(&image).unwrap().set_len(256 << 20).unwrap();
        run(Command::new("mkfs.ext4").args(["-q", "-m0", "-N", "65536"]).arg(&image));
        Self { image }
    }

    pub fn mount(&self, at: &Path) {
        fs::create_dir_all(at).unwrap();
        run(Command::new("mount").args(["-o", "loop"]).arg(&self.image).arg(at));
    }
}

/// Lazily, as a disk that was pulled out goes.
pub fn unmount(at: &Path) {
    run(Command::new("umount").arg("--lazy").arg(at));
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
