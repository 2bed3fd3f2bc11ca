//! What Istio needs to know of a backend, under either API: that it speaks TLS, or that it is outside the cluster.

use std::cmp::Reverse;

use homelab_api::{
    ObjectName, Reason,
    third_party::{DESTINATION_RULE, SERVICE_ENTRY},
};
use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::{BackendTls, Route, hosts, items};
use crate::runtime::{Child, Halt, Outcome, Pass};

/// The DestinationRule that makes the gateway speak TLS to a backend. A plain backend gets no rule at all, which leaves
/// the mesh's mutual TLS as it is.
pub fn rule(route: &Route, tls: BackendTls, pod_namespace: &str) -> Child {
    let tls = json!({"mode": "SIMPLE", "sni": route.target().host, "insecureSkipVerify": !tls.verify});
    let spec = json!({
        "host": route.target().host,
        // Only the gateway starts TLS. Other clients speak it themselves, and would be encrypted twice.
        "exportTo": [pod_namespace],
        "trafficPolicy": {"portLevelSettings": [{"port": {"number": route.port.port}, "tls": tls}]},
    });
    Child::new(super::destination_rule(&route.name), json!({"spec": spec}))
}

/// Fails if Istio will not start TLS to the backend, although our rule asks for it.
///
/// For each host Istio uses the traffic policy of one rule. It looks in the gateway's namespace, and then in the
/// namespace that declares the host. The most specific rule there wins, and among equals the oldest. Istio says nothing
/// about the others.
pub async fn check_rule(pass: &Pass, route: &Route, ours: &Child) -> Outcome {
    let (host, port) = (&route.target().host, route.port.port);
    let gateways = ours.body["spec"]["exportTo"][0].as_str().unwrap_or_default();
    let home = match &route.target().service {
        Some(service) => service.namespace.clone(),
        None => match service_entry(pass, host, port, gateways).await? {
            Some(entry) => ObjectName::of(&entry).namespace,
            None => return Ok(()),
        },
    };
    for namespace in [gateways, &home] {
        let short = route.target().service.as_ref().filter(|it| it.namespace == namespace).map(|it| it.name.as_str());
        let rules = pass.list(&DESTINATION_RULE, Some(namespace), "").await?;
        let candidates = rules.iter().filter_map(|rule| {
            let spec = &rule.data["spec"];
            let pattern = spec["host"].as_str().map(|named| if Some(named) == short { host } else { named })?;
            let applies =
                hosts::routes(pattern, host) && is_visible(rule, gateways) && spec["workloadSelector"].is_null();
            let specificity = (!pattern.starts_with('*'), pattern.len(), spec["trafficPolicy"].is_object());
            applies.then_some((Reverse(specificity), ObjectName::rank(rule), rule))
        });
        match candidates.min_by_key(|(specificity, rank, _)| (*specificity, rank.clone())).map(|(.., rule)| rule) {
            Some(rule) if starts_tls(rule, port) => return Ok(()),
            Some(rule) => {
                let winner = ObjectName::of(rule);
                return Err(ignored(format!(
                    "Istio uses only one DestinationRule for {host}, and {winner} starts no TLS to port {port}; \
                     remove that rule, or give this port a Service of its own"
                )));
            }
            None => {}
        }
    }
    Err(ignored(format!(
        "Istio looks for the TLS settings of {host} only in the namespaces {home} and {gateways}; move this \
         HttpService to {home}"
    )))
}

fn ignored(message: String) -> Halt {
    Halt::stalled(Reason::BackendTlsIgnored, message)
}

/// Whether a rule starts TLS to this port. A port's own settings replace the rule's general ones.
fn starts_tls(rule: &DynamicObject, port: i32) -> bool {
    let policy = &rule.data["spec"]["trafficPolicy"];
    let settings = items(&policy["portLevelSettings"]).find(|it| it["port"]["number"] == port).unwrap_or(policy);
    matches!(settings["tls"]["mode"].as_str(), Some("SIMPLE" | "MUTUAL"))
}

/// Whether pods in this namespace see a DestinationRule or a ServiceEntry.
fn is_visible(object: &DynamicObject, namespace: &str) -> bool {
    let (own, mut exports) = (ObjectName::of(object).namespace, items(&object.data["spec"]["exportTo"]).peekable());
    exports.peek().is_none() || exports.any(|to| *to == "*" || *to == namespace || (*to == "." && own == namespace))
}

/// Waits for a ServiceEntry that declares this host and port. Without one, Istio's gateway answers 503.
pub async fn check_service_entry(pass: &Pass, host: &str, port: i32, pod_namespace: &str) -> Outcome {
    let message = format!(
        "{host} is outside the cluster, and no Istio ServiceEntry declares it with port {port} for the namespace \
         {pod_namespace}"
    );
    service_entry(pass, host, port, pod_namespace)
        .await?
        .map(drop)
        .ok_or(Halt::waiting(Reason::NoServiceEntry, message))
}

async fn service_entry(pass: &Pass, host: &str, port: i32, pod_namespace: &str) -> Outcome<Option<DynamicObject>> {
    Ok(pass.list(&SERVICE_ENTRY, None, "").await?.into_iter().find(|entry| {
        let spec = &entry.data["spec"];
        items(&spec["hosts"]).filter_map(Value::as_str).any(|pattern| hosts::routes(pattern, host))
            && items(&spec["ports"]).any(|declared| declared["number"] == port)
            && is_visible(entry, pod_namespace)
    }))
}
