//! The pools that the cluster knows of. Each reports in a ConfigMap, which stays after its node and its pod are gone.

use std::collections::{BTreeMap, BTreeSet};

use homelab_api::{driver::PoolHealth, summary::Place};
use k8s_openapi::api::core::v1::ConfigMap;
use serde::Deserialize;

#[derive(Deserialize)]
struct Report {
    id: String,
    node: String,
    /// The other pools that this one remembers, with their nodes. After a rebuild, only this tells of a late node.
    #[serde(default)]
    peers: BTreeMap<String, String>,
    #[serde(default)]
    forgotten: bool,
    #[serde(default)]
    away: bool,
    #[serde(default)]
    path: String,
    #[serde(default)]
    problems: Vec<String>,
}

fn decode(maps: &[ConfigMap]) -> Vec<Report> {
    maps.iter().filter_map(|map| serde_json::from_str(map.data.as_ref()?.get("pool.json")?).ok()).collect()
}

/// What the pools of one node, or of all, say is wrong with them, each as a sentence with its cure.
pub fn problems(maps: &[ConfigMap], node: Option<&str>) -> BTreeSet<String> {
    let reports = decode(maps).into_iter().filter(|it| !it.forgotten && node.is_none_or(|node| it.node == node));
    reports.flat_map(|report| report.problems).collect()
}

/// Adds to the health of a node's pools what their reports say.
pub fn add_to_health(maps: &[ConfigMap], node: &str, pools: &mut [PoolHealth]) {
    for report in decode(maps).iter().filter(|it| !it.forgotten && it.node == node) {
        if let Some(pool) = pools.iter_mut().find(|pool| pool.id.as_ref() == Some(&report.id)) {
            pool.add_report(report.away, &report.problems);
        }
    }
}

/// The node, path and id of each pool that has not been forgotten. A pool that moves takes its report along.
pub fn places(maps: &[ConfigMap]) -> Vec<(Place, String)> {
    let reports = decode(maps).into_iter().filter(|it| !it.forgotten);
    reports.map(|it| (Place { node: it.node, path: it.path.into() }, it.id)).collect()
}

/// Describes each pool that last reported from this node, and is not among the `ids` that the node has now. Each text
/// is to follow the node's name.
pub fn lost_on(maps: &[ConfigMap], node: &str, ids: &[&str]) -> Vec<String> {
    let lost = decode(maps).into_iter().filter(|it| !it.forgotten && it.node == node && !ids.contains(&&*it.id));
    let describe = |Report { id, path, .. }| {
        format!(
            "no longer has the pool {id} that it had at {path}. Mount its disk or, if that is gone for good, run \
             kubectl homelab forget {node} --delete-claims"
        )
    };
    lost.map(describe).collect()
}

/// The nodes that have no driver and may still hold data, because a pool that was on them has been neither forgotten
/// nor found on a node that has one.
pub fn nodes_out_of_reach(maps: &[ConfigMap], has_driver: impl Fn(&str) -> bool) -> BTreeSet<String> {
    let reports = decode(maps);
    let current = || reports.iter().filter(|report| !report.forgotten);
    let mut pools: BTreeMap<_, _> = current().flat_map(|report| &report.peers).collect();
    pools.extend(current().map(|report| (&report.id, &report.node)));
    for settled in reports.iter().filter(|report| report.forgotten || has_driver(&report.node)) {
        pools.remove(&settled.id);
    }
    pools.into_values().filter(|node| !has_driver(node)).cloned().collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn missing(reports: &[Value]) -> Vec<String> {
        let map = |report: &Value| serde_json::from_value(json!({"data": {"pool.json": report.to_string()}})).unwrap();
        nodes_out_of_reach(&reports.iter().map(map).collect::<Vec<_>>(), |node| node == "here").into_iter().collect()
    }

    #[test]
    fn a_pool_counts_until_it_is_forgotten_or_found_elsewhere() {
        let remembering = json!({"id": "a", "node": "here", "peers": {"b": "gone"}});
        let left_behind = json!({"id": "b", "node": "gone"});
        assert_eq!(missing(&[remembering.clone(), json!("damaged")]), ["gone"]);
        assert_eq!(missing(std::slice::from_ref(&left_behind)), ["gone"]);
        assert!(missing(&[remembering.clone(), json!({"id": "b", "node": "gone", "forgotten": true})]).is_empty());
        assert!(missing(&[remembering, json!({"id": "b", "node": "here"}), left_behind]).is_empty());
    }
}
