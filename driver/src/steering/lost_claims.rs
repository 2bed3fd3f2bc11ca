//! Finds the claims that have lost their PersistentVolume, as `forget` leaves them.

use homelab_api::labels::SELECTED_NODE;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::{Api, ResourceExt, api::ListParams};

use super::Cluster;
use crate::error::{Error, Result};

const PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";

impl Cluster {
    /// The driver's Lost claims that were on this node, each as `NAMESPACE/NAME` with the name of its former volume.
    pub async fn lost_claims(&self, node: &str) -> Result<Vec<(String, String)>> {
        let api = Api::<PersistentVolumeClaim>::all(self.client.clone());
        let claims = api.list(&ListParams::default()).await;
        let claims = claims.map_err(|cause| Error::Unavailable(format!("cannot list the claims: {cause}")))?;
        let describe = |claim: PersistentVolumeClaim| {
            let has = |key, value: &str| claim.annotations().get(key).is_some_and(|found| found == value);
            let is_lost = claim.status.as_ref()?.phase.as_deref() == Some("Lost");
            let name = format!("{}/{}", claim.namespace()?, claim.name_any());
            let is_wanted = is_lost && has(PROVISIONER, &self.driver_name) && has(SELECTED_NODE, node);
            Some((name, claim.spec?.volume_name?)).filter(|_| is_wanted)
        };
        Ok(claims.into_iter().filter_map(describe).collect())
    }
}
