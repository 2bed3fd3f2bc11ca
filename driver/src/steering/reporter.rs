//! Keeps this node's reports true, and its pools' memory of their peers.

use std::{sync::Arc, time::Duration};

use super::{Steering, report::Report};
use crate::{
    error::{Error, Result},
    store::{Store, blocking},
};

/// How soon a new peer, or data that was put there by hand, is noticed.
const ROUND: Duration = Duration::from_secs(15);
/// Lets one report cover a burst of calls.
const PAUSE: Duration = Duration::from_millis(500);
const RETRY: Duration = Duration::from_secs(2);

impl Steering {
    /// Has the next round start now.
    pub fn pools_changed(&self) {
        self.changed.notify_one();
    }

    /// Never returns.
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
                // Its disk has moved to another node.
                reports.iter().any(|other| other.id == report.id && other.node != report.node && !other.forgotten)
            } else {
                // This node had another name.
                own.iter().any(|own| own.id == report.id) && self.cluster.node(&report.node).await?.is_none()
            };
            if is_outdated {
                self.cluster.withdraw(report).await?;
            }
        }
        outcome
    }
}

/// Trouble with one pool, or with a pool that takes no writes, must not keep any report back.
fn build_reports(store: &Store, node: &str, reports: &[Report]) -> (Vec<Report>, Result<()>) {
    let (mut own, mut outcome) = (Vec::new(), Ok(()));
    for pool in store.open_pools() {
        outcome = outcome.and(Report::of(&pool, node).and_then(|report| {
            let (report, before) = (own.push_mut(report), pool.peer_record()?);
            let now = report.memory(reports, before.clone());
            report.peers.clone_from(&now.peers);
            if now == before { Ok(()) } else { pool.save_peer_record(&now) }
        }));
    }
    (own, outcome)
}
