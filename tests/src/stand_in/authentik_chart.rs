//! A stand-in for Flux installing Authentik's chart: it starts Authentik's stand-in, and gives it the chart's Service.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use futures::StreamExt;
use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, Patch, PatchParams},
    runtime::{WatchStreamExt, watcher},
};
use serde_json::{Value, json};

use super::{HELM_RELEASES, LONG_AGO, Servers, StandInAuthentik, api_resource, ready_status, set_status};
use crate::{lab::text, say};

/// The control plane's address, in whose network the tests run and which pods can reach.
const OWN_ADDRESS: &str = "10.99.0.1";

/// An upgrade to this version of Authentik's chart never succeeds.
pub const FAILING_VERSION: &str = "2099.1.0";

pub async fn run(servers: Servers) {
    let client = Client::try_default().await.unwrap();
    let all = Api::<DynamicObject>::all_with(client.clone(), &api_resource(HELM_RELEASES));
    // Starting over replays every object, which is also the retry.
    loop {
        let mut objects = watcher(all.clone(), watcher::Config::default()).applied_objects().boxed();
        // The rebuild removes the CRD, which ends the watch with an error.
        while let Some(Ok(object)) = objects.next().await {
            match settle(&client, &object, &servers).await {
                Ok(()) => continue,
                Err(kube::Error::Api(status)) if status.code == 404 => {}
                Err(error) => say(&format!("stand-in: will retry HelmRelease {}: {error}", object.name_any())),
            }
            break;
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

async fn settle(client: &Client, object: &DynamicObject, servers: &Servers) -> kube::Result<()> {
    let (spec, mut status) = (&object.data["spec"], ready_status(object));
    if spec["chart"]["spec"]["chart"] != "authentik" {
        return Ok(());
    }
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
    } else {
        install_authentik(client, object, servers).await?;
        status["history"] = json!([{
            "chartName": "authentik", "chartVersion": spec["chart"]["spec"]["version"], "configDigest": "-", "digest": "-",
            "firstDeployed": LONG_AGO, "lastDeployed": LONG_AGO, "name": object.name_any(), "namespace": object.namespace(),
            "status": "deployed", "version": 1,
        }]);
    }
    set_status(client, HELM_RELEASES, object, status).await
}

/// Does what matters of the chart: reads the token from `global.envFrom`, and makes the Service `<name>-server`.
async fn install_authentik(client: &Client, release: &DynamicObject, servers: &Servers) -> kube::Result<()> {
    let (namespace, spec) = (release.namespace().unwrap(), &release.data["spec"]);
    let api = |kind| Api::<DynamicObject>::namespaced_with(client.clone(), &namespace, &api_resource(kind));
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
    server.deploy(text(&spec["chart"]["spec"]["version"]), &spec["values"]["authentik"]["web"]["base_url"]);

    let name = format!("{}-server", text(&spec["values"]["fullnameOverride"]));
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": {"ports": [{"name": "http", "port": 80}]}});
    let endpoints: Value = json!({
        "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "metadata": {"name": name, "labels": {"kubernetes.io/service-name": name}},
        "addressType": "IPv4", "endpoints": [{"addresses": [OWN_ADDRESS], "conditions": {"ready": true}}], "ports": [{"name": "http", "port": server.port}],
    });
    let params = PatchParams::apply("stand-in");
    api(["discovery.k8s.io", "v1", "EndpointSlice", "endpointslices"])
        .patch(&name, &params, &Patch::Apply(endpoints))
        .await?;
    api(["", "v1", "Service", "services"]).patch(&name, &params, &Patch::Apply(service)).await.map(drop)
}
