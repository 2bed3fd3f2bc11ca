//! Whether anything runs behind a Gateway. Its own status cannot say: Istio's has none, and Gateway API's stays as it
//! was when its controller stops.

use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment},
    core::v1::Pod,
};
use kube::{ResourceExt, api::DynamicObject};

use super::items;
use crate::frame::{
    Halt, Outcome, Pass,
    api::{self, Address},
};

/// Istio gives this label to the pods that it starts for a Gateway of Gateway API.
const GATEWAY_NAME: &str = "gateway.networking.k8s.io/gateway-name";
/// Traefik's chart gives this label to its Deployment or DaemonSet.
const TRAEFIK: &str = "app.kubernetes.io/name=traefik";

/// Returns the namespace of a ready pod with these labels.
pub async fn selected(pass: &Pass, gateway: &Address, namespace: Option<&str>, labels: &str) -> Outcome<String> {
    first_ready(gateway, labels, pass.list(&api::of::<Pod>(), namespace, labels).await?)
}

/// Succeeds if one of the pods that Istio started for this Gateway is ready.
pub async fn deployed_for(pass: &Pass, gateway: &Address) -> Outcome {
    let name = &gateway.object.name;
    // Asking only for the key lets all Gateways share one watch.
    let mut pods = pass.list(&api::of::<Pod>(), Some(&gateway.object.namespace), GATEWAY_NAME).await?;
    pods.retain(|pod| pod.labels().get(GATEWAY_NAME) == Some(name));
    first_ready(gateway, &format!("{GATEWAY_NAME}={name}"), pods).map(drop)
}

/// Fails if Traefik is installed and has no ready pod. One that was installed without its chart is not found, and
/// then its Gateway's status has to do.
pub async fn traefik(pass: &Pass, gateway: &Address) -> Outcome {
    let mut stopped = None;
    for (kind, count) in [(api::of::<DaemonSet>(), "numberReady"), (api::of::<Deployment>(), "readyReplicas")] {
        for workload in pass.list(&kind, None, TRAEFIK).await? {
            if workload.data["status"][count].as_u64().is_some_and(|ready| ready > 0) {
                return Ok(());
            }
            stopped = Some(kind.clone().at(&workload.namespace().unwrap_or_default(), &workload.name_any()));
        }
    }
    stopped.map_or(Ok(()), |workload| Err(no_pod(gateway, &format!("{workload} has no ready pod"))))
}

fn first_ready(gateway: &Address, labels: &str, pods: Vec<DynamicObject>) -> Outcome<String> {
    let is_ready = |pod: &&DynamicObject| {
        pod.metadata.deletion_timestamp.is_none()
            && items(&pod.data["status"]["conditions"]).any(|it| it["type"] == "Ready" && it["status"] == "True")
    };
    match (pods.iter().find(is_ready), pods.first()) {
        (Some(pod), _) => Ok(pod.namespace().unwrap_or_default()),
        (None, Some(pod)) => {
            let name = format!("{}/{}", pod.namespace().unwrap_or_default(), pod.name_any());
            Err(no_pod(gateway, &format!("its pod {name} is not ready")))
        }
        (None, None) => Err(no_pod(gateway, &format!("no gateway pod has the label {labels}"))),
    }
}

fn no_pod(gateway: &Address, why: &str) -> Halt {
    Halt::waiting("NoGatewayPod", format!("nothing serves {gateway}: {why}"))
}
