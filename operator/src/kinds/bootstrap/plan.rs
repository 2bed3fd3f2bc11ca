//! The repositories, releases and issuer.

use serde_json::{Value, json};

use super::{
    NAMESPACE,
    types::{BootstrapSpec, Issuer},
};
use crate::{
    frame::{Child, api::Address},
    third_party::{CLUSTER_ISSUER, HELM_RELEASE, HELM_REPOSITORY},
};

const CERT_MANAGER_VERSION: &str = "v1.21.1";
const ISTIO_VERSION: &str = "1.30.3";
const LETS_ENCRYPT: &str = "https://acme-v02.api.letsencrypt.org/directory";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Repository {
    name: &'static str,
    url: &'static str,
}

const JETSTACK: Repository = Repository { name: "jetstack", url: "https://charts.jetstack.io" };
const ISTIO: Repository = Repository { name: "istio", url: "https://istio-release.storage.googleapis.com/charts" };
pub const AUTHENTIK: Repository = Repository { name: "authentik", url: "https://charts.goauthentik.io" };

impl Repository {
    pub fn address(self) -> Address {
        HELM_REPOSITORY.at(NAMESPACE, self.name)
    }

    pub fn child(self) -> Child {
        Child::new(self.address(), json!({"spec": {"interval": "1h", "url": self.url}}))
    }

    /// The spec of a HelmRelease from this repository. Flux's own defaults are five minutes and no retry, and its
    /// other cure for a failure, a rollback or an uninstall, would undo CRDs or run old code on a migrated database.
    pub fn release(self, chart: &str, version: &str, values: Value) -> Value {
        let source = json!({"kind": "HelmRepository", "namespace": NAMESPACE, "name": self.name});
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

pub struct Release<'a> {
    pub name: &'static str,
    pub repository: Repository,
    pub namespace: &'static str,
    /// The release that must be ready first, and whose version a new install of this one gets.
    pub after: Option<&'static str>,
    pub asked: Option<&'a str>,
    pub current: &'static str,
    chart: &'static str,
    values: Value,
}

/// In the order of their dependencies.
pub fn releases<'a>(spec: &'a BootstrapSpec, cluster_domain: &str) -> Vec<Release<'a>> {
    let istio = |name, chart, namespace, after| Release {
        name,
        chart,
        namespace,
        after,
        repository: ISTIO,
        asked: spec.istio.version.as_deref(),
        current: ISTIO_VERSION,
        values: Value::Null,
    };
    let mut releases = Vec::new();
    if spec.cert_manager.switch.enabled {
        releases.push(Release {
            name: "cert-manager",
            chart: "cert-manager",
            namespace: "cert-manager",
            after: None,
            repository: JETSTACK,
            asked: spec.cert_manager.version.as_deref(),
            current: CERT_MANAGER_VERSION,
            values: json!({"crds": {"enabled": true}}),
        });
    }
    if spec.istio.switch.enabled {
        releases.push(Release {
            values: json!({"defaultRevision": "default"}),
            ..istio("istio-base", "base", "istio-system", None)
        });
        // Routes name Services in full, and istiod must know them by the same names.
        let values = json!({"global": {"proxy": {"clusterDomain": cluster_domain}}});
        releases.push(Release { values, ..istio("istiod", "istiod", "istio-system", Some("istio-base")) });
    }
    if spec.gateway.switch.enabled {
        let gateway = istio("istio-gateway", "gateway", NAMESPACE, spec.istio.switch.enabled.then_some("istiod"));
        releases.push(Release { asked: spec.gateway.version.as_deref().or(gateway.asked), ..gateway });
    }
    releases
}

impl Release<'_> {
    pub fn address(&self) -> Address {
        HELM_RELEASE.at(NAMESPACE, self.name)
    }

    pub fn child(&self, version: &str) -> Child {
        let mut spec = self.repository.release(self.chart, version, self.values.clone());
        // This also makes Helm's name for it `<namespace>-<name>`, from which the gateway's pods get their label.
        spec["targetNamespace"] = json!(self.namespace);
        spec["dependsOn"] = json!(self.after.map(|name| [json!({"name": name})]));
        Child::new(self.address(), json!({"spec": spec}))
    }
}

pub fn issuer(issuer: &Issuer) -> Child {
    let cloudflare = &issuer.cloudflare;
    let (field, key) =
        if cloudflare.email.is_some() { ("apiKeySecretRef", "api-key") } else { ("apiTokenSecretRef", "api-token") };
    let secret = json!({
        "name": cloudflare.secret_name.as_ref().map_or(format!("cloudflare-{key}"), ToString::to_string),
        "key": cloudflare.secret_key.as_deref().unwrap_or(key),
    });
    let acme = json!({
        "server": issuer.server.as_deref().unwrap_or(LETS_ENCRYPT),
        "email": issuer.email,
        "privateKeySecretRef": {"name": "cluster-issuer-key"},
        "solvers": [{"dns01": {"cloudflare": {"email": cloudflare.email, field: secret}}}],
    });
    Child::new(CLUSTER_ISSUER.cluster_wide("cluster-issuer"), json!({"spec": {"acme": acme}}))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spec(value: Value) -> BootstrapSpec {
        serde_json::from_value(value).unwrap()
    }

    #[test]
    fn a_cluster_with_its_own_istio_gets_a_gateway_that_waits_for_no_release() {
        let spec = spec(json!({"istio": {"enabled": false, "version": "1.28.0"}, "certManager": {"enabled": false}}));
        let planned: Vec<_> = releases(&spec, "cluster.local")
            .iter()
            .map(|release| (release.name, release.after, release.asked))
            .collect();
        assert_eq!(planned, [("istio-gateway", None, Some("1.28.0"))]);
    }

    #[test]
    fn an_email_selects_the_originals_api_key() {
        let solver =
            |value| issuer(&spec(value).issuer).body["spec"]["acme"]["solvers"][0]["dns01"]["cloudflare"].clone();
        assert_eq!(
            solver(json!({})),
            json!({"apiTokenSecretRef": {"name": "cloudflare-api-token", "key": "api-token"}})
        );
        assert_eq!(
            solver(json!({"issuer": {"cloudflare": {"email": "me@example.com"}}})),
            json!({"email": "me@example.com", "apiKeySecretRef": {"name": "cloudflare-api-key", "key": "api-key"}})
        );
    }
}
