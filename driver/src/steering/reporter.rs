//! Keeps this node's reports up to date, and each of its pools' record of the other pools.

use std::{sync::Arc, time::Duration};

use super::{Steering, report::Report};
use crate::{
    error::{Error, Result},
    store::{Store, blocking},
};

/// The time between rounds, and so how soon a new pool or data that was put there by hand is noticed.
const ROUND: Duration = Duration::from_secs(15);
/// The least time between rounds, which lets one report cover a burst of calls.
const PAUSE: Duration = Duration::from_millis(500);
const RETRY: Duration = Duration::from_secs(2);

impl Steering {
    /// Starts the next round now.
    pub fn pools_changed(&self) {
        self.changed.notify_one();
    }

    /// Reports in rounds for as long as the driver runs.
    pub async fn keep_reporting(self: Arc<Self>, store: Arc<Store>) {
        let mut last_problem = None;
        loop {
            let round = tokio::time::timeout(ROUND * 4, self.round(store.clone())).await;
            let round = round.unwrap_or_else(|_| Err(Error::Unavailable("it took too long".into())));
            let problem = round.err().map(|error| error.to_string());
            if let Some(problem) = problem.as_ref().filter(|_| problem != last_problem) {
                tracing::warn!("cannot report this node's pools: {problem}");
            }
            last_problem = problem;
            tokio::time::sleep(PAUSE).await;
            let wait = if last_problem.is_some() { RETRY } else { ROUND };
            let _ = tokio::time::timeout(wait, self.changed.notified()).await;
        }
    }

    async fn round(&self, store: Arc<Store>) -> Result<()> {
        let (reports, node) = (Arc::new(self.cluster.reports().await?), self.node_id.clone());
        let seen = reports.clone();
        let (own, mut outcome) = blocking(move || Ok(build_reports(&store, &node, &seen))).await?;
        for report in own.iter().filter(|report| !reports.contains(report)) {
            outcome = outcome.and(self.cluster.publish(report).await);
        }
        for report in reports.iter().filter(|report| own.iter().all(|own| own.name() != report.name())) {
            let is_outdated = if report.node == self.node_id {
                // The report is outdated if its disk has moved to another node.
                reports.iter().any(|other| other.id == report.id && other.node != report.node && !other.forgotten)
            } else {
                // The report is outdated if it was made under this node's former name.
                own.iter().any(|own| own.id == report.id) && self.cluster.node(&report.node).await?.is_none()
            };
            if is_outdated {
                self.cluster.withdraw(report).await?;
            }
        }
        outcome
    }
}

/// Builds the report of each open pool, and returns the first error beside them. A pool that fails or is read-only does
/// not hold back any other report.
fn build_reports(store: &Store, node: &str, reports: &[Report]) -> (Vec<Report>, Result<()>) {
    let (mut own, mut outcome) = (Vec::new(), Ok(()));
    for pool in store.open_pools() {
        outcome = outcome.and(Report::of(&pool, node).and_then(|report| {
            let (report, before) = (own.push_mut(report), pool.peer_record()?);
            let now = report.next_peer_record(reports, before.clone());
            report.peers.clone_from(&now.peers);
            if now == before { Ok(()) } else { pool.save_peer_record(&now) }
        }));
    }
    (own, outcome)
}
