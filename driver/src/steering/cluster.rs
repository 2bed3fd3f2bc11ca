//! The driver's calls to the API server.

use std::collections::{BTreeSet, HashSet};

use homelab_api::driver::{NODE_ATTRIBUTE, PATH_ATTRIBUTE, POD_SELECTOR, POOL_REPORT_LABEL};
use k8s_openapi::api::core::v1::{ConfigMap, Node, PersistentVolume, PersistentVolumeClaim, Pod};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, ObjectMeta, Patch, PatchParams},
};
use serde_json::json;

use super::report::Report;
use crate::{
    error::{Error, Result},
    model::{Claim, VolumeId},
};

const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
/// The snapshot controller puts the volume's node in this label.
const SNAPSHOT_NODE: &str = "snapshot.storage.kubernetes.io/managed-by";
/// How many objects are listed at a time. This bounds the memory that a listing takes.
const PAGE: u32 = 100;

/// A connection to the cluster. The reports and the driver's pods are in the client's own namespace.
pub struct Cluster {
    pub client: Client,
    pub driver_name: String,
}

/// One of the driver's PersistentVolumes.
pub struct Volume {
    pub name: String,
    pub handle: String,
    pub node: Option<String>,
    pub path: Option<String>,
    /// Its claim, as `NAMESPACE/NAME`. It is `None` once the volume is Released.
    pub claim: Option<String>,
    pub created: Option<k8s_openapi::jiff::Timestamp>,
}

impl Cluster {
    /// Connects to the cluster that this process runs in. It ignores any kubeconfig, which may be for another cluster.
    pub fn of_this_pod(driver_name: &str) -> Result<Self> {
        let config = kube::Config::incluster().map_err(|_| Error::Refused("this is not running in a pod".into()))?;
        Ok(Self { client: config.try_into().map_err(unavailable)?, driver_name: driver_name.into() })
    }

    /// Those of the driver's PersistentVolumes that are `wanted`.
    pub async fn volumes(&self, wanted: impl Fn(&Volume) -> bool) -> Result<Vec<Volume>> {
        self.scan_volumes(|volume| self.describe(volume).filter(&wanted)).await
    }

    /// Collects what `select` makes of each PersistentVolume in the cluster, whatever its driver.
    pub(super) async fn scan_volumes<T>(&self, select: impl Fn(PersistentVolume) -> Option<T>) -> Result<Vec<T>> {
        let (api, mut found) = (Api::<PersistentVolume>::all(self.client.clone()), Vec::new());
        let mut params = ListParams::default().limit(PAGE);
        loop {
            let page = api.list(&params).await.map_err(unavailable)?;
            found.extend(page.items.into_iter().filter_map(&select));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(found);
            }
        }
    }

    fn describe(&self, volume: PersistentVolume) -> Option<Volume> {
        let released = volume.status.is_some_and(|status| status.phase.as_deref() == Some("Released"));
        let spec = volume.spec?;
        let csi = spec.csi.filter(|csi| csi.driver == self.driver_name)?;
        let (mut attributes, claim) = (csi.volume_attributes.unwrap_or_default(), spec.claim_ref.unwrap_or_default());
        Some(Volume {
            name: volume.metadata.name?,
            handle: csi.volume_handle,
            node: attributes.remove(NODE_ATTRIBUTE),
            path: attributes.remove(PATH_ATTRIBUTE),
            claim: (!released).then(|| [claim.namespace, claim.name].map(Option::unwrap_or_default).join("/")),
            created: volume.metadata.creation_timestamp.map(|time| time.0),
        })
    }

    /// The volumes that a claim has now. The others hold kept data, for a claim that may come back.
    pub async fn claimed(&self) -> Result<HashSet<VolumeId>> {
        let volumes = self.volumes(|volume| volume.claim.is_some()).await?;
        Ok(volumes.iter().filter_map(|volume| volume.handle.parse().ok()).collect())
    }

    /// Removes a PersistentVolume and its finalizers. Its node's provisioner is not involved, so the data is not
    /// touched.
    pub async fn drop_volume(&self, name: &str) -> Result<()> {
        let api = Api::<PersistentVolume>::all(self.client.clone());
        or_gone(api.delete(name, &Default::default()).await)?;
        let patch = Patch::Merge(json!({"metadata": {"finalizers": null}}));
        or_gone(api.patch_metadata(name, &PatchParams::default(), &patch).await)
    }

    pub async fn node_of_snapshot(&self, handle: &str) -> Result<Option<String>> {
        let kind = GroupVersionKind::gvk("snapshot.storage.k8s.io", "v1", "VolumeSnapshotContent");
        let api = Api::<DynamicObject>::all_with(self.client.clone(), &ApiResource::from_gvk(&kind));
        let contents = api.list(&ListParams::default()).await.map_err(unavailable)?;
        let mut contents = contents.into_iter().filter(|content| content.data["status"]["snapshotHandle"] == handle);
        Ok(contents.find_map(|content| content.labels().get(SNAPSHOT_NODE).cloned()))
    }

    /// Whether the node is Ready, or `None` if the cluster has no such node.
    pub async fn node(&self, name: &str) -> Result<Option<bool>> {
        let node = Api::<Node>::all(self.client.clone()).get_opt(name).await.map_err(unavailable)?;
        Ok(node.map(|node| {
            let mut conditions = node.status.and_then(|status| status.conditions).into_iter().flatten();
            conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
        }))
    }

    /// The nodes that are to run the driver, whether or not it has started there.
    pub async fn driver_nodes(&self) -> Result<BTreeSet<String>> {
        let api = Api::<Pod>::default_namespaced(self.client.clone());
        let pods = api.list(&ListParams::default().labels(POD_SELECTOR)).await.map_err(unavailable)?;
        Ok(pods.into_iter().filter_map(|pod| pod.spec?.node_name).collect())
    }

    pub async fn annotation(&self, claim: &Claim, key: &str) -> Result<Option<String>> {
        Ok(self.claim_metadata(claim).await?.and_then(|metadata| metadata.annotations?.remove(key)))
    }

    /// The metadata of the claim that has this name now, if there is one.
    pub(super) async fn claim_metadata(&self, claim: &Claim) -> Result<Option<ObjectMeta>> {
        let live = self.claims(claim).get_metadata_opt(claim.name.as_str()).await.map_err(unavailable)?;
        Ok(live.map(|live| live.metadata))
    }

    /// Changes the claim's selected node, which moves both the claim and its pod.
    pub async fn select_node(&self, claim: &Claim, node: &str) -> Result<()> {
        let patch = Patch::Merge(json!({"metadata": {"annotations": {SELECTED_NODE: node}}}));
        let patched = self.claims(claim).patch_metadata(claim.name.as_str(), &PatchParams::default(), &patch).await;
        patched.map(drop).map_err(unavailable)
    }

    fn claims(&self, claim: &Claim) -> Api<PersistentVolumeClaim> {
        Api::namespaced(self.client.clone(), claim.namespace.as_str())
    }

    pub async fn reports(&self) -> Result<Vec<Report>> {
        let params = ListParams::default().labels(&format!("{POOL_REPORT_LABEL}={}", self.driver_name));
        Ok(self.maps().list(&params).await.map_err(unavailable)?.iter().filter_map(Report::decode).collect())
    }

    pub async fn publish(&self, report: &Report) -> Result<()> {
        let (params, map) = (PatchParams::apply("homelab-csi").force(), report.encode(&self.driver_name));
        self.maps().patch_metadata(&report.name(), &params, &Patch::Apply(map)).await.map(drop).map_err(unavailable)
    }

    pub async fn withdraw(&self, report: &Report) -> Result<()> {
        or_gone(self.maps().delete(&report.name(), &Default::default()).await)
    }

    fn maps(&self) -> Api<ConfigMap> {
        Api::default_namespaced(self.client.clone())
    }
}

fn or_gone<T>(outcome: kube::Result<T>) -> Result<()> {
    match outcome {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        outcome => outcome.map(drop).map_err(unavailable),
    }
}

fn unavailable(cause: kube::Error) -> Error {
    let cause = anyhow::Error::from(cause);
    Error::Unavailable(format!("cannot ask the API server about other nodes' data: {cause:#}"))
}
