use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    frame::Status,
    kinds::postgres_cluster::ServerOptions,
    types::names::{Domain, HostPath, Name},
};

/// A domain with its storage and shared services.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "homelab.mortenolsen.pro", version = "v1", kind = "Environment", plural = "environments", namespaced)]
#[kube(status = "EnvironmentStatus", printcolumn(name = "Domain", type_ = "string", json_path = ".spec.domain"))]
#[serde(rename_all = "camelCase")]
pub struct EnvironmentSpec {
    /// Apps get host names directly below this domain.
    pub domain: Domain,
    /// Where the certificate for the domain comes from.
    pub tls: Tls,
    /// Where the environment's volumes are kept.
    #[serde(default)]
    pub storage: Storage,
    /// The environment's PostgresCluster.
    #[serde(default)]
    pub postgres: ServerOptions,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Tls {
    /// The cert-manager ClusterIssuer that issues it.
    pub issuer: Name,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Storage {
    /// A directory in one of the driver's pools; by default `<first pool>/<name>`. Changing it moves no data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<HostPath>,
}

pub type EnvironmentStatus = Status<Facts>;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Facts {
    /// The StorageClass for claims whose data should be kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_class: Option<String>,
    /// The directory in which that class keeps its volumes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_location: Option<String>,
}
