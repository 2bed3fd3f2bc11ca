use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    frame::Status,
    types::names::{Email, Name, Version},
};

/// What the operator installs through Flux. It writes the only such object itself, from its chart's values.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "homelab.mortenolsen.pro", version = "v1", kind = "Bootstrap", plural = "bootstraps", namespaced)]
#[kube(status = "BootstrapStatus")]
#[serde(rename_all = "camelCase", default)]
pub struct BootstrapSpec {
    /// cert-manager.
    pub cert_manager: Chart,
    /// Istio's CRDs and control plane.
    pub istio: Chart,
    /// Istio's ingress gateway. By default it has Istio's version.
    pub gateway: Chart,
    /// The ClusterIssuer `cluster-issuer`.
    pub issuer: Issuer,
    /// The HelmRepository that AuthentikServers install from.
    pub authentik_repository: Switch,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Switch {
    /// Switching it off leaves what is installed as it is.
    pub enabled: bool,
}

impl Default for Switch {
    fn default() -> Self {
        Self { enabled: true }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Chart {
    #[serde(flatten)]
    pub switch: Switch,
    /// By default the installed version, or the current one for a new install.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<Version>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Issuer {
    #[serde(flatten)]
    pub switch: Switch,
    /// The ACME account's contact.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub email: Option<Email>,
    /// The ACME directory; by default Let's Encrypt's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 2048))]
    pub server: Option<String>,
    /// The credentials for DNS-01 challenges.
    #[serde(default)]
    pub cloudflare: Cloudflare,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cloudflare {
    /// If set, the Secret holds this account's global API key, and otherwise an API token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub email: Option<Email>,
    /// A Secret in cert-manager's namespace; by default `cloudflare-api-token`, or `cloudflare-api-key`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_name: Option<Name>,
    /// The key in it; by default `api-token`, or `api-key`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub secret_key: Option<String>,
}

pub type BootstrapStatus = Status<Facts>;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Facts {
    /// The version of each HelmRelease, so that one which is deleted comes back as it was.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub versions: BTreeMap<String, String>,
}
