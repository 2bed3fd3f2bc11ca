//! How full the volumes and pools are, as each of the driver's pods reports it.

use std::{
    collections::HashMap,
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use axum::http::{Request, StatusCode};
use futures::future::join_all;
use homelab_api::{
    driver::{HTTP_PORT, NodeUsage, POD_SELECTOR, USAGE_PATH},
    summary::Place,
};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client, ResourceExt, api::ListParams};

use super::{
    Source,
    report::{Pool, Usage},
};

const PATIENCE: Duration = Duration::from_secs(3);

/// How to reach a pod.
#[derive(Clone)]
pub enum Route {
    /// Straight to the pod's address. This works inside the cluster, and needs no rights.
    PodAddress(reqwest::Client),
    /// Through the API server. This works from anywhere, and needs the right to `pods/proxy`.
    ApiServer,
}

#[derive(Clone, Default)]
pub struct Readings {
    pub volumes: HashMap<Place, Usage>,
    pub pools: Vec<Pool>,
    /// Says which readings are missing, and why.
    pub notes: Vec<String>,
    /// The drivers that do not answer.
    pub problems: Vec<String>,
}

/// Asks every driver for its usage. Only pods in the driver's namespace count, because anyone can give a pod the label.
pub async fn read(Source { client, route, driver_namespace: namespace, .. }: &Source) -> Readings {
    let mut readings = Readings::default();
    let params = ListParams::default().labels(POD_SELECTOR);
    let mut pods = match Api::<Pod>::namespaced(client.clone(), namespace).list(&params).await {
        Ok(pods) => pods.items,
        Err(error) => return Readings { notes: vec![format!("No usage: {}", explain(error.into()))], ..readings },
    };
    if pods.is_empty() {
        readings.notes.push(format!("No usage: no driver runs in the namespace {namespace}"));
    }
    let node = |pod: &Pod| pod.spec.as_ref().and_then(|spec| spec.node_name.clone()).unwrap_or_default();
    pods.sort_by_key(node);
    let answers = join_all(pods.iter().map(|pod| tokio::time::timeout(PATIENCE, ask(client, route, pod)))).await;
    for (node, answer) in pods.iter().map(node).zip(answers) {
        match answer.unwrap_or_else(|_| Err(anyhow!("it took too long"))) {
            Ok(Some(usage)) => readings.add(&node, usage),
            Ok(None) => readings
                .notes
                .push(format!("No usage from {node}: its driver is of an older release, which does not report it")),
            Err(error) if matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 403) => {
                readings.notes.push(format!("No usage from {node}: {}", explain(error)));
            }
            Err(error) => readings.problems.push(format!("The driver on {node} does not answer: {}", explain(error))),
        }
    }
    readings
}

pub fn explain(error: anyhow::Error) -> String {
    match error.downcast_ref() {
        Some(kube::Error::Api(status)) => status.message.clone(),
        _ => error.root_cause().to_string(),
    }
}

/// Returns `None` if the driver is of a release that does not report its usage.
async fn ask(client: &Client, route: &Route, pod: &Pod) -> Result<Option<NodeUsage>> {
    let address = pod.status.as_ref().and_then(|status| status.pod_ip.as_ref()?.parse::<IpAddr>().ok());
    let address = SocketAddr::new(address.context("it has not started")?, HTTP_PORT);
    let text = match route {
        Route::PodAddress(http) => match http.get(format!("http://{address}{USAGE_PATH}")).send().await? {
            response if response.status() == StatusCode::NOT_FOUND => return Ok(None),
            response => response.error_for_status()?.text().await?,
        },
        Route::ApiServer => {
            let (namespace, name) = (pod.namespace().unwrap_or_default(), pod.name_any());
            let url = format!("/api/v1/namespaces/{namespace}/pods/{name}:{HTTP_PORT}/proxy{USAGE_PATH}");
            match client.request_text(Request::get(url).body(Vec::new())?).await {
                // The API server's own 404, for a pod that is gone, has details that name the pod.
                Err(kube::Error::Api(status)) if status.code == 404 && status.details.is_none() => return Ok(None),
                text => text?,
            }
        }
    };
    serde_json::from_str(&text).map(Some).map_err(|error| anyhow!("its answer cannot be read: {error}"))
}

impl Readings {
    fn add(&mut self, node: &str, NodeUsage { mut pools, .. }: NodeUsage) {
        pools.sort_by(|a, b| a.path.cmp(&b.path));
        for pool in pools {
            self.volumes.extend(pool.volumes.into_iter().filter_map(|volume| {
                let usage = Usage { used_bytes: volume.used?, capacity_bytes: volume.capacity };
                Some((Place { node: node.into(), path: volume.path }, usage))
            }));
            let sizes = pool.size.zip(pool.available);
            self.pools.push(Pool {
                node: node.into(),
                path: pool.path.display().to_string(),
                up: pool.up,
                usage: sizes.map(|(size, free)| Usage { used_bytes: size.saturating_sub(free), capacity_bytes: size }),
                trash_bytes: pool.trash_bytes.unwrap_or(0),
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn volumes_and_pools_are_read_and_all_else_is_skipped() {
        let mut readings = Readings::default();
        let volumes = json!([{"path": "/p/n/c", "used": 5, "capacity": 10}, {"path": "/p/n/d", "capacity": 10}]);
        let pool = json!({"path": "/a \"b\",}", "up": true, "size": 1000, "available": 400, "volumes": volumes});
        let usage = json!({"pools": [{"path": "/gone", "up": false}, pool], "ofANewerRelease": 3});
        readings.add("one", serde_json::from_value(usage).unwrap());
        let place = Place { node: "one".into(), path: "/p/n/c".into() };
        assert_eq!(readings.volumes, [(place, Usage { used_bytes: 5, capacity_bytes: 10 })].into());
        let pools: Vec<_> = readings.pools.iter().map(|pool| (&*pool.path, pool.up, pool.usage)).collect();
        let usage = Usage { used_bytes: 600, capacity_bytes: 1000 };
        assert_eq!(pools, [("/a \"b\",}", true, Some(usage)), ("/gone", false, None)]);
    }
}
