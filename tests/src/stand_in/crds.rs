//! The third-party CRDs: the real ones if present, or else small ones that accept anything.

use serde_json::json;

use crate::{lab::Namespace, say};

/// Group, version, kind and plural.
pub const KINDS: [[&str; 4]; 9] = [
    ["helm.toolkit.fluxcd.io", "v2", "HelmRelease", "helmreleases"],
    ["source.toolkit.fluxcd.io", "v1", "HelmRepository", "helmrepositories"],
    ["cert-manager.io", "v1", "Certificate", "certificates"],
    ["cert-manager.io", "v1", "ClusterIssuer", "clusterissuers"],
    ["gateway.networking.k8s.io", "v1", "Gateway", "gateways"],
    ["gateway.networking.k8s.io", "v1", "HTTPRoute", "httproutes"],
    ["networking.istio.io", "v1", "Gateway", "gateways"],
    ["networking.istio.io", "v1", "VirtualService", "virtualservices"],
    ["networking.istio.io", "v1", "DestinationRule", "destinationrules"],
];

fn each_crd(command: &[&str]) {
    let names = KINDS.map(|[group, .., plural]| format!("crd/{plural}.{group}"));
    Namespace::existing("default").kubectl(&[command, &names.each_ref().map(String::as_str)].concat());
}

/// Server-side apply refuses any field that a schema lacks, so with the real CRDs every write is checked strictly.
pub fn install_crds() {
    let real = super::schemas("crds");
    if real.is_none() {
        say(
            "SKIPPED: the real third-party CRDs are not present, so what the operator emits is not checked against them",
        );
    }
    let documents = KINDS.map(|[group, version, kind, plural]| match &real {
        Some(folder) => std::fs::read_to_string(folder.join(format!("{plural}.{group}.yaml"))).unwrap(),
        None => {
            let anything = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
            let crd = json!({
                "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
                "metadata": {"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved, a stand-in"}},
                "spec": {
                    "group": group, "names": {"kind": kind, "plural": plural},
                    "scope": if kind == "ClusterIssuer" { "Cluster" } else { "Namespaced" },
                    "versions": [{"name": version, "served": true, "storage": true, "schema": anything, "subresources": {"status": {}}}],
                },
            });
            serde_saphyr::to_string(&crd).unwrap()
        }
    });
    Namespace::existing("default")
        .try_kubectl(&["apply", "--server-side", "--filename=-"], &documents.join("\n---\n"))
        .unwrap();
    each_crd(&["wait", "--for=condition=Established"]);
}

pub fn remove_crds() {
    each_crd(&["delete", "--ignore-not-found"]);
}
