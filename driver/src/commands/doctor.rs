//! `homelab-csi doctor`: what each pool can do, and the command that would give it more.

use std::{io::Write, path::Path};

use anyhow::{Context, Result};

use super::args::DoctorArgs;
use crate::{
    backend::{Quotas, is_installed},
    model::{RESERVED, format_size},
    pool::{Capabilities, Feature, check_node, deleting, set_aside},
    sys::{Dir, Filesystem, Loop, MountTable, mergerfs},
};

const ON_ROOT_DISK: &str = "the node's root disk. If the pool is meant for another disk, mount that one here, or name \
                            the nodes that have it in the chart's storage.poolNodes";

pub fn run(args: &DoctorArgs) -> Result<()> {
    let mut out = std::io::stdout();
    for pool in &args.pools.pools {
        let rows = examine(pool, &args.root_disk).with_context(|| format!("cannot examine {}", pool.display()))?;
        writeln!(out, "{}", pool.display())?;
        let problems =
            super::faults::all(args.pools.notes()?.as_ref(), pool).into_iter().map(|fault| ("problem", fault));
        for (topic, finding) in problems.chain(rows) {
            writeln!(out, "  {topic:<12}{finding}")?;
        }
    }
    Ok(())
}

fn examine(path: &Path, root_disk: &Path) -> Result<Vec<(&'static str, String)>> {
    let pool = Dir::open(path)?.context("it does not exist")?;
    let (filesystem, quotas, [space, _]) = (pool.filesystem()?, Quotas::of(&pool)?, pool.space()?);
    let mounts = MountTable::read()?;
    let name = if filesystem == Filesystem::Xfs { "XFS" } else { mounts.filesystem_type(&pool)? };
    let mut rows =
        vec![("filesystem", format!("{name}, {} free of {}", format_size(space.available), format_size(space.total)))];
    if let Some(root_disk) = Dir::open(root_disk)?
        && mounts.device_of(&root_disk)? == mounts.device_of(&pool)?
    {
        rows.push(("disk", ON_ROOT_DISK.into()));
    }
    let probed = Capabilities::probe(&pool);
    let reflinks = probed.as_ref().is_ok_and(|found| found.has(Feature::Reflinks));
    let capabilities = probed.unwrap_or_else(|error| {
        rows.push(("problem", format!("{error}; the rest assumes no reflinks, and nothing else could be tried")));
        Capabilities::default()
    });
    rows.extend(mount_problems(&pool, &mounts)?.into_iter().map(|problem| ("problem", problem)));
    let unremoved = pool.child(RESERVED).ok().flatten().and_then(|reserved| deleting::unremoved(&reserved).ok());
    for (_, reason) in unremoved.unwrap_or_default() {
        rows.push(("problem", format!("deleted data still takes space: {reason}")));
    }
    rows.extend(capabilities.shortcomings().map(|shortcoming| ("lacks", shortcoming.into())));

    let (limit, usage) = match quotas {
        Quotas::Qgroups => ("btrfs qgroups", "bytes from the qgroup, inodes from a cached walk"),
        Quotas::Projects => ("project quotas, on bytes and inodes", "from the quota"),
        Quotas::None => ("none for directories", "a cached walk"),
    };
    let snapshots = match (filesystem, reflinks) {
        (Filesystem::Btrfs, _) => {
            "atomic and instant, for subvolumes; adopted plain directories are copied file by file"
        }
        (_, true) => "NOT atomic: directories are copied file by file, with reflinks",
        (_, false) => "NOT atomic: directories are copied file by file, in full",
    };
    rows.extend([
        ("limits", limit.into()),
        ("usage", usage.into()),
        ("snapshots", snapshots.into()),
        ("images", images(&capabilities, reflinks, filesystem)),
    ]);
    rows.extend(advice(path, filesystem, quotas).into_iter().map(|advice| ("for more", advice)));
    let aside = set_aside(&pool).map(|paths| paths.iter().map(|path| path.display().to_string()).collect());
    rows.extend(
        aside.unwrap_or_else(|error| vec![format!("unknown: {error}")]).into_iter().map(|path| ("set aside", path)),
    );
    Ok(rows)
}

/// What is wrong with the way that the pool's filesystem is mounted or shared.
fn mount_problems(pool: &Dir, mounts: &MountTable) -> Result<Vec<String>> {
    let mut problems = Vec::new();
    if let Ok(node) = std::env::var("HOMELAB_NODE") {
        problems.extend(check_node(pool, &node).err().map(|error| error.to_string()));
    }
    if mounts.is_private_fuse(pool)? {
        problems.push("only the user who mounted it can use it; add allow_other to its mount options".into());
    }
    if mergerfs::spans_branches(pool)? {
        let condition = match mergerfs::moves_freely(pool) {
            Some(true) => None,
            Some(false) => Some("because"),
            None => Some("if"),
        };
        problems.extend(condition.map(|condition| {
            format!(
                "{condition} the create policy of mergerfs preserves paths, deleting, restoring and making images fail \
                 for volumes on some of its disks; {}",
                mergerfs::CURE
            )
        }));
    }
    Ok(problems)
}

fn images(capabilities: &Capabilities, reflinks: bool, filesystem: Filesystem) -> String {
    if let Err(why) = capabilities.check_images() {
        return format!("not available: {why}");
    }
    if !Loop::is_available() {
        return "not available: there is no /dev/loop-control (modprobe loop)".into();
    }
    let needs = [("ext4", &["mkfs.ext4", "e2fsck", "resize2fs"][..]), ("XFS", &["mkfs.xfs"]), ("raw block", &[])];
    let kinds: Vec<_> =
        needs.iter().filter(|(_, tools)| tools.iter().all(|tool| is_installed(tool))).map(|(kind, _)| *kind).collect();
    let snapshots = match reflinks {
        true => "atomic snapshots by reflink",
        false => "atomic snapshots, frozen while they are copied; NOT atomic for raw block in use",
    };
    let direct_io = filesystem.suits_direct_loop_io() && capabilities.has(Feature::DirectIo);
    format!("{}; {} I/O; {snapshots}", kinds.join(", "), if direct_io { "direct" } else { "buffered" })
}

fn advice(pool: &Path, filesystem: Filesystem, quotas: Quotas) -> Vec<String> {
    let limits = match filesystem {
        Filesystem::Btrfs => format!("limits: btrfs quota enable {}", pool.display()),
        // The kernel has this file only if it was built with quotas for XFS.
        Filesystem::Xfs if !Path::new("/proc/fs/xfs/xqm").exists() => {
            "limits: use a class with backend: image. This kernel has no quotas for XFS, and would not mount it with \
             prjquota"
                .into()
        }
        Filesystem::Xfs => "limits: add prjquota to the mount options, then unmount and mount again; for the root \
                            filesystem, boot with rootflags=prjquota"
            .into(),
        // The node's modules cannot be seen from a pod, so the command itself checks for the one that it needs.
        Filesystem::Ext4 => "limits: while it is not mounted, modprobe quota_v2 && tune2fs -O project,quota DEVICE; \
                             then mount with -o prjquota. A kernel without that module could no longer mount the \
                             disk, so if modprobe fails, use a class with backend: image"
            .into(),
        _ => "limits: use a class with backend: image".into(),
    };
    let atomic = "atomic snapshots: use a class with backend: image, or a btrfs pool";
    (quotas == Quotas::None)
        .then_some(limits)
        .into_iter()
        .chain((filesystem != Filesystem::Btrfs).then(|| atomic.into()))
        .collect()
}
