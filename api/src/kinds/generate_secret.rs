//! The kind GenerateSecret.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Authors, Kind, Naming};
use crate::{
    status::Status,
    summary::Tier,
    values::{checked_string, matches},
};

pub const MAX_LENGTH: usize = 4096;

/// A Secret of the same name, with random values that never change by themselves.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "homelab.mortenolsen.pro",
    version = "v1",
    kind = "GenerateSecret",
    plural = "generate-secrets",
    namespaced
)]
#[kube(status = "GenerateSecretStatus")]
pub struct GenerateSecretSpec {
    /// The Secret's keys. One that is taken off this list stays in the Secret.
    #[schemars(length(max = 64), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Field {
    /// The key in the Secret.
    pub name: Key,
    /// A fixed value, instead of a generated one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 8192))]
    pub value: Option<String>,
    /// The characters to draw from. `utf8` is printable ASCII without the space.
    #[serde(default)]
    pub encoding: Encoding,
    /// The number of characters. 0 means 32.
    #[serde(default = "default_length")]
    #[schemars(range(max = MAX_LENGTH))]
    pub length: usize,
}

pub fn default_length() -> usize {
    32
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Encoding {
    Base64,
    #[default]
    Base64url,
    Hex,
    Utf8,
    Numeric,
}

checked_string! {
    Key, max 253, rule matches(r"\.?[-_A-Za-z0-9][-._A-Za-z0-9]*"), "must be a Secret key: letters, digits, -, _ and ."
}

pub type GenerateSecretStatus = Status<Facts>;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Facts {}

impl Kind for GenerateSecret {
    type Facts = Facts;
    const NAMING: Naming = Naming::Object(253);
    const AUTHORS: Authors = Authors::AppAuthors;
    const TIER: Tier = Tier::App;
}
