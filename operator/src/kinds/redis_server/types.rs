use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    frame::Status,
    types::{
        Resources, Storage,
        names::{Image, Label},
    },
};

/// One Redis server, at port 6379 of the Service of the same name.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "homelab.mortenolsen.pro", version = "v1", kind = "RedisServer", plural = "redis-servers", namespaced)]
#[kube(status = "RedisServerStatus", printcolumn(name = "Host", type_ = "string", json_path = ".status.host"))]
#[serde(rename_all = "camelCase")]
pub struct RedisServerSpec {
    /// Whether to require a password. The Secret `<name>-redis` then has host, port, password and url.
    #[serde(default)]
    pub auth: bool,
    /// Keeps the data on the claim `<name>-redis`, by default of class `homelab`. The claim is never deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub persistence: Option<Storage>,
    /// The namespaces that may connect, besides its own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub allowed_namespaces: Vec<Label>,
    /// An image with `redis-server` and `redis-cli` on its PATH; by default the official one for Redis 7.4.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<Image>,
    /// The server's CPU and memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Resources>,
}

pub type RedisServerStatus = Status<Facts>;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Facts {
    /// The server's name in the cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
}
