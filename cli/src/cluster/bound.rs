//! Where the data of an existing claim is. Its PersistentVolume says so, and no node needs to be asked.

use anyhow::Result;
use homelab_api::driver::{NODE_ATTRIBUTE, PATH_ATTRIBUTE, SIZE_ENFORCED_ATTRIBUTE};
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use kube::Api;

use super::Installation;
use crate::names::FullName;

pub struct Bound {
    pub node: String,
    pub path: String,
}

impl Installation {
    /// The name of the claim's PersistentVolume, of whichever driver, if the claim exists and is bound.
    pub async fn volume_name(&self, claim: &FullName) -> Result<Option<String>> {
        let claims = Api::<PersistentVolumeClaim>::namespaced(self.client.clone(), &claim.namespace);
        // Anyone can write any volume's name into a claim, so it counts only once Kubernetes has bound the two.
        let bound_to = |claim: PersistentVolumeClaim| {
            claim.status?.phase.filter(|phase| phase == "Bound").and(claim.spec?.volume_name)
        };
        Ok(self.request(claims.get_opt(&claim.name)).await?.and_then(bound_to))
    }

    /// Returns `None` if there is no such claim, if it is not bound, or if its volume is not this driver's.
    pub async fn bound(&self, claim: &FullName) -> Result<Option<Bound>> {
        let Some(name) = self.volume_name(claim).await? else { return Ok(None) };
        let volume = self.request(Api::<PersistentVolume>::all(self.client.clone()).get_opt(&name)).await?;
        Ok(volume.and_then(|volume| {
            let mut attributes = volume.spec?.csi?.volume_attributes?;
            // The driver's name can be changed, so its volumes are known by their attributes.
            attributes.get(SIZE_ENFORCED_ATTRIBUTE)?;
            Some(Bound { node: attributes.remove(NODE_ATTRIBUTE)?, path: attributes.remove(PATH_ATTRIBUTE)? })
        }))
    }
}
