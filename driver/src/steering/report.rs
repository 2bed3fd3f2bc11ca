//! What a pool tells the cluster, as one ConfigMap. It stays there while the pool's node is down.

use std::{collections::BTreeMap, path::Path};

use homelab_api::driver::POOL_REPORT_LABEL;
use k8s_openapi::{ByteString, api::core::v1::ConfigMap};
use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{
    error::Result,
    model::Claim,
    pool::{PeerRecord, Peers, Pool},
};

const HEAD: &str = "pool.json";
const MARKS: &str = "marks";

/// A hash that stands for a path with data, or for a claim for which data waits. 100,000 of them fit in a ConfigMap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mark(pub u64);

impl Mark {
    pub fn data_at(path: &Path) -> Self {
        Self::of(path.as_os_str().as_encoded_bytes())
    }

    /// The mark of a claim. It differs from that of any path, because a claim does not start with a slash.
    pub fn waiting_for(claim: &Claim) -> Self {
        Self::of(claim.to_string().as_bytes())
    }

    fn of(text: &[u8]) -> Self {
        Self(Uuid::new_v5(&Uuid::NAMESPACE_URL, text).as_u64_pair().0)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub id: Uuid,
    pub node: String,
    pub path: String,
    /// The pools that this one remembers. They are reported so that a node which is new since a rebuild waits for them
    /// too.
    pub peers: Peers,
    /// Whether an administrator has said that the pool is gone for good. If it does come back, its own report replaces
    /// this one.
    pub forgotten: bool,
    /// The marks of the pool's data, sorted.
    #[serde(skip)]
    pub marks: Vec<Mark>,
}

impl Report {
    /// Builds a pool's report. This reads the disk, so it blocks.
    pub fn of(pool: &Pool, node: &str) -> Result<Self> {
        let mut marks: Vec<_> = pool.waiting().claims()?.iter().map(Mark::waiting_for).collect();
        pool.inventory(|path| marks.push(Mark::data_at(&path)))?;
        marks.sort_unstable();
        marks.dedup();
        let (path, peers) = (pool.root.path().display().to_string(), pool.peer_record().unwrap_or_default().peers);
        Ok(Self { id: pool.id, node: node.into(), path, peers, forgotten: false, marks })
    }

    pub fn has(&self, mark: Mark) -> bool {
        self.marks.binary_search(&mark).is_ok()
    }

    /// Works out what this report's pool should remember about other pools from now on.
    pub fn next_peer_record(&self, reports: &[Self], mut before: PeerRecord) -> PeerRecord {
        let mut peers = known_pools(reports, &before.peers);
        peers.remove(&self.id);
        for other in reports.iter().filter(|other| peers.contains_key(&other.id)) {
            let both = self.marks.iter().filter(|mark| other.has(**mark));
            before.shared.insert(other.id, both.map(|mark| mark.0).collect());
        }
        before.shared.retain(|id, marks| peers.contains_key(id) && !marks.is_empty());
        PeerRecord { peers, shared: before.shared }
    }

    /// The ConfigMap's name. It includes the node, because a copy of a pool has the same id.
    pub fn name(&self) -> String {
        let node = Uuid::new_v5(&Uuid::NAMESPACE_DNS, self.node.as_bytes()).as_fields().0;
        format!("homelab-pool-{}-{node:08x}", self.id.simple())
    }

    pub fn encode(&self, driver_name: &str) -> ConfigMap {
        let labels = BTreeMap::from([(POOL_REPORT_LABEL.into(), driver_name.into())]);
        let marks = ByteString(self.marks.iter().flat_map(|mark| mark.0.to_be_bytes()).collect());
        ConfigMap {
            metadata: ObjectMeta { name: Some(self.name()), labels: Some(labels), ..ObjectMeta::default() },
            data: Some([(HEAD.into(), serde_json::json!(self).to_string())].into()),
            binary_data: Some([(MARKS.into(), marks)].into()),
            immutable: None,
        }
    }

    /// Reads a report from its ConfigMap. A pool whose report cannot be read counts as not having reported, and so is
    /// waited for.
    pub fn decode(map: &ConfigMap) -> Option<Self> {
        let mut report: Self = serde_json::from_str(map.data.as_ref()?.get(HEAD)?).ok()?;
        let marks = map.binary_data.as_ref().and_then(|data| data.get(MARKS)).map_or(&[][..], |marks| &marks.0);
        report.marks = marks.as_chunks().0.iter().map(|bytes| Mark(u64::from_be_bytes(*bytes))).collect();
        (map.metadata.name == Some(report.name())).then_some(report)
    }
}

/// Lists every pool that is part of this cluster or was part of the one before, unless it was forgotten.
pub fn known_pools(reports: &[Report], remembered: &Peers) -> Peers {
    let (forgotten, current): (Vec<_>, Vec<_>) = reports.iter().partition(|report| report.forgotten);
    let mut pools = remembered.clone();
    for (id, node) in current.iter().flat_map(|report| &report.peers) {
        pools.entry(*id).or_insert_with(|| node.clone());
    }
    pools.retain(|id, _| forgotten.iter().all(|report| report.id != *id));
    pools.extend(current.iter().map(|report| (report.id, report.node.clone())));
    pools
}
