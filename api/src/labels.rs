//! The labels, annotations and names that more than one program or kind reads. They are stored in clusters, so they
//! never change.

/// The label, with the value `true`, on every object that the operator makes.
pub const CONTROLLED: &str = "homelab.mortenolsen.pro/controlled";
/// The label that holds the kind of the object for which a child was made.
pub const OWNER_KIND: &str = "homelab.mortenolsen.pro/owner-kind";
/// The label that holds that object's name.
pub const OWNER_NAME: &str = "homelab.mortenolsen.pro/owner-name";
/// The label that holds that object's namespace.
pub const OWNER_NAMESPACE: &str = "homelab.mortenolsen.pro/owner-namespace";
/// The label that holds the name of the Environment that a child is part of.
pub const ENVIRONMENT: &str = "homelab.mortenolsen.pro/environment";
/// The label that holds that Environment's namespace.
pub const ENVIRONMENT_NAMESPACE: &str = "homelab.mortenolsen.pro/environment-namespace";

/// The annotation that lets the operator take over an object that it did not make. It can be on that object, or on
/// the one that wants it as a child.
pub const ADOPT: &str = "homelab.mortenolsen.pro/adopt";
/// The annotation that lists the AuthentikClients which may take over existing applications. It is on the
/// AuthentikServer, because app authors cannot edit that.
pub const ADOPT_APPLICATIONS: &str = "homelab.mortenolsen.pro/adopt-applications";
/// The annotation in which the migration lists AuthentikClients. Anyone can make an object that gets listed, so each
/// takes over an application only if it already has that application's client secret.
pub const INHERIT_APPLICATIONS: &str = "homelab.mortenolsen.pro/inherit-applications";
/// The annotation that lists the PostgresDatabases which may take over existing databases. It is on the
/// PostgresCluster or the admin Secret, because app authors cannot edit those.
pub const ADOPT_DATABASES: &str = "homelab.mortenolsen.pro/adopt-databases";
/// The annotation that says whether the tables in the database `postgres` belong to an AuthentikServer.
pub const INHERIT: &str = "homelab.mortenolsen.pro/inherit-postgres-database";

/// The annotation in which Kubernetes's scheduler names the node for a claim's volume.
pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

/// The name of the Lease that the active operator holds.
pub const LEASE: &str = "homelab-operator";
