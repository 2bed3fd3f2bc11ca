//! Sends a returning claim to the node that has its data.
//!
//! The scheduler places a new claim without knowing of kept data. The PersistentVolume of the claim's former
//! life says where that data is, and changing the claim's selected node moves both the claim and its pod.

use k8s_openapi::api::core::v1::{Node, PersistentVolume, PersistentVolumeClaim};
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, Patch, PatchParams},
};
use serde_json::json;

use crate::{
    error::{Error, Result},
    model::Claim,
    store::Prospect,
};

pub const PATH_ATTRIBUTE: &str = "path";
pub const NODE_ATTRIBUTE: &str = "node";
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

pub struct Steering {
    pub client: Client,
    pub driver_name: String,
    pub node_id: String,
}

impl Steering {
    /// Succeeds if this node should provision the claim. The failure is never RESOURCE_EXHAUSTED, upon which
    /// csi-provisioner would erase the selected node again.
    pub async fn check(&self, claim: &Claim, prospect: &Prospect) -> Result<()> {
        let volumes = Api::<PersistentVolume>::all(self.client.clone()).list(&ListParams::default()).await;
        let volumes = volumes.map_err(unavailable)?;
        let former = volumes.iter().filter_map(|volume| Some((volume, self.node_of(volume, prospect)?)));
        let Some((volume, node)) = former.max_by_key(|(volume, _)| volume.creation_timestamp()) else { return Ok(()) };
        if node == self.node_id {
            return Ok(());
        }
        let exists = Api::<Node>::all(self.client.clone()).get_metadata_opt(node).await.map_err(unavailable)?.is_some();
        if exists {
            let claims = Api::<PersistentVolumeClaim>::namespaced(self.client.clone(), claim.namespace.as_str());
            let patch = Patch::Merge(json!({"metadata": {"annotations": {SELECTED_NODE: node}}}));
            claims.patch_metadata(claim.name.as_str(), &PatchParams::default(), &patch).await.map_err(unavailable)?;
            Err(Error::Refused(format!("the data of {claim} is on node {node}, so the claim was sent there")))
        } else if prospect.has_data {
            // The disk is here now: the node was renamed, or the disk was moved.
            Ok(())
        } else {
            Err(Error::Refused(format!(
                "the data of {claim} is on node {node}, which is not in the cluster. Bring the node back, or delete \
                 PersistentVolume {} to start empty",
                volume.name_any()
            )))
        }
    }

    /// The node of a volume of ours at the same path.
    fn node_of<'a>(&self, volume: &'a PersistentVolume, prospect: &Prospect) -> Option<&'a str> {
        let source = volume.spec.as_ref()?.csi.as_ref().filter(|source| source.driver == self.driver_name)?;
        let attributes = source.volume_attributes.as_ref()?;
        (prospect.path == *attributes.get(PATH_ATTRIBUTE)?).then_some(attributes.get(NODE_ATTRIBUTE)?)
    }
}

fn unavailable(cause: kube::Error) -> Error {
    let cause = anyhow::Error::from(cause);
    Error::Unavailable(format!("cannot find out whether another node has the claim's data: {cause:#}"))
}
