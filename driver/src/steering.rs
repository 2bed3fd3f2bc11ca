//! Sends a claim to the node that has its data, or its source.
//!
//! The scheduler places a claim without knowing of either. PersistentVolumes and VolumeSnapshotContents say where
//! they are, and changing the claim's selected node moves both the claim and its pod.

use std::collections::HashSet;

use k8s_openapi::api::core::v1::{CSIPersistentVolumeSource, Node, PersistentVolume, PersistentVolumeClaim};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams},
};
use serde_json::json;

use crate::{
    error::{Error, Result},
    model::{Claim, Source, VolumeId},
    store::Prospect,
};

pub const PATH_ATTRIBUTE: &str = "path";
pub const NODE_ATTRIBUTE: &str = "node";
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
/// The snapshot controller puts the volume's node in this label.
const SNAPSHOT_NODE: &str = "snapshot.storage.kubernetes.io/managed-by";

pub struct Steering {
    pub client: Client,
    pub driver_name: String,
    pub node_id: String,
}

impl Steering {
    /// Succeeds if this node should provision the claim.
    pub async fn check(&self, claim: &Claim, prospect: &Prospect) -> Result<()> {
        let volumes = self.volumes().await?;
        let former = volumes
            .iter()
            .filter(|volume| attribute(volume, PATH_ATTRIBUTE).is_some_and(|path| prospect.path == *path));
        let Some(volume) = former.max_by_key(|volume| volume.creation_timestamp()) else { return Ok(()) };
        let Some(node) = attribute(volume, NODE_ATTRIBUTE).filter(|node| *node != self.node_id) else { return Ok(()) };
        self.send(claim, node, "data").await?;
        if prospect.has_data {
            // The disk is here now: the node was renamed, or the disk was moved.
            return Ok(());
        }
        Err(Error::Refused(format!(
            "the data of {claim} is on node {node}, which is not in the cluster. Bring the node back, or delete \
             PersistentVolume {} to start empty",
            volume.name_any()
        )))
    }

    /// For a source that this node did not find. Succeeds unless another node is known to have it.
    pub async fn follow(&self, claim: &Claim, source: Source) -> Result<()> {
        let handle = String::from(source);
        let node = match source {
            Source::Volume(_) => {
                let volumes = self.volumes().await?;
                let volume = volumes.iter().find(|volume| csi(volume).is_some_and(|csi| csi.volume_handle == handle));
                volume.and_then(|volume| attribute(volume, NODE_ATTRIBUTE)).map(ToOwned::to_owned)
            }
            Source::Snapshot(_) => {
                let kind = ApiResource::from_gvk(&GroupVersionKind::gvk(
                    "snapshot.storage.k8s.io",
                    "v1",
                    "VolumeSnapshotContent",
                ));
                let contents =
                    Api::<DynamicObject>::all_with(self.client.clone(), &kind).list(&ListParams::default()).await;
                let mut contents = contents
                    .map_err(unavailable)?
                    .into_iter()
                    .filter(|content| content.data["status"]["snapshotHandle"] == handle);
                contents.find_map(|content| content.labels().get(SNAPSHOT_NODE).cloned())
            }
        };
        let Some(node) = node.filter(|node| *node != self.node_id) else { return Ok(()) };
        self.send(claim, &node, "source").await?;
        Err(Error::Refused(format!("the source of {claim} is on node {node}, which is not in the cluster")))
    }

    /// The volumes that a claim has now. The others hold kept data, for a claim that may come back.
    pub async fn claimed(&self) -> Result<HashSet<VolumeId>> {
        let released = |volume: &&PersistentVolume| {
            volume.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Released"))
        };
        let volumes = self.volumes().await?;
        Ok(volumes
            .iter()
            .filter(|volume| !released(volume))
            .filter_map(|volume| csi(volume)?.volume_handle.parse().ok())
            .collect())
    }

    /// Fails once the claim is on its way, and succeeds if there is no such node. The failure is never
    /// RESOURCE_EXHAUSTED, upon which csi-provisioner would erase the selected node again.
    async fn send(&self, claim: &Claim, node: &str, what: &str) -> Result<()> {
        if Api::<Node>::all(self.client.clone()).get_metadata_opt(node).await.map_err(unavailable)?.is_none() {
            return Ok(());
        }
        let claims = Api::<PersistentVolumeClaim>::namespaced(self.client.clone(), claim.namespace.as_str());
        let patch = Patch::Merge(json!({"metadata": {"annotations": {SELECTED_NODE: node}}}));
        claims.patch_metadata(claim.name.as_str(), &PatchParams::default(), &patch).await.map_err(unavailable)?;
        Err(Error::Refused(format!("the {what} of {claim} is on node {node}, so the claim was sent there")))
    }

    async fn volumes(&self) -> Result<Vec<PersistentVolume>> {
        let all = Api::<PersistentVolume>::all(self.client.clone())
            .list(&ListParams::default())
            .await
            .map_err(unavailable)?;
        Ok(all.into_iter().filter(|volume| csi(volume).is_some_and(|csi| csi.driver == self.driver_name)).collect())
    }
}

fn csi(volume: &PersistentVolume) -> Option<&CSIPersistentVolumeSource> {
    volume.spec.as_ref()?.csi.as_ref()
}

fn attribute<'a>(volume: &'a PersistentVolume, key: &str) -> Option<&'a str> {
    csi(volume)?.volume_attributes.as_ref()?.get(key).map(String::as_str)
}

fn unavailable(cause: kube::Error) -> Error {
    let cause = anyhow::Error::from(cause);
    Error::Unavailable(format!("cannot ask the API server about other nodes' data: {cause:#}"))
}
