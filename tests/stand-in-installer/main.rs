//! A stand-in for the controllers that install things on k3s and cannot run in the lab: Flux, k3s's Helm controller
//! and its load balancer. It installs the real charts with `helm`, exactly as their objects describe them.
//!
//! `tests/cluster/lab` starts it, and it runs until the lab is stopped. Authentik's releases are left to the tests.

use std::{error::Error, path::PathBuf, process::Command, time::Duration};

use homelab_tests::{
    attempt,
    lab::text,
    repository,
    stand_in::{HELM_RELEASES, api_resource, ready_status, set_status},
    tools,
};
use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, ListParams},
};
use serde_json::{Value, json};

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let client = Client::try_default().await.unwrap();
    let mut traefik_as_installed = Value::Null;
    // The API server comes and goes, so after a failure the next round simply tries again.
    loop {
        let outcomes = [
            give_addresses(&client).await,
            install_traefik(&client, &mut traefik_as_installed).await,
            install_releases(&client).await,
        ];
        outcomes.into_iter().filter_map(Result::err).for_each(|error| eprintln!("{error}"));
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

/// A kind whose CRD is missing has no objects.
async fn list(client: &Client, kind: [&str; 4], fields: &str) -> Outcome<Vec<DynamicObject>> {
    let api = Api::<DynamicObject>::all_with(client.clone(), &api_resource(kind));
    match api.list(&ListParams::default().fields(fields)).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(Vec::new()),
        listed => Ok(listed?.items),
    }
}

/// Traefik gets the nodes' addresses, as on k3s. Other Services would clash with it there, so they get an address
/// that leads nowhere, and the tests use their node ports. An annotation lets a test play that clash.
async fn give_addresses(client: &Client) -> Outcome {
    const SERVICES: [&str; 4] = ["", "v1", "Service", "services"];
    for service in list(client, SERVICES, "spec.type=LoadBalancer").await? {
        let addresses = match service.name_any().as_str() {
            "traefik" => json!([{"ip": "10.99.0.11"}, {"ip": "10.99.0.12"}]),
            _ => json!([{"ip": text(&service.data["spec"]["clusterIP"]).replace("10.96.", "10.98.")}]),
        };
        let is_blocked =
            service.annotations().get("homelab.mortenolsen.pro/ports-taken").is_some_and(|it| it == "true");
        if service.data["status"]["loadBalancer"]["ingress"].is_null() != is_blocked {
            let addresses = Some(addresses).filter(|_| !is_blocked);
            set_status(client, SERVICES, &service, json!({"loadBalancer": {"ingress": addresses}})).await?;
        }
    }
    Ok(())
}

async fn install_traefik(client: &Client, installed: &mut Value) -> Outcome {
    let find = async |kind, plural| {
        list(client, ["helm.cattle.io", "v1", kind, plural], "metadata.name=traefik").await.map(|mut all| all.pop())
    };
    let Some(chart) = find("HelmChart", "helmcharts").await? else { return Ok(()) };
    let values = find("HelmChartConfig", "helmchartconfigs").await?.map(|it| it.data["spec"]["valuesContent"].clone());
    let wanted = json!([chart.uid(), values]);
    if *installed != wanted {
        let folder = repository().join("tests/cluster/stand-in-traefik-chart");
        helm("traefik", "kube-system", folder, wanted[1].as_str().unwrap_or_default(), &[])?;
        *installed = wanted;
    }
    Ok(())
}

async fn install_releases(client: &Client) -> Outcome {
    const REPOSITORIES: [&str; 4] = ["source.toolkit.fluxcd.io", "v1", "HelmRepository", "helmrepositories"];
    let is_ready = |object: &DynamicObject| {
        let ready = &object.data["status"]["conditions"][0];
        ready["status"] == "True" && ready["observedGeneration"].as_i64() == object.metadata.generation
    };
    for repository in list(client, REPOSITORIES, "").await?.iter().filter(|it| !is_ready(it)) {
        set_status(client, REPOSITORIES, repository, ready_status(repository)).await?;
    }
    let releases = list(client, HELM_RELEASES, "metadata.namespace=homelab").await?;
    for release in releases.iter().filter(|it| !is_ready(it)) {
        let (spec, name) = (&release.data["spec"], release.name_any());
        let chart = text(&spec["chart"]["spec"]["chart"]);
        let mut needed = spec["dependsOn"].as_array().into_iter().flatten();
        let is_there = |need: &Value| releases.iter().any(|other| need["name"] == other.name_any() && is_ready(other));
        if chart == "authentik" || !needed.all(is_there) {
            continue;
        }
        // There is one version of each chart here, whichever is asked for. Istio's are missing if it could not be built.
        let (folder, namespace) = (tools().join("charts").join(chart), text(&spec["targetNamespace"]));
        if folder.exists() {
            helm(&format!("{namespace}-{name}"), namespace, folder, &spec["values"].to_string(), &["--wait"])?;
        }
        set_status(client, HELM_RELEASES, release, ready_status(release)).await?;
    }
    Ok(())
}

fn helm(release: &str, namespace: &str, chart: PathBuf, values: &str, flags: &[&str]) -> Outcome {
    let mut helm = Command::new("helm");
    helm.args(["upgrade", "--install", release]).arg(chart).args(["--namespace", namespace]);
    helm.args(["--reset-values", "--values=-", "--force-conflicts", "--timeout=2m"]).args(flags);
    attempt(&mut helm, values).map_err(|error| format!("cannot install {release}: {error}"))?;
    Ok(())
}
