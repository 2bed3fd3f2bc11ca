//! The names by which other programs find the driver and read its objects.

/// The provisioner name that StorageClasses use, unless the driver was started with another.
pub const DEFAULT_NAME: &str = "homelab-operator-local-path";

/// The label selector for the driver's pods, of which each node has one.
pub const POD_SELECTOR: &str = "app.kubernetes.io/name=homelab-csi";
/// The container in those pods that runs the driver and knows its pools.
pub const CONTAINER: &str = "driver";
/// The driver's program, which is on that container's `PATH`.
pub const PROGRAM: &str = "homelab-csi";
/// The port on which each pod serves its health, its metrics and [`USAGE_PATH`].
pub const HTTP_PORT: u16 = 9808;
/// The URL path that answers with a [`NodeUsage`](super::NodeUsage).
pub const USAGE_PATH: &str = "/usage";

/// The node label that ties a PersistentVolume to its node.
pub const TOPOLOGY_LABEL: &str = "homelab.mortenolsen.pro/node";
/// The annotation by which a user says which node's data a claim is to get, when several nodes have some.
pub const CHOSEN_NODE_ANNOTATION: &str = "homelab.mortenolsen.pro/node";
/// The label on each ConfigMap in which a pool reports its data. Its value is the driver's name.
pub const POOL_REPORT_LABEL: &str = "homelab.mortenolsen.pro/pool-report";

/// The PersistentVolume attribute that holds the path of the data on its node.
pub const PATH_ATTRIBUTE: &str = "path";
/// The PersistentVolume attribute that holds the name of its node.
pub const NODE_ATTRIBUTE: &str = "node";
/// The PersistentVolume attribute that says, as `true` or `false`, whether the size is a hard limit.
pub const SIZE_ENFORCED_ATTRIBUTE: &str = "sizeEnforced";
/// The PersistentVolume attribute that says what enforces the size, or why nothing does.
pub const SIZE_LIMIT_ATTRIBUTE: &str = "sizeLimit";
/// The PersistentVolume attribute that holds the new path of data which was in this volume's way.
pub const SET_ASIDE_ATTRIBUTE: &str = "setAside";
