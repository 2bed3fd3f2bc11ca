//! What Istio needs to know of a backend, under either API: that it speaks TLS, or that it is outside the cluster.

use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::{BackendTls, Route, hosts, items};
use crate::{
    frame::{Child, Halt, Outcome, Pass},
    third_party::{DESTINATION_RULE, SERVICE_ENTRY},
    types::ObjectName,
};

/// Has the gateway start TLS. A plain backend gets no rule at all, which leaves the mesh's mutual TLS as it is.
pub fn rule(route: &Route, tls: BackendTls, pod_namespace: &str) -> Child {
    let tls = json!({"mode": "SIMPLE", "sni": route.backend.host, "insecureSkipVerify": !tls.verify});
    let spec = json!({
        "host": route.backend.host,
        // Only the gateway starts TLS. Other clients speak it themselves, and would be encrypted twice.
        "exportTo": [pod_namespace],
        "trafficPolicy": {"portLevelSettings": [{"port": {"number": route.port.port}, "tls": tls}]},
    });
    Child::new(super::destination_rule(&route.name), json!({"spec": spec}))
}

/// Fails if Istio will not start TLS to the backend, although our rule asks for it.
///
/// For each host Istio uses the traffic policy of one rule: the oldest in the gateway's namespace, or else the oldest
/// in the namespace that declares the host. It says nothing about the others.
pub async fn check_rule(pass: &Pass, route: &Route, ours: &Child) -> Outcome {
    let (host, port) = (&route.backend.host, route.port.port);
    let gateways = ours.body["spec"]["exportTo"][0].as_str().unwrap_or_default();
    let home = match &route.backend.service {
        Some(service) => service.namespace.clone(),
        None => match service_entry(pass, host, port).await? {
            Some(entry) => ObjectName::of(&entry).namespace,
            None => return Ok(()),
        },
    };
    for namespace in [gateways, &home] {
        let is_for_host = |rule: &&DynamicObject| {
            let (spec, short) =
                (&rule.data["spec"], route.backend.service.as_ref().filter(|it| it.namespace == namespace));
            let visible = |to: &Value| *to == "*" || *to == gateways || (*to == "." && namespace == gateways);
            (spec["host"] == **host || short.is_some_and(|service| spec["host"] == *service.name))
                && (items(&spec["exportTo"]).next().is_none() || items(&spec["exportTo"]).any(visible))
                && spec["trafficPolicy"].is_object()
                && spec["workloadSelector"].is_null()
        };
        let rules = pass.list(&DESTINATION_RULE, Some(namespace), "").await?;
        match rules.iter().filter(is_for_host).min_by_key(|rule| ObjectName::rank(*rule)) {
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
    Halt::stalled("BackendTlsIgnored", message)
}

/// A port's own settings replace the rule's general ones.
fn starts_tls(rule: &DynamicObject, port: i32) -> bool {
    let policy = &rule.data["spec"]["trafficPolicy"];
    let settings = items(&policy["portLevelSettings"]).find(|it| it["port"]["number"] == port).unwrap_or(policy);
    matches!(settings["tls"]["mode"].as_str(), Some("SIMPLE" | "MUTUAL"))
}

/// Istio's gateway answers 503 for a host that neither a Service nor a ServiceEntry declares.
pub async fn check_service_entry(pass: &Pass, host: &str, port: i32) -> Outcome {
    let message = format!("{host} is outside the cluster, and no Istio ServiceEntry declares it with port {port}");
    service_entry(pass, host, port).await?.map(drop).ok_or(Halt::waiting("NoServiceEntry", message))
}

async fn service_entry(pass: &Pass, host: &str, port: i32) -> Outcome<Option<DynamicObject>> {
    Ok(pass.list(&SERVICE_ENTRY, None, "").await?.into_iter().find(|entry| {
        let spec = &entry.data["spec"];
        items(&spec["hosts"]).filter_map(Value::as_str).any(|pattern| hosts::routes(pattern, host))
            && items(&spec["ports"]).any(|declared| declared["number"] == port)
    }))
}
