//! What `homelab-csi forget --dry-run --json` prints: the things that the command would give up.

use std::{fmt, path::PathBuf};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Loss {
    Pool {
        id: String,
        node: String,
        /// Where it was, if that is still known.
        path: Option<PathBuf>,
        /// Whether its node waits for it, and will use whatever is at its path instead.
        replaced: bool,
    },
    Volume {
        /// The name of the PersistentVolume, which may be gone already.
        name: String,
        node: String,
        /// Its claim, as `NAMESPACE/NAME`, unless it is Released.
        claim: Option<String>,
    },
    Snapshot {
        /// The name of the VolumeSnapshotContent.
        content: String,
        /// Its VolumeSnapshot, as `NAMESPACE/NAME`.
        snapshot: String,
    },
    /// Something that only a newer driver knows.
    #[serde(other)]
    Other,
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pool { id, node, path: Some(path), .. } => write!(f, "pool {} on {node} ({id})", path.display()),
            Self::Pool { id, node, path: None, .. } => write!(f, "a pool on {node} ({id})"),
            Self::Volume { claim: Some(claim), .. } => write!(f, "the volume of claim {claim}"),
            Self::Volume { name, claim: None, .. } => write!(f, "PersistentVolume {name}, which has no claim"),
            Self::Snapshot { snapshot, .. } => write!(f, "VolumeSnapshot {snapshot}"),
            Self::Other => f.write_str("something that this release does not know"),
        }
    }
}
