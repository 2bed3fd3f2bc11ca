//! What the metrics need from the cluster. A pool cannot name a volume that it has lost, does not know which of its
//! volumes are only kept data, and cannot tell by itself that it is a copy of another pool.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use homelab_api::driver::PoolHealth;
use tokio::{sync::Mutex, time::timeout};

use crate::{
    error::Result,
    pool::Report,
    steering::{Steering, known_reports},
};

/// How long a listing is used again.
const FRESH: Duration = Duration::from_secs(30);
/// How long a listing may take. Together with a reading of the pools, it is less than Prometheus waits.
const PATIENCE: Duration = Duration::from_secs(4);

pub struct ClusterView {
    steering: Arc<Steering>,
    node: String,
    last: Mutex<Option<(Instant, Arc<Listing>)>>,
}

/// What the cluster knows of this node.
#[derive(Debug)]
pub struct Listing {
    pub claimed: Vec<Claimed>,
    /// The reports of this node's pools, without their copies.
    reports: Vec<Report>,
    /// Whether each pool, by its node and path, is on a node without a driver, and so cannot speak for itself.
    pub out_of_reach: BTreeMap<(String, String), bool>,
}

/// A volume that has a claim.
#[derive(Debug)]
pub struct Claimed {
    /// The claim, as `NAMESPACE/NAME`.
    pub claim: String,
    pub handle: String,
    pub path: PathBuf,
}

impl ClusterView {
    pub fn new(steering: Arc<Steering>, node: String) -> Self {
        Self { steering, node, last: Mutex::default() }
    }

    /// While the API server does not answer, this is the last listing, if there was one.
    pub(super) async fn listing(&self) -> Option<Arc<Listing>> {
        let mut last = self.last.lock().await;
        if last.as_ref().is_none_or(|(time, _)| time.elapsed() > FRESH)
            && let Ok(Ok(listing)) = timeout(PATIENCE, self.list()).await
        {
            *last = Some((Instant::now(), Arc::new(listing)));
        }
        last.as_ref().map(|(_, listing)| listing.clone())
    }

    async fn list(&self) -> Result<Listing> {
        let cluster = &self.steering.cluster;
        let volumes = cluster.volumes(|volume| volume.node.as_ref() == Some(&self.node));
        let (volumes, reports, drivers) = tokio::try_join!(volumes, cluster.reports(), cluster.driver_nodes())?;
        let reports = known_reports(reports);
        let reach = |it: &Report| ((it.node.clone(), it.path.clone()), !drivers.contains(&it.node));
        let out_of_reach = reports.iter().filter(|report| !report.forgotten).map(reach).collect();
        let claimed = volumes.into_iter().filter_map(|volume| {
            // A volume that is Available has no claim yet, and so has an empty name here.
            let claim = volume.claim.filter(|claim| claim != "/")?;
            Some(Claimed { claim, handle: volume.handle, path: volume.path.unwrap_or_default().into() })
        });
        let own = reports.into_iter().filter(|report| report.node == self.node && !report.forgotten);
        let reports = own.map(|it| Report { copies: Vec::new(), ..it }).collect();
        Ok(Listing { claimed: claimed.collect(), reports, out_of_reach })
    }
}

impl Listing {
    pub fn report_of(&self, pool: &PoolHealth) -> Option<&Report> {
        self.reports.iter().find(|report| pool.id == Some(report.id.to_string()))
    }
}
