//! Runs every behaviour on every backend.

use crate::prelude::*;

#[derive(Clone, Copy)]
pub struct Backend {
    pub pool: Format,
    /// The image's filesystem, or `None` for a directory.
    pub image: Option<&'static str>,
    /// What the PersistentVolume's `sizeLimit` starts with.
    pub limit: &'static str,
}

impl Backend {
    pub fn start(self) -> (Driver, disk::Disk) {
        Driver::on(self.pool, 2048, &[])
    }

    /// XFS does not come smaller.
    pub fn mebibytes(self) -> i64 {
        if self.image == Some("xfs") { 300 } else { 32 }
    }

    pub fn claim(self, request: &str, name: &str) -> Claim {
        let request = claim(request, name).bytes(self.mebibytes() * MIB);
        self.image.map_or(request.clone(), |fs_type| request.image(fs_type))
    }

    pub fn is_limited(self) -> bool {
        self.limit != "none"
    }

    pub fn is_atomic(self) -> bool {
        self.image.is_some() || self.pool == Format::Btrfs
    }
}

macro_rules! suite {
    ($why:literal, $($name:ident: $pool:ident, $image:expr, $limit:literal;)*) => {$(
        mod $name {
            use crate::{backends::Backend, behaviours::*, prelude::Format, sanity::csi_sanity_passes};
            crate::backends::suite!(@tests $why, Backend { pool: Format::$pool, image: $image, limit: $limit },
                case_10_writing_past_the_size, case_12_growing_while_writing, case_13_each_volume_has_its_own_usage,
                adoption_cuts_nothing, a_snapshot_under_load_restores_whole, a_clone_stands_beside_its_source,
                a_restore_sets_kept_data_aside, csi_sanity_passes);
        }
    )*};
    (@tests $why:literal, $backend:expr, $($test:ident),*) => {
        const BACKEND: Backend = $backend;
        mod test {$(
            #[tokio::test]
            #[ignore = $why]
            async fn $test() {
                super::$test(super::BACKEND).await;
            }
        )*}
    };
}

suite! {
    "needs root: make test",
    plain_ext4: Ext4, None, "none";
    plain_xfs: Xfs, None, "none";
    btrfs: Btrfs, None, "btrfs qgroup";
    ext4_image_on_xfs: Xfs, Some("ext4"), "image size";
    xfs_image_on_btrfs: Btrfs, Some("xfs"), "image size";
    xfs_image_on_ext4: Ext4, Some("xfs"), "image size";
}

pub(crate) use suite;
