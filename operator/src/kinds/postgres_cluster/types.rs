use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    frame::Status,
    types::{Ref, Resources, Storage, checked_string, matches, names::Image},
};

/// One PostgreSQL server on a volume that is kept.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "homelab.mortenolsen.pro",
    version = "v1",
    kind = "PostgresCluster",
    plural = "postgres-clusters",
    namespaced
)]
#[kube(
    status = "PostgresClusterStatus",
    printcolumn(name = "Version", type_ = "string", json_path = ".status.version")
)]
pub struct PostgresClusterSpec {
    /// The Environment whose StorageClass holds the data.
    pub environment: Ref,
    #[serde(flatten)]
    pub server: ServerOptions,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServerOptions {
    /// The claim that holds the data. Its class is by default the Environment's, `<environment>-retain`.
    #[serde(default)]
    pub storage: Storage,
    /// An image with the PostgreSQL programs on its PATH and a user with id 999; by default the official one for
    /// version 17. The major version must be that of the data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<Image>,
    /// The server's CPU and memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Resources>,
    /// The extensions that a PostgresDatabase may ask for. They are installed with superuser rights. By default,
    /// those that PostgreSQL marks as trusted.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub allowed_extensions: Option<Vec<Extension>>,
}

checked_string! {
    Extension, max 63, rule matches("[A-Za-z0-9_][-A-Za-z0-9_]*"), "must be the name of a PostgreSQL extension"
}

pub type PostgresClusterStatus = Status<Facts>;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Facts {
    /// The version that the server reported at the last login.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
}
