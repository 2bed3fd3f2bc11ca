//! What the servers that the operator runs have in common.

use std::collections::BTreeSet;

use homelab_api::{
    ApiKind, ObjectName,
    labels::OWNER_KIND,
    values::{Storage, names::digest, namespace_selector},
};
use k8s_openapi::api::{
    core::v1::{PersistentVolumeClaim, Service},
    networking::v1::NetworkPolicy,
};
use serde_json::{Value, json};

use crate::runtime::{Child, Owner};

const SECRETS_HASH: &str = "homelab.mortenolsen.pro/secrets-hash";

/// A workload's selector. Selectors are immutable, so this is the one that the original operator's workloads have.
pub fn selector(owner: &Owner) -> Value {
    json!({"matchLabels": {"app": owner.address.object.name}})
}

/// The labels by which Services find a workload's pods. They are narrower than [`selector`], so that an unrelated pod
/// with the same `app` label gets no traffic.
pub fn pod_labels(owner: &Owner) -> Value {
    json!({"app": owner.address.object.name, OWNER_KIND: owner.address.kind.kind})
}

/// A pod annotation that changes when one of the values does, and so restarts the pods. The hash includes the owner's
/// UID, so that a weak password cannot be looked up from it.
pub fn secrets_annotation(owner: &Owner, values: &[&str]) -> Value {
    json!({SECRETS_HASH: digest(json!([owner.uid, values]).to_string())})
}

/// A pod with one unprivileged container, outside the mesh, that runs as user and group 999.
pub fn pod_template(owner: &Owner, secrets: &[&str], mut container: Value, volumes: Value) -> Value {
    let mut labels = json!(owner.labels());
    labels["app"] = json!(owner.address.object.name);
    labels["sidecar.istio.io/inject"] = json!("false");
    container["securityContext"] =
        json!({"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}});
    json!({
        "metadata": {"labels": labels, "annotations": secrets_annotation(owner, secrets)},
        "spec": {
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "terminationGracePeriodSeconds": 120,
            "securityContext": {
                "runAsNonRoot": true, "runAsUser": 999, "runAsGroup": 999,
                "fsGroup": 999, "fsGroupChangePolicy": "OnRootMismatch",
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "containers": [container],
            "volumes": volumes,
        },
    })
}

/// A claim that stays when its owner is deleted.
pub fn claim(name: &ObjectName, storage: &Storage, default_class: &str) -> Child {
    let spec = json!({
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": storage.storage_class.as_deref().unwrap_or(default_class),
        "resources": {"requests": {"storage": storage.size}},
    });
    Child::new(ApiKind::of::<PersistentVolumeClaim>().named(name), json!({"spec": spec})).kept()
}

/// A Service for the owner's pods. The `tcp-` in the port's name stops Istio from sniffing for HTTP.
pub fn service(owner: &Owner, name: &ObjectName, protocol: &str, port: u16, headless: bool) -> Child {
    let spec = json!({
        "type": "ClusterIP",
        "clusterIP": headless.then_some("None"),
        "selector": pod_labels(owner),
        "ports": [{"name": format!("tcp-{protocol}"), "port": port, "targetPort": port, "protocol": "TCP"}],
    });
    Child::new(ApiKind::of::<Service>().named(name), json!({"spec": spec}))
}

/// A NetworkPolicy that admits the pods of these namespaces, and the other peers. With no peers it has no rule, because
/// a rule without peers would admit everyone.
pub fn network_policy(owner: &Owner, port: u16, namespaces: &BTreeSet<&str>, others: Vec<Value>) -> Child {
    let listed = (!namespaces.is_empty()).then(|| json!({"namespaceSelector": namespace_selector(namespaces)}));
    let peers: Vec<_> = others.into_iter().chain(listed).collect();
    let rule = (!peers.is_empty()).then(|| json!({"from": peers, "ports": [{"port": port, "protocol": "TCP"}]}));
    let spec =
        json!({"podSelector": {"matchLabels": pod_labels(owner)}, "policyTypes": ["Ingress"], "ingress": [rule]});
    Child::new(ApiKind::of::<NetworkPolicy>().named(&owner.address.object), json!({"spec": spec}))
}
