//! The rows of the driver's listings. With `--json`, each command prints an array of one of these types.
//!
//! In every row, `claim` is `NAMESPACE/NAME`, `layout` is `directory`, `ext4`, `xfs` or `raw`, and `problem` says why
//! other fields could not be filled in. The first release prints no `pool`.

use std::{fmt, path::PathBuf};

use serde::{Deserialize, Serialize};

/// A row of `homelab-csi volumes`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct VolumeRow {
    pub claim: Option<String>,
    pub state: VolumeState,
    pub layout: Option<String>,
    /// The size that its last claim was given.
    pub capacity: Option<u64>,
    /// What the data takes on disk.
    pub used: Option<u64>,
    /// Where the data is on its node.
    pub path: Option<PathBuf>,
    /// The volume handle of its PersistentVolume.
    pub id: Option<String>,
    pub problem: Option<String>,
    pub pool: Option<PathBuf>,
}

/// The state of a volume's data. The driver's `store` module draws the transitions.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum VolumeState {
    /// A pod is using it.
    Mounted,
    /// A claim has it, and no pod is using it.
    Claimed,
    /// It is kept for the next claim of the same name.
    Unclaimed,
    /// It is either claimed or unclaimed. Only the cluster knows which, and the cluster could not be asked.
    Unknown,
    /// The driver has no record of this folder, but a claim of its name would adopt it.
    Unrecorded,
    /// It was moved out of the way of a restore or a clone, and no claim will adopt it.
    Aside,
    /// It was restored, imported or taken in, and waits for the next claim of its name.
    Waiting,
    /// It has a record, but its data is gone.
    Missing,
    /// It was purged, but some of it could not be removed.
    Unremoved,
    /// Its record or its data cannot be read.
    #[default]
    Damaged,
    /// A state that only a newer driver knows, by its name.
    #[serde(untagged)]
    Other(String),
}

impl fmt::Display for VolumeState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Other(name) => f.pad(name),
            known => f.pad(&format!("{known:?}").to_lowercase()),
        }
    }
}

/// A row of `homelab-csi trash list`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct TrashRow {
    pub id: String,
    pub claim: Option<String>,
    /// When it went to the trash.
    pub deleted: Option<String>,
    pub layout: Option<String>,
    pub capacity: Option<u64>,
    /// What the data takes on disk.
    pub used: Option<u64>,
    /// Where the data was before it went to the trash.
    pub path: Option<PathBuf>,
    pub problem: Option<String>,
    pub pool: Option<PathBuf>,
}

/// A row of `homelab-csi snapshots list`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SnapshotRow {
    pub id: String,
    pub claim: Option<String>,
    pub created: Option<String>,
    pub layout: Option<String>,
    pub capacity: Option<u64>,
    /// Whether it shows a single instant.
    pub atomic: Option<bool>,
    /// The path of the volume that it was taken of.
    pub path: Option<PathBuf>,
    pub problem: Option<String>,
    /// What the data takes on disk, counting in full the blocks that it shares with its source. The first release
    /// does not print this.
    pub used: Option<u64>,
    pub pool: Option<PathBuf>,
}

/// A row of `homelab-csi pools`. A pool whose disk is away has only a `path`, a `problem` and its `id`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PoolRow {
    pub path: PathBuf,
    /// The id that `forget` takes.
    pub id: Option<String>,
    /// The size of the pool's filesystem, which other pools and other files may share.
    pub size: Option<u64>,
    /// The free space on that filesystem.
    pub available: Option<u64>,
    /// The free space that new volumes and copies must leave.
    pub reserve: Option<u64>,
    pub problem: Option<String>,
    /// With `--check`, what `doctor` finds wrong with the pool and its volumes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub faults: Vec<String>,
}

/// A row of `homelab-csi files`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct FileRow {
    /// The path below the folder that was listed. Bytes that are not UTF-8 are replaced.
    pub name: String,
    pub kind: FileKind,
    /// The length of a regular file.
    pub size: Option<u64>,
    pub modified: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FileKind {
    File,
    Directory,
    Symlink,
    #[default]
    #[serde(other)]
    Other,
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn rows_of_the_first_release_are_read() {
        let volume: VolumeRow = from_value(json!({
            "claim": "a/b", "state": "aside", "layout": "ext4", "capacity": null, "used": 5, "path": "/p/a/b",
            "id": null, "problem": null,
        }))
        .unwrap();
        assert_eq!((volume.state.to_string(), volume.used, volume.pool), ("aside".into(), Some(5), None));
        assert_eq!(volume.state, VolumeState::Aside);
        let snapshot: SnapshotRow = from_value(json!({"id": "snap-1", "atomic": true})).unwrap();
        assert_eq!((snapshot.atomic, snapshot.used), (Some(true), None));
    }

    #[test]
    fn a_newer_drivers_states_are_kept_and_its_fields_ignored() {
        let volume: VolumeRow = from_value(json!({"state": "superseded", "layout": "zvol", "lineage": []})).unwrap();
        assert_eq!(volume.state.to_string(), "superseded");
        assert_eq!(json!(volume)["state"], "superseded");
        assert_eq!(from_value::<FileRow>(json!({"kind": "door"})).unwrap().kind, FileKind::Other);
    }
}
