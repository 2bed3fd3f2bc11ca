//! The volumes that claims have on this node. A pool cannot name a volume that it has lost, and does not know which of
//! its volumes are only kept data, so the metrics ask the cluster.

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::{sync::Mutex, time::timeout};

use super::metrics::TIMEOUT;
use crate::steering::Steering;

/// How long a listing is used again.
const FRESH: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub struct Claimed {
    /// The claim, as `NAMESPACE/NAME`.
    pub claim: String,
    pub handle: String,
    pub path: PathBuf,
}

pub struct Claims {
    steering: Arc<Steering>,
    node: String,
    last: Mutex<Option<(Instant, Arc<[Claimed]>)>>,
}

impl Claims {
    pub fn new(steering: Arc<Steering>, node: String) -> Self {
        Self { steering, node, last: Mutex::default() }
    }

    /// While the API server does not answer, this is the last listing, if there was one.
    pub(super) async fn list(&self) -> Option<Arc<[Claimed]>> {
        let mut last = self.last.lock().await;
        let listing = self.steering.cluster.volumes(|volume| volume.node.as_ref() == Some(&self.node));
        if last.as_ref().is_none_or(|(time, _)| time.elapsed() > FRESH)
            && let Ok(Ok(volumes)) = timeout(TIMEOUT, listing).await
        {
            let claimed = volumes.into_iter().filter_map(|volume| {
                // A volume that is Available has no claim yet, and so has an empty name here.
                let claim = volume.claim.filter(|claim| claim != "/")?;
                Some(Claimed { claim, handle: volume.handle, path: volume.path.unwrap_or_default().into() })
            });
            *last = Some((Instant::now(), claimed.collect()));
        }
        last.as_ref().map(|(_, claimed)| claimed.clone())
    }
}
