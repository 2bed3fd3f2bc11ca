//! `homelab-csi doctor`: what each pool can do, and the command that would give it more.

use std::{io::Write, path::Path};

use anyhow::{Context, Result};

use super::args::DoctorArgs;
use crate::{
    backend::{Quotas, is_installed},
    model::format_size,
    pool::set_aside,
    sys::{Dir, Filesystem, Loop, MountTable, copy},
};

const ON_ROOT_DISK: &str = "the node's root disk. If the pool is meant for another disk, mount that one here, or name \
                            the nodes that have it in the chart's storage.poolNodes";

pub fn run(args: &DoctorArgs) -> Result<()> {
    let mut out = std::io::stdout();
    for pool in &args.pools.pools {
        let rows = examine(pool, &args.root_disk).with_context(|| format!("cannot examine {}", pool.display()))?;
        writeln!(out, "{}", pool.display())?;
        for (topic, finding) in rows {
            writeln!(out, "  {topic:<12}{finding}")?;
        }
    }
    Ok(())
}

fn examine(path: &Path, root_disk: &Path) -> Result<Vec<(&'static str, String)>> {
    let pool = Dir::open(path)?.context("it does not exist")?;
    let (filesystem, quotas, [space, _]) = (pool.filesystem()?, Quotas::of(&pool)?, pool.space()?);
    let name = match filesystem {
        Filesystem::Btrfs => "btrfs",
        Filesystem::Ext4 => "ext4",
        Filesystem::Xfs => "XFS",
        Filesystem::Other => "neither btrfs, ext4 nor XFS",
    };
    let mut rows =
        vec![("filesystem", format!("{name}, {} free of {}", format_size(space.available), format_size(space.total)))];
    let mounts = MountTable::read()?;
    if let Some(root_disk) = Dir::open(root_disk)?
        && mounts.device_of(&root_disk)? == mounts.device_of(&pool)?
    {
        rows.push(("disk", ON_ROOT_DISK.into()));
    }
    // These two probes write to the pool, but only to files without names, which leave no trace.
    let probes = copy::supports_reflinks(&pool).and_then(|reflinks| Ok((reflinks, copy::supports_direct_io(&pool)?)));
    let (reflinks, direct_io) = probes.unwrap_or_else(|error| {
        rows.push(("problem", format!("{error}; the rest assumes no reflinks and no direct I/O")));
        (false, false)
    });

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
        ("images", images(reflinks, direct_io)),
    ]);
    rows.extend(advice(path, filesystem, quotas).into_iter().map(|advice| ("for more", advice)));
    let aside = set_aside(&pool).map(|paths| paths.iter().map(|path| path.display().to_string()).collect());
    rows.extend(
        aside.unwrap_or_else(|error| vec![format!("unknown: {error}")]).into_iter().map(|path| ("set aside", path)),
    );
    Ok(rows)
}

fn images(reflinks: bool, direct_io: bool) -> String {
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
    format!("{}; {} I/O; {snapshots}", kinds.join(", "), if direct_io { "direct" } else { "buffered" })
}

fn advice(pool: &Path, filesystem: Filesystem, quotas: Quotas) -> Vec<String> {
    let limits = match filesystem {
        Filesystem::Btrfs => format!("limits: btrfs quota enable {}", pool.display()),
        Filesystem::Xfs => "limits: add prjquota to the mount options, then unmount and mount again; for the root \
                            filesystem, boot with rootflags=prjquota"
            .into(),
        Filesystem::Ext4 => {
            "limits: while it is not mounted, tune2fs -O project,quota DEVICE; then mount with -o prjquota".into()
        }
        Filesystem::Other => "limits: use a class with backend: image".into(),
    };
    let atomic = "atomic snapshots: use a class with backend: image, or a btrfs pool";
    (quotas == Quotas::None)
        .then_some(limits)
        .into_iter()
        .chain((filesystem != Filesystem::Btrfs).then(|| atomic.into()))
        .collect()
}
