//! Finds data of which only a PersistentVolume knows, because its node never reported to this cluster. That happens if
//! the node was lost early, or if the PersistentVolumes were restored without the reports.

use std::{collections::BTreeSet, path::Path, sync::Arc};

use kube::Api;

use super::{Steering, watch::watch};
use crate::{
    error::{Error, Result},
    model::Claim,
    pool::Report,
};

/// The nodes that the driver's PersistentVolumes name. While each has a report, no claim needs a listing of them.
#[derive(Default)]
pub struct VolumeNodes {
    names: BTreeSet<String>,
    is_complete: bool,
}

impl Steering {
    pub(super) async fn keep_volume_nodes(self: Arc<Self>) {
        let seen = |volume| self.volume_nodes.lock().names.extend(self.cluster.describe(volume).and_then(|it| it.node));
        watch(Api::all(self.cluster.client.clone()), None, seen).await;
    }

    /// Fails if a PersistentVolume has this path on a node without a report.
    pub(super) async fn check_unreported(&self, claim: &Claim, path: &Path, reports: &[Report]) -> Result<()> {
        let has_reported = |node: &String| reports.iter().any(|report| report.node == *node);
        {
            let mut nodes = self.volume_nodes.lock();
            if nodes.is_complete && nodes.names.iter().all(has_reported) {
                return Ok(());
            }
            // The listing puts back those that still have volumes.
            nodes.names.retain(has_reported);
            nodes.is_complete = false;
        }
        let listing = self.cluster.volumes(|volume| {
            self.volume_nodes.lock().names.extend(volume.node.clone());
            volume.path.as_ref().is_some_and(|it| path == it) && !volume.node.iter().all(has_reported)
        });
        let former = listing.await?.pop();
        self.volume_nodes.lock().is_complete = true;
        former.map_or(Ok(()), |volume| {
            Err(Error::Refused(format!(
                "the data of {claim} is on node {}, which has not reported to this cluster. Bring the node back, or \
                 delete PersistentVolume {} to start empty",
                volume.node.unwrap_or_default(),
                volume.name
            )))
        })
    }
}
