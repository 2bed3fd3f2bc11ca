//! The Helm repositories that charts come from.

use homelab_api::{
    Address,
    kinds::bootstrap::{BootstrapSpec, NAMESPACE},
    third_party::HELM_REPOSITORY,
};
use serde_json::{Value, json};

use crate::runtime::Child;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Repository {
    Authentik,
    Istio,
    Jetstack,
}

impl Repository {
    fn name(self) -> &'static str {
        match self {
            Self::Authentik => "authentik",
            Self::Istio => "istio",
            Self::Jetstack => "jetstack",
        }
    }

    fn url(self, spec: &BootstrapSpec) -> &str {
        match self {
            Self::Authentik => spec.authentik_repository.url.as_deref().unwrap_or("https://charts.goauthentik.io"),
            Self::Istio => spec.istio.repository.as_deref().unwrap_or("https://blob.istio.io/istio-release/charts"),
            Self::Jetstack => spec.cert_manager.repository.as_deref().unwrap_or("https://charts.jetstack.io"),
        }
    }

    /// Flux fetches no index from an OCI registry, and so gives such a HelmRepository no status.
    pub fn is_oci(self, spec: &BootstrapSpec) -> bool {
        self.url(spec).starts_with("oci://")
    }

    pub fn address(self) -> Address {
        HELM_REPOSITORY.at(NAMESPACE, self.name())
    }

    pub fn child(self, spec: &BootstrapSpec) -> Child {
        let spec = json!({"interval": "1h", "url": self.url(spec), "type": self.is_oci(spec).then_some("oci")});
        Child::new(self.address(), json!({"spec": spec}))
    }

    /// The spec of a HelmRelease from this repository. It allows more time than Flux's five minutes, and retries a
    /// failure. Flux's other cures, a rollback or an uninstall, would remove CRDs or run old code on a migrated
    /// database.
    pub fn release(self, chart: &str, version: &str, values: Value) -> Value {
        let source = json!({"kind": "HelmRepository", "namespace": NAMESPACE, "name": self.name()});
        let retry = json!({"strategy": {"name": "RetryOnFailure", "retryInterval": "2m"}});
        json!({
            "interval": "1h",
            "timeout": "20m",
            "chart": {"spec": {"chart": chart, "version": version, "sourceRef": source}},
            "install": retry,
            "upgrade": retry,
            "values": values,
        })
    }
}
