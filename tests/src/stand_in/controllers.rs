//! Stand-in controllers that call every object ready, and "install" Authentik's chart by starting its stand-in.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use futures::{StreamExt, future::join_all};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams},
    runtime::{WatchStreamExt, watcher},
};
use serde_json::{Value, json};

use super::{Servers, StandInAuthentik, crds::KINDS};
use crate::{lab::text, say};

/// The control plane's address, in whose network the tests run and which pods can reach.
const OWN_ADDRESS: &str = "10.99.0.1";

/// An upgrade to this version of Authentik's chart never succeeds.
pub const FAILING_VERSION: &str = "2099.1.0";

fn resource([group, version, kind, plural]: [&str; 4]) -> ApiResource {
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural)
}

pub async fn run(servers: Servers) {
    let client = Client::try_default().await.unwrap();
    // Istio's kinds have no status.
    let kinds = KINDS.into_iter().filter(|[group, ..]| *group != "networking.istio.io");
    join_all(kinds.map(|kind| follow(&client, resource(kind), &servers))).await;
}

async fn follow(client: &Client, kind: ApiResource, servers: &Servers) {
    let all = Api::<DynamicObject>::all_with(client.clone(), &kind);
    // Starting over replays every object, which is also the retry.
    loop {
        let mut objects = watcher(all.clone(), watcher::Config::default()).applied_objects().boxed();
        // Some tests remove the CRDs, which ends the watch with an error.
        while let Some(Ok(object)) = objects.next().await {
            match settle(client, &kind, &object, servers).await {
                Ok(()) => continue,
                Err(kube::Error::Api(status)) if status.code == 404 => {}
                Err(error) => say(&format!("stand-in: will retry {} {}: {error}", kind.kind, object.name_any())),
            }
            break;
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

async fn settle(client: &Client, kind: &ApiResource, object: &DynamicObject, servers: &Servers) -> kube::Result<()> {
    const LONG_AGO: &str = "2020-01-01T00:00:00Z";
    let condition = |name: &str| {
        json!({
            "type": name, "status": "True", "reason": "StandIn", "message": "says a stand-in",
            "lastTransitionTime": LONG_AGO, "observedGeneration": object.metadata.generation,
        })
    };
    let spec = &object.data["spec"];
    let mut status = match kind.kind.as_str() {
        "Gateway" => json!({"conditions": [condition("Accepted"), condition("Programmed")]}),
        "HTTPRoute" => json!({"parents": [{
            "parentRef": spec["parentRefs"][0], "controllerName": "example.com/stand-in",
            "conditions": [condition("Accepted"), condition("ResolvedRefs")],
        }]}),
        _ => json!({"conditions": [condition("Ready")]}),
    };
    let version = &spec["chart"]["spec"]["version"];
    if *version == FAILING_VERSION {
        status["conditions"][0]["status"] = json!("False");
        status["conditions"][0]["message"] = json!("the upgrade timed out");
        let earlier = object.data["status"]["history"]
            .as_array()
            .into_iter()
            .flatten()
            .rfind(|entry| entry["status"] == "deployed");
        let mut failed = earlier.cloned().unwrap();
        (failed["chartVersion"], failed["status"]) = (version.clone(), json!("failed"));
        status["history"] = json!([failed, earlier]);
    } else if spec["chart"]["spec"]["chart"] == "authentik" {
        install_authentik(client, object, servers).await?;
        status["history"] = json!([{
            "chartName": "authentik", "chartVersion": spec["chart"]["spec"]["version"], "configDigest": "-", "digest": "-",
            "firstDeployed": LONG_AGO, "lastDeployed": LONG_AGO, "name": object.name_any(), "namespace": object.namespace(),
            "status": "deployed", "version": 1,
        }]);
    }
    let api: Api<DynamicObject> = match object.namespace() {
        Some(namespace) => Api::namespaced_with(client.clone(), &namespace, kind),
        None => Api::all_with(client.clone(), kind),
    };
    api.patch_status(&object.name_any(), &PatchParams::default(), &Patch::Merge(json!({"status": status})))
        .await
        .map(drop)
}

/// Does what matters of the chart: reads the token from `global.envFrom`, and makes the Service `<name>-server`.
async fn install_authentik(client: &Client, release: &DynamicObject, servers: &Servers) -> kube::Result<()> {
    let (namespace, spec) = (release.namespace().unwrap(), &release.data["spec"]);
    let api = |kind| Api::<DynamicObject>::namespaced_with(client.clone(), &namespace, &resource(kind));
    let mut token = String::new();
    for source in spec["values"]["global"]["envFrom"].as_array().unwrap() {
        let secret = api(["", "v1", "Secret", "secrets"]).get(text(&source["secretRef"]["name"])).await?;
        if let Some(value) = secret.data["data"]["AUTHENTIK_BOOTSTRAP_TOKEN"].as_str() {
            token = String::from_utf8(BASE64_STANDARD.decode(value).unwrap()).unwrap();
        }
    }
    // A server's state, like its database, outlives its release; so the token counts only the first time.
    let key = format!("{namespace}/{}", release.name_any());
    let server = servers.lock().entry(key).or_insert_with(|| StandInAuthentik::start(OWN_ADDRESS, token)).clone();
    server.set_version(text(&spec["chart"]["spec"]["version"]));

    let name = format!("{}-server", text(&spec["values"]["fullnameOverride"]));
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": {"ports": [{"name": "http", "port": 80}]}});
    let endpoints: Value = json!({
        "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "metadata": {"name": name, "labels": {"kubernetes.io/service-name": name}},
        "addressType": "IPv4", "endpoints": [{"addresses": [OWN_ADDRESS]}], "ports": [{"name": "http", "port": server.port}],
    });
    let params = PatchParams::apply("stand-in");
    api(["discovery.k8s.io", "v1", "EndpointSlice", "endpointslices"])
        .patch(&name, &params, &Patch::Apply(endpoints))
        .await?;
    api(["", "v1", "Service", "services"]).patch(&name, &params, &Patch::Apply(service)).await.map(drop)
}
