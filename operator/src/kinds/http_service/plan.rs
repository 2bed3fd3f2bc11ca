//! From a destination to a route.

use k8s_openapi::api::core::v1::ServicePort;
use serde_json::json;

use super::{
    HttpService,
    types::{Port, Protocol},
};
use crate::{
    cli::Settings,
    frame::{Child, Halt, Outcome, api::Address},
    kinds::environment::{Environment, RoutingApi},
    third_party::{DESTINATION_RULE, HTTP_ROUTE, VIRTUAL_SERVICE},
    types::ObjectName,
};

#[derive(Debug, PartialEq, Eq)]
pub struct Backend {
    /// In full.
    pub host: String,
    /// `None` for a host outside the cluster.
    pub service: Option<ObjectName>,
}

pub fn backend(route: &HttpService, environment: &Environment, settings: &Settings) -> Outcome<Backend> {
    resolve(route, &route.spec.destination.host, environment, settings)
}

/// Reads a host, and refuses one that would let an app's author publish what is not theirs.
pub fn resolve(route: &HttpService, written: &str, environment: &Environment, settings: &Settings) -> Outcome<Backend> {
    let own = ObjectName::of(route).namespace;
    let short = written.strip_suffix(&format!(".{}", settings.cluster_domain)).filter(|rest| rest.ends_with(".svc"));
    let service = match short.unwrap_or(written).split('.').collect::<Vec<_>>()[..] {
        [name] => Some(ObjectName::new(&own, name)),
        // Any other name of two parts could be a host such as nas.lan.
        [name, namespace] if namespace == own => Some(ObjectName::new(namespace, name)),
        [name, namespace, "svc"] => Some(ObjectName::new(namespace, name)),
        _ => None,
    };
    let host = service
        .as_ref()
        .map_or(written.to_string(), |service| settings.service_host(&service.namespace, &service.name));
    let allowed = service.as_ref().is_some_and(|service| service.namespace == own)
        || environment.metadata.namespace.as_ref() == Some(&own)
        || environment.spec.allowed_destinations.iter().any(|allowed| **allowed == *written || **allowed == *host);
    if !allowed {
        let environment = ObjectName::of(environment);
        let message = format!(
            "{host} is outside namespace {own}, and not in the allowedDestinations of Environment {environment}"
        );
        return Err(Halt::stalled("NotAllowed", message));
    }
    if service.is_none() && environment.spec.gateway.api == RoutingApi::GatewayApi {
        return Err(Halt::stalled(
            "InvalidSpec",
            format!("an HTTPRoute can only lead to a Service, and {host} is none"),
        ));
    }
    Ok(Backend { host, service })
}

impl Protocol {
    pub fn default_port(self) -> (&'static str, u16) {
        match self {
            Self::Http => ("http", 80),
            Self::Https => ("https", 443),
        }
    }
}

/// Routes take only numbers, so a name is looked up among the Service's ports.
pub fn pick_port(wanted: &Port, service: &ObjectName, ports: &[ServicePort]) -> Outcome<u16> {
    let named = |name: &str| ports.iter().find(|port| port.name.as_deref() == Some(name));
    let (found, problem) = match (&wanted.name, ports) {
        (Some(name), _) => (named(name), format!("has no port named {name:?}")),
        (None, [only]) => (Some(only), String::new()),
        (None, _) => {
            (named(wanted.protocol.default_port().0), "has not exactly one port; give destination.port".into())
        }
    };
    found
        .and_then(|port| port.port.try_into().ok())
        .ok_or_else(|| Halt::waiting("NoSuchPort", format!("Service {service} {problem}")))
}

/// The VirtualService, the HTTPRoute and the DestinationRule.
pub fn addresses(route: &HttpService) -> [Address; 3] {
    let name = ObjectName::of(route);
    [
        VIRTUAL_SERVICE.named(&name.with_suffix("virtual-service")),
        HTTP_ROUTE.named(&name.with_suffix("route")),
        DESTINATION_RULE.named(&name.with_suffix("destination-rule")),
    ]
}

pub fn children(route: &HttpService, environment: &Environment, backend: &Backend, port: u16) -> Vec<Child> {
    let [virtual_service, http_route, destination_rule] = addresses(route);
    let (host, gateway) = (environment.host(&route.spec.subdomain), environment.gateway().object);
    let (address, spec) = match (environment.spec.gateway.api, &backend.service) {
        (RoutingApi::GatewayApi, Some(service)) => {
            let listener = environment.listener();
            let spec = json!({
                "parentRefs": [{"name": gateway.name, "namespace": gateway.namespace, "sectionName": listener}],
                "hostnames": [host],
                "rules": [{"backendRefs": [{"name": service.name, "namespace": service.namespace, "port": port}]}],
            });
            (http_route, spec)
        }
        _ => {
            let destination = json!({"host": backend.host, "port": {"number": port}});
            (
                virtual_service,
                json!({"hosts": [host], "gateways": [gateway.to_string()], "http": [{"route": [{"destination": destination}]}]}),
            )
        }
    };
    let metadata = json!({"annotations": environment.dns_annotations(Some(&host))});
    let mut children = Vec::new();
    // A plain backend gets no rule at all, which leaves the mesh's mutual TLS as it is.
    if route.spec.destination.port.protocol == Protocol::Https {
        let verify = route.spec.destination.verify_certificate.unwrap_or(backend.service.is_none());
        let tls = json!({"mode": "SIMPLE", "sni": backend.host, "insecureSkipVerify": !verify});
        let spec = json!({
            "host": backend.host,
            // Only the gateway starts TLS. Other clients speak it themselves, and would be encrypted twice.
            "exportTo": [environment.gateway_pod_namespace()],
            "trafficPolicy": {"portLevelSettings": [{"port": {"number": port}, "tls": tls}]},
        });
        children.push(Child::new(destination_rule, json!({"spec": spec})));
    }
    children.push(Child::new(address, json!({"metadata": metadata, "spec": spec})));
    children
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kinds::example;

    fn full_name(namespace: &str, host: &str) -> Outcome<String> {
        let environment = example("env", "env", json!({"domain": "example.com", "allowedDestinations": ["nas.lan"]}));
        let route = example(
            namespace,
            "web",
            json!({"environment": "env/env", "subdomain": "a", "destination": {"host": host}}),
        );
        let settings = Settings { cluster_domain: "lab.test".into(), ..Settings::default() };
        backend(&route, &environment, &settings).map(|backend| backend.host)
    }

    #[test]
    fn every_spelling_of_an_own_service_is_allowed() {
        for host in ["web", "web.app", "web.app.svc", "web.app.svc.lab.test"] {
            assert_eq!(full_name("app", host).unwrap(), "web.app.svc.lab.test");
        }
    }

    #[test]
    fn other_hosts_need_the_environments_consent() {
        for host in
            ["db.other", "db.other.svc", "db.other.svc.lab.test", "router.lan", "10.0.0.1", "web.app.svc.evil.test"]
        {
            assert_eq!(full_name("app", host).unwrap_err().reason, "NotAllowed", "{host}");
            assert!(full_name("env", host).is_ok(), "{host}");
        }
        assert_eq!(full_name("app", "nas.lan").unwrap(), "nas.lan");
    }
}
