//! The pools that the cluster knows of. Each reports in a ConfigMap, which stays after its node and its pod are gone.

use std::collections::{BTreeMap, BTreeSet};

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
}

/// The nodes that have no driver and may still hold data, because a pool that was on them has been neither forgotten
/// nor found on a node that has one.
pub fn nodes_out_of_reach(maps: &[ConfigMap], has_driver: impl Fn(&str) -> bool) -> BTreeSet<String> {
    let decode = |map: &ConfigMap| serde_json::from_str::<Report>(map.data.as_ref()?.get("pool.json")?).ok();
    let reports: Vec<_> = maps.iter().filter_map(decode).collect();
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
