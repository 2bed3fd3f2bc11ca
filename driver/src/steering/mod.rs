//! Sends a claim to the node that has its data, or its source.
//!
//! ```text
//! pool ── reporter ── Report (a ConfigMap) ── choice ── the claim's selected node
//!   └─ peers.json: the pools to wait for after a rebuild, when no report is left
//! ```
//!
//! The scheduler places a claim without knowing of either, and changing the claim's selected node moves both the
//! claim and its pod. No refusal here is RESOURCE_EXHAUSTED, upon which csi-provisioner would erase that node again.

mod choice;
mod cluster;
mod lost_claims;
mod ownership;
mod report;
mod reporter;
mod snapshots;

use std::{collections::BTreeSet, sync::Arc};

pub use cluster::Cluster;
use homelab_api::driver::CHOSEN_NODE_ANNOTATION as CHOSEN_NODE;
pub use report::{Report, known_pools};
use tokio::sync::Notify;

use self::choice::{Choice, Situation};
use crate::{
    error::{Error, Result},
    model::{Claim, Source},
    pool::{PeerRecord, Peers},
    store::{LocalData, Store, blocking},
};

pub struct Steering {
    pub cluster: Cluster,
    node_id: String,
    changed: Notify,
}

impl Steering {
    pub fn new(cluster: Cluster, node_id: String) -> Self {
        Self { cluster, node_id, changed: Notify::new() }
    }

    /// Succeeds if this node should provision the claim.
    pub async fn check(&self, store: Arc<Store>, claim: &Claim, local: &LocalData) -> Result<()> {
        let reports = self.cluster.reports().await?;
        let (own, remembered, readable) = blocking(move || Ok(own_pools(&store))).await?;
        match Situation::new(&self.node_id, &reports, &own, &remembered).choose(claim, local) {
            Choice::Here => Ok(()),
            Choice::There(node) => self.send(claim, node, "data").await,
            Choice::Several(nodes) => self.ask(claim, &nodes).await,
            Choice::HereAndMaybe(late) => self.ask_before(claim, &late).await,
            Choice::InMissingPool(Report { id, node, path, .. }) => Err(Error::Refused(format!(
                "the data of {claim} is in a pool that node {node} had at {path}. Mount its disk or, to start empty, \
                 run kubectl homelab forget {id}"
            ))),
            Choice::Nowhere(unreported) => {
                readable.and(check_none_is_missing(claim, &unreported))?;
                tokio::try_join!(self.check_drivers(claim, &reports), self.check_volumes(claim, local)).map(drop)
            }
        }
    }

    /// Sends the claim to the node that has its source, which this node did not find. Succeeds if no other node is
    /// known to have it.
    pub async fn follow(&self, claim: &Claim, source: Source) -> Result<()> {
        let handle = String::from(source);
        let node = match source {
            Source::Volume(_) => self.cluster.volumes(|it| it.handle == handle).await?.pop().and_then(|it| it.node),
            Source::Snapshot(_) => self.cluster.node_of_snapshot(&handle).await?,
        };
        match node.filter(|node| *node != self.node_id) {
            Some(node) => self.send(claim, &node, "source").await,
            None => Ok(()),
        }
    }

    /// Follows the user's choice among several nodes that have data, or asks for one. A choice of any other node is
    /// ignored, so an outdated one cannot lead to an empty volume.
    async fn ask(&self, claim: &Claim, nodes: &BTreeSet<&str>) -> Result<()> {
        let chosen = self.cluster.annotation(claim, CHOSEN_NODE).await?;
        match chosen.as_deref().map(str::trim).filter(|node| nodes.contains(node)) {
            Some(node) if node == self.node_id => Ok(()),
            Some(node) => self.send(claim, node, "data").await,
            None => Err(Error::Refused(format!(
                "nodes {} each have data for {claim}. Choose one by annotating the claim {CHOSEN_NODE}=NODE; the \
                 others keep theirs",
                Vec::from_iter(nodes.iter().copied()).join(" and ")
            ))),
        }
    }

    async fn ask_before(&self, claim: &Claim, late: &Peers) -> Result<()> {
        let (chosen, own) = (self.cluster.annotation(claim, CHOSEN_NODE).await?, &self.node_id);
        let Some((id, node)) = late.first_key_value().filter(|_| chosen.as_deref().map(str::trim) != Some(own)) else {
            return Ok(());
        };
        Err(Error::Refused(format!(
            "node {own} has data for {claim}, but so had pool {id} of node {node}, which has not reported since the \
             cluster was rebuilt. Bring that node back, or take this copy by annotating the claim {CHOSEN_NODE}={own}"
        )))
    }

    /// Fails if a Ready node's driver has not reported yet. That node may have data in a pool that no other pool
    /// remembers, such as one of the original operator's.
    async fn check_drivers(&self, claim: &Claim, reports: &[Report]) -> Result<()> {
        for node in self.cluster.driver_nodes().await? {
            let is_silent = node != self.node_id && reports.iter().all(|report| report.node != node);
            if is_silent && self.cluster.node(&node).await? == Some(true) {
                return Err(Error::Refused(format!(
                    "{claim} would start empty, but node {node} has not yet said what data it has. If its driver does \
                     not start, see why, or leave that node out with the chart's driver.nodeSelector"
                )));
            }
        }
        Ok(())
    }

    /// Looks for an earlier PersistentVolume with the claim's path. This finds data on a node that was lost before it
    /// could report.
    async fn check_volumes(&self, claim: &Claim, local: &LocalData) -> Result<()> {
        let former = self.cluster.volumes(|it| it.path.as_ref().is_some_and(|path| local.path == *path)).await?;
        let Some(volume) = former.into_iter().max_by_key(|volume| volume.created) else { return Ok(()) };
        let Some(node) = volume.node.filter(|node| *node != self.node_id) else { return Ok(()) };
        if self.cluster.node(&node).await?.is_some() {
            return self.send(claim, &node, "data").await;
        }
        Err(Error::Refused(format!(
            "the data of {claim} is on node {node}, which is not in the cluster. Bring the node back, or delete \
             PersistentVolume {} to start empty",
            volume.name
        )))
    }

    /// Sends the claim to another node. It always returns an error, because this node must not provision the claim.
    async fn send(&self, claim: &Claim, node: &str, what: &str) -> Result<()> {
        let outcome = match self.cluster.node(node).await? {
            Some(_) => self.cluster.select_node(claim, node).await.map(|()| "so the claim was sent there".into())?,
            None => format!("which is not in the cluster. Bring it back, or run kubectl homelab forget {node}"),
        };
        Err(Error::Refused(format!("the {what} of {claim} is on node {node}, {outcome}")))
    }
}

/// This node's open pools, what they remember, and whether all of that could be read.
fn own_pools(store: &Store) -> (Peers, PeerRecord, Result<()>) {
    let (mut own, mut all, mut readable) = (Peers::new(), PeerRecord::default(), Ok(()));
    for pool in store.open_pools() {
        own.insert(pool.id, String::new());
        readable = readable.and(pool.peer_record().map(|PeerRecord { peers, shared }| {
            all.peers.extend(peers);
            shared.into_iter().for_each(|(id, marks)| all.shared.entry(id).or_default().extend(marks));
        }));
    }
    (own, all, readable)
}

fn check_none_is_missing(claim: &Claim, unreported: &Peers) -> Result<()> {
    let Some((id, node)) = unreported.first_key_value() else { return Ok(()) };
    Err(Error::Refused(format!(
        "{claim} would start empty, but a pool that was on node {node} has not reported since the cluster was \
         rebuilt, and may have its data. Bring that node back or, if it is gone for good, run kubectl homelab forget {id}"
    )))
}
