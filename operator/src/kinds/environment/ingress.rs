//! The plan for an Environment's Gateway and Certificate.

use std::collections::BTreeSet;

use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::{Environment, RoutingApi};
use crate::{
    frame::{Child, api::Address, lineage::Owner},
    kinds::{bootstrap, workload},
    third_party::{CERTIFICATE, GATEWAY, HTTP_ROUTE, ISTIO_GATEWAY},
    types::ObjectName,
};

const HTTPS_LISTENER: &str = "https";
const EXTERNAL_DNS: &str = "external-dns.alpha.kubernetes.io";

impl Environment {
    /// The Gateway that routes attach to.
    pub fn gateway(&self) -> Address {
        let kind = if self.spec.gateway.api == RoutingApi::Istio { ISTIO_GATEWAY } else { GATEWAY };
        kind.named(&self.spec.gateway.existing.as_ref().map_or(ObjectName::of(self), |existing| existing.resolve(self)))
    }

    /// Where the gateway's pods run, and so where its TLS Secret must be. Istio's Gateway only configures the
    /// shared pods, whereas Gateway API's gets pods of its own.
    pub fn gateway_pod_namespace(&self) -> String {
        let gateway = &self.spec.gateway;
        match gateway.pod_namespace.as_ref().filter(|_| gateway.existing.is_some()) {
            Some(namespace) => namespace.to_string(),
            None if self.uses_shared_pods() => bootstrap::NAMESPACE.into(),
            None => self.gateway().object.namespace,
        }
    }

    pub(super) fn uses_shared_pods(&self) -> bool {
        self.spec.gateway.api == RoutingApi::Istio && self.spec.gateway.existing.is_none()
    }

    /// A route that named none would also be served on port 80, without TLS.
    pub fn listener(&self) -> &str {
        self.spec.gateway.listener.as_deref().filter(|_| self.spec.gateway.existing.is_some()).unwrap_or(HTTPS_LISTENER)
    }

    pub fn tls_secret(&self) -> ObjectName {
        let name = self.spec.tls.secret_name.as_ref().map_or(self.certificate_name().name, ToString::to_string);
        ObjectName::new(&self.gateway_pod_namespace(), &name)
    }

    fn certificate_name(&self) -> ObjectName {
        ObjectName::of(self).with_suffix("tls")
    }

    /// What external-dns reads from a route for `host`, or with `None` from a Gateway.
    pub fn dns_annotations(&self, host: Option<&str>) -> Value {
        let Some(dns) = &self.spec.dns else { return Value::Null };
        json!({
            format!("{EXTERNAL_DNS}/hostname"): host,
            format!("{EXTERNAL_DNS}/target"): dns.target,
            format!("{EXTERNAL_DNS}/ttl"): dns.ttl.map(|seconds| seconds.to_string()),
        })
    }

    fn admitted(&self) -> Option<BTreeSet<&str>> {
        let listed = self.spec.allowed_namespaces.as_ref()?.iter().map(|name| &**name);
        Some(listed.chain(self.metadata.namespace.as_deref()).collect())
    }
}

/// Every address that [`certificate`] and [`gateway`] can give, whatever the spec.
pub fn addresses(environment: &Environment) -> [Address; 4] {
    let (name, certificate) = (ObjectName::of(environment), environment.certificate_name());
    [
        CERTIFICATE.at(bootstrap::NAMESPACE, &certificate.name),
        CERTIFICATE.named(&certificate),
        ISTIO_GATEWAY.named(&name),
        GATEWAY.named(&name),
    ]
}

pub fn certificate(environment: &Environment, owner: &Owner) -> Option<Child> {
    let spec = &environment.spec;
    let issuer = spec.tls.issuer.as_ref().filter(|_| spec.gateway.existing.is_none())?;
    let secret = environment.tls_secret();
    let spec = json!({
        "secretName": secret.name,
        "secretTemplate": {"labels": owner.labels()},
        "dnsNames": [environment.host("*")],
        "issuerRef": {"kind": "ClusterIssuer", "name": issuer},
        "privateKey": {"rotationPolicy": "Always"},
    });
    Some(Child::new(CERTIFICATE.named(&secret), json!({"spec": spec})))
}

pub fn gateway(environment: &Environment) -> Option<Child> {
    if environment.spec.gateway.existing.is_some() {
        return None;
    }
    let (wildcard, secret) = (environment.host("*"), environment.tls_secret().name);
    let spec = match environment.spec.gateway.api {
        RoutingApi::Istio => {
            let hosts = match environment.admitted() {
                Some(namespaces) => namespaces.iter().map(|namespace| format!("{namespace}/{wildcard}")).collect(),
                None => vec![wildcard],
            };
            json!({
                "selector": {"istio": bootstrap::GATEWAY_LABEL},
                "servers": [
                    {"hosts": hosts, "port": {"name": "http", "number": 80, "protocol": "HTTP"}, "tls": {"httpsRedirect": true}},
                    {
                        "hosts": hosts, "port": {"name": "https", "number": 443, "protocol": "HTTPS"},
                        "tls": {"mode": "SIMPLE", "credentialName": secret},
                    },
                ],
            })
        }
        RoutingApi::GatewayApi => {
            let namespaces = match environment.admitted() {
                Some(names) => json!({"from": "Selector", "selector": workload::namespace_selector(&names)}),
                None => json!({"from": "All"}),
            };
            json!({
                "gatewayClassName": environment.spec.gateway.class_name.as_deref().unwrap_or("istio"),
                "listeners": [
                    {"name": "http", "hostname": wildcard, "port": 80, "protocol": "HTTP"},
                    {
                        "name": HTTPS_LISTENER, "hostname": wildcard, "port": 443, "protocol": "HTTPS",
                        "tls": {"mode": "Terminate", "certificateRefs": [{"name": secret}]},
                        "allowedRoutes": {"namespaces": namespaces},
                    },
                ],
            })
        }
    };
    Some(Child::new(
        environment.gateway(),
        json!({"metadata": {"annotations": environment.dns_annotations(None)}, "spec": spec}),
    ))
}

/// Gateway API redirects with a route, where Istio has a setting.
pub fn redirect(environment: &Environment) -> (Address, Option<Child>) {
    let (name, gateway) = (ObjectName::of(environment), &environment.spec.gateway);
    let address = HTTP_ROUTE.named(&name.with_suffix("https-redirect"));
    let spec = json!({
        "parentRefs": [{"name": name.name, "sectionName": "http"}],
        "rules": [{"filters": [{"type": "RequestRedirect", "requestRedirect": {"scheme": "https", "statusCode": 301}}]}],
    });
    let wanted = gateway.api == RoutingApi::GatewayApi && gateway.existing.is_none();
    (address.clone(), wanted.then(|| Child::new(address, json!({"spec": spec}))))
}

/// Whether an Istio Gateway is for this domain. Its hosts may have a namespace in front.
pub fn serves(gateway: &DynamicObject, domain: &str) -> bool {
    let (wildcard, servers) = (format!("*.{domain}"), gateway.data["spec"]["servers"].as_array());
    let hosts = servers.into_iter().flatten().filter_map(|server| server["hosts"].as_array()).flatten();
    hosts.filter_map(Value::as_str).any(|host| host.rsplit('/').next() == Some(&wildcard))
}
