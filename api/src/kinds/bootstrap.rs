//! The kind Bootstrap.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Authors, Kind, Naming};
use crate::{
    ObjectName,
    status::Status,
    summary::Tier,
    values::{
        checked_string, matches,
        names::{Email, Image, Label, Name, Version},
    },
};

/// What the operator installs through Flux. It writes the only such object itself, from its chart's values.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "homelab.mortenolsen.pro", version = "v1", kind = "Bootstrap", plural = "bootstraps", namespaced)]
#[kube(status = "BootstrapStatus")]
#[serde(rename_all = "camelCase", default)]
pub struct BootstrapSpec {
    /// cert-manager.
    pub cert_manager: CertManager,
    /// Istio's CRDs and control plane.
    pub istio: Istio,
    /// Istio's ingress gateway. By default it has Istio's version.
    pub gateway: Chart,
    /// The settings of k3s's own Traefik, once an Environment uses it.
    pub traefik: Traefik,
    /// The ClusterIssuer `cluster-issuer`.
    pub issuer: Issuer,
    /// The private CA and its ClusterIssuer `homelab-ca`.
    pub private_ca: PrivateCa,
    /// The HelmRepository that AuthentikServers install from.
    pub authentik_repository: AuthentikRepository,
}

impl BootstrapSpec {
    pub fn installs_istio(&self) -> bool {
        self.istio.chart.switch.enabled || self.gateway.switch.enabled
    }
}

checked_string! {
    RepositoryUrl, max 2048, rule matches(r"(https?|oci)://\S+"), "must start with https://, http:// or oci://"
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Switch {
    /// Whether the operator keeps this part in place. Switching it off leaves what is installed as it is.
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
    /// The chart's version. By default it is the installed one, or the current one for a new install.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<Version>,
    /// Further values for the chart. They win over the operator's.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schemars(schema_with = "crate::values::chart_values")]
    pub values: Map<String, Value>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct CertManager {
    #[serde(flatten)]
    pub chart: Chart,
    /// The Helm repository; by default Jetstack's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repository: Option<RepositoryUrl>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Istio {
    #[serde(flatten)]
    pub chart: Chart,
    /// Further values for the chart `base`. Those in `values` are for the chart `istiod`.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schemars(schema_with = "crate::values::chart_values")]
    pub base_values: Map<String, Value>,
    /// The Helm repository of all three of Istio's charts; by default Istio's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repository: Option<RepositoryUrl>,
    /// The registry and folder of Istio's images; by default `docker.io/istio`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hub: Option<Image>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Traefik {
    #[serde(flatten)]
    pub switch: Switch,
    /// Further values for Traefik's chart. They win over the operator's.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schemars(schema_with = "crate::values::chart_values")]
    pub values: Map<String, Value>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct PrivateCa {
    /// Whether the operator keeps the CA in place. By default it does if `certManager` is on. Switching it off leaves
    /// the CA as it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
    /// Where cert-manager looks for the Secrets of ClusterIssuers; by default `cert-manager`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<Label>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct AuthentikRepository {
    #[serde(flatten)]
    pub switch: Switch,
    /// The address of the Helm repository. By default it is Authentik's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<RepositoryUrl>,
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
    /// The public name servers, as `address:port` or a DNS-over-HTTPS URL, that cert-manager asks whether a
    /// challenge's record has appeared. By default they are Cloudflare's; with an empty list it uses the cluster's DNS.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 8), inner(length(max = 253)))]
    pub nameservers: Option<Vec<String>>,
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
#[serde(rename_all = "camelCase")]
pub struct Facts {
    /// The private CA's certificate in PEM form, for browsers and apps to trust.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca_certificate: Option<String>,
    /// The version of each HelmRelease, so that one which is deleted comes back as it was.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub versions: BTreeMap<String, String>,
}

impl Kind for Bootstrap {
    type Facts = Facts;
    const NAMING: Naming = Naming::Object(253);
    const AUTHORS: Authors = Authors::Administrators;
    const TIER: Tier = Tier::App;
}

/// The namespace of the Flux objects that the operator makes, and of the pods of Istio's shared gateway.
pub const NAMESPACE: &str = "homelab";
/// The name of the private CA's ClusterIssuer, and of its Secret.
pub const PRIVATE_CA: &str = "homelab-ca";
/// Istio adds its sidecar to the pods of a namespace that has this label with the value `enabled`.
pub const INJECTION_LABEL: &str = "istio-injection";

/// The name of the only Bootstrap object that counts.
pub fn object_name() -> ObjectName {
    ObjectName::new("kube-system", "homelab")
}
