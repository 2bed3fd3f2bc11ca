//! Volumes whose PersistentVolume was bound to another claim than the one that it was made for. A volume populator
//! does that, and so does an administrator who moves a kept volume to another namespace.

use std::sync::Arc;

use k8s_openapi::api::core::v1::PersistentVolumeClaim;

use super::Steering;
use crate::{
    error::{Error, Result},
    model::{Claim, Source},
    pool::Record,
    store::{NewVolume, Store},
};

/// The name of the claim's PersistentVolume, unless that was made for this claim, and so is named after its UID.
pub fn foreign_volume(claim: &PersistentVolumeClaim) -> Option<&str> {
    let (name, uid) = (claim.spec.as_ref()?.volume_name.as_ref()?, claim.metadata.uid.as_ref()?);
    let is_bound = claim.status.as_ref()?.phase.as_deref() == Some("Bound");
    (is_bound && !name.ends_with(uid)).then_some(name)
}

impl Steering {
    /// Notes in the volume's record which claim has it, if the volume is on this node.
    pub(super) async fn note_binding(&self, store: &Arc<Store>, claim: &Claim, volume: &str) -> Result<()> {
        let volume =
            self.cluster.volume(volume).await?.filter(|it| it.node.as_ref().is_none_or(|it| *it == self.node_id));
        let Some(id) = volume.and_then(|volume| volume.handle.parse().ok()) else { return Ok(()) };
        let (claim, reports) = (claim.clone(), self.cluster.reports().await?);
        store.run(store.route_to(Source::Volume(id)), move |store| store.rebind(id, &claim, &reports)).await?;
        self.pools_changed();
        Ok(())
    }

    /// Fails if a claim other than `claim` is Bound to the data of `record`.
    pub(super) async fn check_is_free(&self, claim: &Claim, record: &Record) -> Result<()> {
        if let Some(holder) = &record.holder {
            // An administrator may have written a PersistentVolume of another name for the same volume.
            let rebound = match &record.bound_to {
                Some(other) => self.cluster.claim(other).await?.and_then(|other| other.spec?.volume_name),
                None => None,
            };
            for name in [&holder.request].into_iter().chain(&rebound) {
                let volume = self.cluster.volume(name).await?.filter(|volume| volume.handle == holder.id.to_string());
                if let Some(other) =
                    volume.and_then(|it| it.claim).filter(|it| ![&claim.to_string(), "/"].contains(&&**it))
                {
                    return Err(Error::Refused(format!(
                        "the path of {claim} has the data of claim {other}, which is Bound to PersistentVolume {name}. \
                         Give {claim} another name, or delete claim {other} and make it again, which moves its data to \
                         its own path"
                    )));
                }
            }
        }
        Ok(())
    }

    /// Makes the data of `record` free for `claim`. If another claim had it last, it is left waiting for that one.
    pub(super) async fn release(
        &self,
        store: &Arc<Store>,
        new: &NewVolume,
        claim: &Claim,
        record: Option<&Arc<Record>>,
    ) -> Result<()> {
        let Some(record) = record.cloned() else { return Ok(()) };
        self.check_is_free(claim, &record).await?;
        if record.bound_to.is_some() {
            store.for_request(new, move |store, new| store.hand_over(new, &record)).await?;
            self.pools_changed();
        }
        Ok(())
    }
}
