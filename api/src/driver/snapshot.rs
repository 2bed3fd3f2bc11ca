//! The parts of a VolumeSnapshotContent that tie it to a node and to the driver's data.

use kube::{ResourceExt, api::DynamicObject};

use crate::{ApiKind, ObjectName};

const GROUP: &str = "snapshot.storage.k8s.io";
pub const VOLUME_SNAPSHOT: ApiKind = ApiKind::new(GROUP, "v1", "VolumeSnapshot", "volumesnapshots");
pub const SNAPSHOT_CONTENT: ApiKind = ApiKind::new(GROUP, "v1", "VolumeSnapshotContent", "volumesnapshotcontents");
/// The label that names the node whose csi-snapshotter looks after a VolumeSnapshotContent. No other one sees it.
pub const SNAPSHOT_NODE_LABEL: &str = "snapshot.storage.kubernetes.io/managed-by";

#[derive(Clone, Debug)]
pub struct SnapshotContent {
    pub name: String,
    pub node: Option<String>,
    /// The snapshot's id: the one that the driver gave, or the one that was written by hand.
    pub handle: Option<String>,
    /// Whether a driver has confirmed that id.
    pub is_confirmed: bool,
    /// The handle of the volume that it is taken of, unless it was written by hand.
    pub volume: Option<String>,
    pub snapshot: ObjectName,
    /// The UID of that VolumeSnapshot, once the two are bound.
    pub snapshot_uid: Option<String>,
    pub is_deleted: bool,
    pub error: Option<String>,
}

impl SnapshotContent {
    /// Returns `None` for another driver's.
    pub fn of(object: &DynamicObject, driver: &str) -> Option<Self> {
        let text = |pointer| Some(object.data.pointer(pointer)?.as_str()?.to_owned());
        text("/spec/driver").filter(|name| name == driver)?;
        let confirmed = text("/status/snapshotHandle");
        Some(Self {
            name: object.name_any(),
            node: object.labels().get(SNAPSHOT_NODE_LABEL).cloned(),
            is_confirmed: confirmed.is_some(),
            handle: confirmed.or(text("/spec/source/snapshotHandle")),
            volume: text("/spec/source/volumeHandle"),
            snapshot: ObjectName::new(
                &text("/spec/volumeSnapshotRef/namespace")?,
                &text("/spec/volumeSnapshotRef/name")?,
            ),
            snapshot_uid: text("/spec/volumeSnapshotRef/uid"),
            is_deleted: object.metadata.deletion_timestamp.is_some(),
            error: text("/status/error/message"),
        })
    }
}
