//! What a pool's filesystem can do, and what follows from each thing that it cannot.

use std::path::Path;

use super::ServedPool;
pub use crate::sys::probe::Feature;
use crate::{
    error::{Error, Result},
    model::{PoolPath, RESERVED},
    sys::{Dir, mergerfs, probe},
};

/// The default lacks nothing. It stands in while a pool cannot be probed, so that each call is simply tried.
#[derive(Default)]
pub struct Capabilities {
    missing: Vec<Feature>,
}

impl Capabilities {
    /// Probes the filesystem of `root`, which need not be a pool. It fails while that is full or read-only.
    pub fn probe(root: &Dir) -> Result<Self> {
        // If this process is killed meanwhile, the driver's next start clears that folder.
        let incoming = root.child(Path::new(RESERVED).join("incoming"))?;
        Ok(Self { missing: probe::missing_features(incoming.as_ref().unwrap_or(root))? })
    }

    /// Probes a pool that is being opened, and logs what it lacks.
    pub(super) fn of_served(root: &Dir) -> Self {
        let (pool, probed) = (root.path().display(), Self::probe(root));
        let found = probed.inspect_err(|error| tracing::info!(%pool, "its filesystem was not probed: {error}"));
        let found = found.unwrap_or_default();
        found.shortcomings().for_each(|shortcoming| tracing::info!(%pool, "its filesystem lacks {shortcoming}"));
        found
    }

    pub fn has(&self, feature: Feature) -> bool {
        !self.missing.contains(&feature)
    }

    /// Each missing feature that a user would notice, with its consequence.
    pub fn shortcomings(&self) -> impl Iterator<Item = &'static str> {
        self.missing.iter().filter_map(|feature| shortcoming(*feature))
    }

    /// Fails with the reason if images cannot be made here.
    pub fn check_images(&self) -> Result<()> {
        let needed = [Feature::Holes, Feature::Moves];
        match needed.into_iter().find(|feature| !self.has(*feature)).and_then(shortcoming) {
            Some(why) => Err(Error::Refused(format!("the pool's filesystem lacks {why}"))),
            None => Ok(()),
        }
    }
}

/// What a user is told of a missing feature. It is `None` where the driver has another way that is as safe.
fn shortcoming(feature: Feature) -> Option<&'static str> {
    Some(match feature {
        Feature::Moves => "moves between folders: there are no images, snapshots, clones, imports or trash",
        Feature::Locks => "file locks: snapshots cannot be read or deleted, and databases may not start",
        Feature::Owners => {
            "owners and modes: Postgres does not start, and fsGroup and copies may fail. On NFS, export it with \
             no_root_squash; otherwise use a class with backend: image"
        }
        Feature::Symlinks => "symlinks: data that has them is refused, and so is a copy of an image in use",
        Feature::HardLinks => {
            "hard links: a copy fails on them, or makes a file of each name. On mergerfs, add use_ino to its mount \
             options"
        }
        Feature::ExtendedAttributes => "extended attributes: data that has them is refused",
        Feature::BirthTimes => {
            "birth times: the driver cannot prove that it made a volume, so the data of a deleted claim stays until \
             you run kubectl homelab trash put"
        }
        Feature::Holes => "sparse files: an image would take its whole size at once, so use backend: directory",
        Feature::HolePunching => "hole punching: files that are deleted in an image give no space back to the pool",
        Feature::SharedMaps => {
            "shared memory maps: apps that use SQLite may fail. On mergerfs, add cache.files=partial to its mount \
             options; otherwise use a class with backend: image"
        }
        Feature::ExclusiveMoves | Feature::Preallocation | Feature::Reflinks | Feature::DirectIo => return None,
    })
}

impl ServedPool {
    /// Fails if a finished copy could not be moved to `path`, so that a long copy is not made in vain at each retry. Only
    /// on mergerfs does that depend on the path.
    pub fn check_can_place(&self, path: &PoolPath) -> Result<()> {
        if !mergerfs::spans_branches(&self.root)? {
            return Ok(());
        }
        let (parent, name) =
            (self.private_parent(&path.split().0)?, format!(".homelab-probe-{}", uuid::Uuid::new_v4()));
        drop(self.incoming.create(&name)?);
        let moved = self.incoming.rename(&name, &parent, &name);
        self.incoming.remove_file(&name).and(parent.remove_file(&name)).and(moved)
    }
}
