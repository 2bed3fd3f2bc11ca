//! What Traefik needs beyond Gateway API.
//!
//! An HTTPRoute cannot say whether its backend speaks TLS. Traefik guesses from the Service's port, and then insists
//! on a trusted certificate for the pod's address. Its own kinds can state both, and an HTTPRoute can lead to them.

use homelab_api::{
    Address, ApiKind, ObjectName, Reason,
    third_party::{SERVERS_TRANSPORT, TRAEFIK_SERVICE},
    values::{gateway::Ports, names::digest},
};
use k8s_openapi::api::{core::v1::ServicePort, networking::v1::Ingress};
use kube::{ResourceExt, api::DynamicObject};
use serde_json::{Value, json};

use super::{Route, TRAEFIK_CLASS, items};
use crate::runtime::{Child, Halt, Index, Outcome, Pass};

/// A listener's port must be that of an entry point in Traefik's pod, not the one that its Service publishes.
pub const ENTRY_POINTS: Ports = Ports { http: 8000, https: 8443 };

/// The addresses of a route's objects for Traefik. Their names have a hash, because Traefik joins namespace and name
/// with a hyphen, so the objects of the routes `a-b/c` and `a/b-c` would be one to it.
pub fn addresses(route: &ObjectName) -> [Address; 2] {
    let name = route.with_suffix(&digest(route.to_string()));
    [TRAEFIK_SERVICE.named(&name), SERVERS_TRANSPORT.named(&name)]
}

pub fn guesses_https(port: &ServicePort) -> bool {
    match &port.app_protocol {
        Some(protocol) => ["https", "kubernetes.io/wss"].contains(&protocol.to_ascii_lowercase().as_str()),
        None => port.port == 443 || port.name.as_ref().is_some_and(|name| name.starts_with("https")),
    }
}

/// Returns the HTTPRoute's backendRef, and the objects that it leads to. The Service is in the route's namespace.
pub fn backend(route: &Route, service: &ObjectName) -> (Value, Vec<Child>) {
    let [address, transport] = addresses(&route.name);
    let reference = json!({"group": "traefik.io", "kind": address.kind.kind, "name": address.object.name});
    let target = json!({
        "name": service.name,
        "port": route.port.port,
        "scheme": if route.tls.is_some() { "https" } else { "http" },
        "serversTransport": route.tls.map(|_| &transport.object.name),
    });
    let transport = route.tls.map(|tls| {
        Child::new(transport, json!({"spec": {"serverName": route.backend.host, "insecureSkipVerify": !tls.verify}}))
    });
    let service = Child::new(address, json!({"spec": {"weighted": {"services": [target]}}}));
    (reference, transport.into_iter().chain([service]).collect())
}

/// Traefik also serves Ingresses, and prefers one to an HTTPRoute for the same host.
pub async fn check_no_ingress(pass: &Pass, host: &str) -> Outcome {
    static INGRESSES: Index = Index::new(ApiKind::of::<Ingress>, served_hosts);
    let Some(ingress) = INGRESSES.find(pass, host).await? else { return Ok(()) };
    let message = format!("Traefik sends the requests for {host} to Ingress {ingress}; delete that");
    Err(Halt::stalled(Reason::Conflict, message))
}

/// The hosts for which Traefik uses this Ingress.
fn served_hosts(ingress: &DynamicObject) -> Vec<String> {
    let spec = &ingress.data["spec"];
    let annotated = ingress.annotations().get("kubernetes.io/ingress.class").map(String::as_str);
    if spec["ingressClassName"].as_str().or(annotated).is_some_and(|class| class != TRAEFIK_CLASS) {
        return Vec::new();
    }
    items(&spec["rules"]).filter_map(|rule| rule["host"].as_str()).map(Into::into).collect()
}
