//! What the driver's pods say of their volumes and pools, at `/metrics`.

use std::{
    collections::{BTreeMap, HashMap},
    net::{IpAddr, SocketAddr},
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use axum::http::Request;
use futures::future::join_all;
use homelab_api::{
    driver::{HTTP_PORT, POD_SELECTOR},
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
    /// From inside the cluster. It takes no rights.
    PodAddress(reqwest::Client),
    /// From anywhere, with the right to `pods/proxy`.
    ApiServer,
}

#[derive(Clone, Default)]
pub struct Readings {
    pub volumes: HashMap<Place, Usage>,
    pub pools: Vec<Pool>,
    /// Which are missing, and why.
    pub notes: Vec<String>,
    /// The drivers that do not answer.
    pub problems: Vec<String>,
}

/// Only from the driver's namespace, since anyone can give a pod the label.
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
    let answers = join_all(pods.iter().map(|pod| tokio::time::timeout(PATIENCE, scrape(client, route, pod)))).await;
    for (node, answer) in pods.iter().map(node).zip(answers) {
        match answer.unwrap_or_else(|_| Err(anyhow!("it took too long"))) {
            Ok(text) => readings.add(&node, &text),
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

async fn scrape(client: &Client, route: &Route, pod: &Pod) -> Result<String> {
    let address = pod.status.as_ref().and_then(|status| status.pod_ip.as_ref()?.parse::<IpAddr>().ok());
    let address = SocketAddr::new(address.context("it has not started")?, HTTP_PORT);
    Ok(match route {
        Route::PodAddress(http) => {
            let request = http.get(format!("http://{address}/metrics"));
            request.send().await?.error_for_status()?.text().await?
        }
        Route::ApiServer => {
            let (namespace, name) = (pod.namespace().unwrap_or_default(), pod.name_any());
            let url = format!("/api/v1/namespaces/{namespace}/pods/{name}:{HTTP_PORT}/proxy/metrics");
            client.request_text(Request::get(url).body(Vec::new())?).await?
        }
    })
}

impl Readings {
    fn add(&mut self, node: &str, text: &str) {
        // The values of each pool, and of each path in one, by metric.
        let mut subjects: BTreeMap<(String, Option<String>), HashMap<&str, u64>> = BTreeMap::new();
        for (metric, mut labels, value) in text.lines().filter_map(sample) {
            if let Some(pool) = labels.remove("pool") {
                subjects.entry((pool, labels.remove("path"))).or_default().insert(metric, value);
            }
        }
        for ((pool, path), values) in subjects {
            let value = |metric| values.get(metric).copied();
            if let Some(path) = path {
                let place = Place { node: node.into(), path: Path::new(&pool).join(path) };
                let sizes = value("homelab_csi_volume_used_bytes").zip(value("homelab_csi_volume_capacity_bytes"));
                self.volumes
                    .extend(sizes.map(|(used_bytes, capacity_bytes)| (place, Usage { used_bytes, capacity_bytes })));
            } else if let Some(up) = value("homelab_csi_pool_up") {
                let sizes = value("homelab_csi_pool_size_bytes").zip(value("homelab_csi_pool_available_bytes"));
                self.pools.push(Pool {
                    node: node.into(),
                    path: pool,
                    up: up == 1,
                    usage: sizes
                        .map(|(size, free)| Usage { used_bytes: size.saturating_sub(free), capacity_bytes: size }),
                    trash_bytes: value("homelab_csi_trash_bytes").unwrap_or(0),
                });
            }
        }
    }
}

/// Reads `metric{label="value",...} number`.
fn sample(line: &str) -> Option<(&str, HashMap<&str, String>, u64)> {
    let (metric, mut rest) = line.split_once('{')?;
    let mut labels = HashMap::new();
    while !rest.starts_with('}') {
        let (label, quoted) = rest.split_once('=')?;
        // The format's escapes are among JSON's.
        let mut strings = serde_json::Deserializer::from_str(quoted).into_iter();
        labels.insert(label, strings.next()?.ok()?);
        rest = quoted.get(strings.byte_offset()..)?.trim_start_matches(',');
    }
    Some((metric, labels, rest[1..].split_whitespace().next()?.parse::<f64>().ok()? as u64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn volumes_and_pools_are_read_and_all_else_is_skipped() {
        let mut readings = Readings::default();
        let text = r#"# HELP homelab_csi_pool_up Whether {it} is.
homelab_csi_calls_total{method="Probe",code="Ok"} 3
homelab_csi_pool_up{pool="/a \"b\",}"} 1
homelab_csi_pool_size_bytes{pool="/a \"b\",}"} 1e3
homelab_csi_pool_available_bytes{pool="/a \"b\",}"} 400
homelab_csi_pool_up{pool="/gone"} 0
homelab_csi_volume_used_bytes{claim="c",pool="/p",path="/p/n/c"} 5
homelab_csi_volume_capacity_bytes{claim="c",pool="/p",path="/p/n/c"} 10
homelab_csi_volume_capacity_bytes{claim="unmeasured",pool="/p",path="/p/n/d"} 10
homelab_csi_pool_up{pool="/cut
homelab_csi_pool_up{pool="/odd"}
{"#;
        readings.add("one", text);
        let place = Place { node: "one".into(), path: "/p/n/c".into() };
        assert_eq!(readings.volumes, [(place, Usage { used_bytes: 5, capacity_bytes: 10 })].into());
        let pools: Vec<_> = readings.pools.iter().map(|pool| (&*pool.path, pool.up, pool.usage)).collect();
        let usage = Usage { used_bytes: 600, capacity_bytes: 1000 };
        assert_eq!(pools, [("/a \"b\",}", true, Some(usage)), ("/gone", false, None)]);
    }
}
