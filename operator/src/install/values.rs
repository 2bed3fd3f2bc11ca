//! The values that the operator gives to each chart. They are chosen to fit a node with 2 GB of memory.

use homelab_api::kinds::bootstrap::{Issuer, Istio};
use kube::api::DynamicObject;
use serde_json::{Map, Value, json};

/// The registry for Istio's images. Some releases of Istio default to one that has been withdrawn, and this one has
/// them all.
const ISTIO_HUB: &str = "docker.io/istio";
const PUBLIC_NAMESERVERS: [&str; 2] = ["1.1.1.1:53", "1.0.0.1:53"];
const PROXY_MEMORY: &str = "112Mi";

fn requests(memory: &str) -> Value {
    json!({"requests": {"cpu": "10m", "memory": memory}})
}

/// Before cert-manager has a challenge checked, it looks for the record itself. A home's own DNS often has a local
/// zone for the domain, in which that record never appears, so it is told to ask public servers.
pub fn cert_manager(issuer: &Issuer) -> Value {
    let nameservers = issuer.nameservers.as_ref().map_or(PUBLIC_NAMESERVERS.join(","), |given| given.join(","));
    let nameservers = Some(nameservers).filter(|list| issuer.switch.enabled && !list.is_empty());
    json!({
        "crds": {"enabled": true},
        "dns01RecursiveNameservers": nameservers,
        "dns01RecursiveNameserversOnly": nameservers.as_ref().map(|_| true),
        "resources": requests("80Mi"),
        "webhook": {"resources": requests("48Mi")},
        "cainjector": {"resources": requests("56Mi")},
    })
}

/// The values for istiod. `live` is its HelmRelease, if there is one.
pub fn istiod(istio: &Istio, cluster_domain: &str, live: Option<&DynamicObject>) -> Value {
    // Istio runs one pod for a Gateway of Gateway API, and under this policy only that pod's node answers. So it is
    // not imposed on an install that ran without it, whose DNS may point at another node.
    let policy = "/spec/values/gatewayClasses/istio/service/spec/externalTrafficPolicy";
    let policy = live.is_none_or(|live| live.data.pointer(policy).is_some_and(|it| it == "Local")).then_some("Local");
    json!({
        "autoscaleEnabled": false,
        "resources": requests("128Mi"),
        "global": {
            "hub": istio.hub.as_deref().unwrap_or(ISTIO_HUB),
            "imagePullPolicy": "IfNotPresent",
            // With a single istiod, a budget would only keep its node from being drained.
            "defaultPodDisruptionBudget": {"enabled": false},
            // Routes name Services in full, and istiod must know them by the same names.
            "proxy": {"clusterDomain": cluster_domain, "resources": requests(PROXY_MEMORY)},
        },
        "gatewayClasses": {"istio": {"service": {"spec": {
            "externalTrafficPolicy": policy,
            "ports": [{"port": 15021, "$patch": "delete"}],
        }}}},
    })
}

pub fn gateway() -> Value {
    let port = |name, number| json!({"name": name, "port": number, "protocol": "TCP", "targetPort": number});
    json!({
        "autoscaling": {"enabled": false},
        "resources": requests(PROXY_MEMORY),
        // The chart's image is called `auto`, for which Kubernetes would choose to pull at every start.
        "imagePullPolicy": "IfNotPresent",
        // A node passes on the client's address only to a pod of its own, so every node gets one.
        "kind": "DaemonSet",
        // k3s's load balancer also answers on nodes with these taints.
        "tolerations": [
            {"key": "CriticalAddonsOnly", "operator": "Exists"},
            {"key": "node-role.kubernetes.io/control-plane", "operator": "Exists", "effect": "NoSchedule"},
        ],
        // The chart's own list also publishes Envoy's status port.
        "service": {"externalTrafficPolicy": "Local", "ports": [port("http2", 80), port("https", 443)]},
    })
}

/// Our values with the user's laid over them as Helm would: maps are merged, and anything else is replaced.
pub fn overridden(mut ours: Value, users: &Map<String, Value>) -> Value {
    for (key, value) in users {
        ours[key] = match (ours[key].take(), value) {
            (nested @ Value::Object(_), Value::Object(users)) => overridden(nested, users),
            _ => value.clone(),
        };
    }
    ours
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_istio_that_ran_without_the_local_policy_does_not_get_it() {
        let release = |values| serde_json::from_value(json!({"metadata": {}, "spec": {"values": values}})).unwrap();
        let values = |live: Option<DynamicObject>| istiod(&Istio::default(), "lab.test", live.as_ref());
        let policy =
            |values: Value| values["gatewayClasses"]["istio"]["service"]["spec"]["externalTrafficPolicy"].clone();
        assert_eq!(policy(values(None)), "Local");
        assert_eq!(policy(values(Some(release(values(None))))), "Local");
        assert_eq!(policy(values(Some(release(json!({"global": {}}))))), Value::Null);
    }

    #[test]
    fn only_our_own_issuer_brings_public_name_servers() {
        let servers =
            |issuer| cert_manager(&serde_json::from_value(issuer).unwrap())["dns01RecursiveNameservers"].clone();
        assert_eq!(servers(json!({})), "1.1.1.1:53,1.0.0.1:53");
        assert_eq!(
            [servers(json!({"enabled": false})), servers(json!({"nameservers": []}))],
            [Value::Null, Value::Null]
        );
    }
}
