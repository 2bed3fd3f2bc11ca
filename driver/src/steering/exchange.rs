//! One pool's exchange with the cluster: what it learns from the other pools' reports, and what it publishes. Nothing
//! here does any I/O.
//!
//! Each pool keeps the last report of every other pool on its own disk, and publishes it again in a cluster that lacks
//! it. So the knowledge of which copy is current outlives the cluster, and the disk that has that copy.

use std::collections::{BTreeSet, HashSet};

use uuid::Uuid;

use super::report::known_reports;
use crate::{
    model::{CopyId, Mark},
    pool::{CopyKind, DataCopy, Edition, PeerRecord, Report},
};

/// How many former ids and nodes a pool lists.
const FORMERLY_KEPT: usize = 8;

pub struct Exchange {
    /// What the pool is to remember. It must be saved before `own` is published.
    pub record: PeerRecord,
    pub own: Report,
    /// Whether the pool is an older copy of itself, so that none of its data may be used.
    pub is_rolled_back: bool,
    /// Other pools' reports that the cluster lacks, or has an older state of.
    pub republish: Vec<Report>,
    pub withdraw: Vec<Report>,
}

/// `own` has the pool's id, node, path and copies, and the copies that its volumes have superseded.
pub fn exchange(mut own: Report, before: &PeerRecord, cluster: &[Report]) -> Exchange {
    let mut others = merge(cluster, before);
    let last = others.iter().position(|it| it.is_same_pool(&own)).map(|position| others.remove(position));
    let previous = before.own.as_ref().map(|(edition, _)| edition);
    if let Some(newer) = last.as_ref().filter(|last| previous.is_some_and(|it| it.serial < last.serial)) {
        let problems = vec![format!(
            "Pool {} on node {} is an older copy of itself, so its volumes are not served. Put the right disk back. \
             To go on with the older data, run kubectl homelab new-pool-id {1} --pool {0}",
            own.path, own.node
        )];
        let own = Report { problems, away: true, remembered: false, ..newer.clone() };
        let (republish, withdraw) = Default::default();
        return Exchange { record: before.clone(), own, is_rolled_back: true, republish, withdraw };
    }

    own.formerly.clone_from(&before.formerly);
    let has_moved = previous.filter(|it| it.id != own.id || it.node != own.node);
    own.formerly.splice(..0, has_moved.cloned());
    own.formerly.truncate(FORMERLY_KEPT);
    own.serial = previous.map(|it| it.serial).or(last.as_ref().map(|it| it.serial)).unwrap_or(0);
    let digest = digest(&own.copies);
    let has_changed = before.own.as_ref().is_none_or(|(_, known)| *known != digest);
    // A clone of this pool believes that it is this pool, moved. A higher serial shows that there are two.
    let is_denied = others.iter().any(|other| other.replaces(&own)) || last.as_ref().is_some_and(|it| it.forgotten);
    own.serial = own.serial.saturating_add((has_changed || has_moved.is_some() || is_denied).into());

    // Outdated reports are read first, because they may be the only ones to know that a copy was superseded.
    own.superseded.extend(before.superseded.iter().chain(others.iter().chain(&last).flat_map(|it| &it.superseded)));
    others.push(own.clone());
    let mut others = known_reports(others);
    others.retain(|other| !other.is_same_pool(&own));
    let existing: HashSet<_> = others.iter().chain([&own]).flat_map(|it| &it.copies).map(|copy| copy.id).collect();
    own.superseded.retain(|id| existing.contains(id));
    own.peers =
        others.iter().filter(|it| !it.forgotten && it.id != own.id).map(|it| (it.id, it.node.clone())).collect();
    let twins = others.iter().filter(|it| it.id == own.id && !it.forgotten);
    own.problems = twins.map(|twin| twin_problem(&own, twin)).collect();

    let is_known = |report: &Report| others.iter().chain([&own]).any(|it| it.is_same_pool(report));
    let withdraw = cluster.iter().filter(|report| !is_known(report)).cloned().collect();
    let republish = others.iter().filter(|it| !cluster.contains(it)).cloned().collect();
    let record = PeerRecord {
        peers: own.peers.clone(),
        shared: Default::default(),
        own: Some((Edition { id: own.id, node: own.node.clone(), serial: own.serial }, digest)),
        formerly: own.formerly.clone(),
        superseded: own.superseded.clone(),
        reports: others.into_iter().map(as_remembered).collect(),
    };
    Exchange { record, own, is_rolled_back: false, republish, withdraw }
}

/// The newest report of each pool, from the cluster or from memory.
fn merge(cluster: &[Report], before: &PeerRecord) -> Vec<Report> {
    let mut reports = cluster.to_vec();
    for memory in &before.reports {
        let is_newer = |seen: &Report| {
            seen.serial < memory.serial
                || (seen.serial == memory.serial && seen.remembered && memory.forgotten && !seen.forgotten)
        };
        match reports.iter_mut().find(|seen| seen.is_same_pool(memory)) {
            Some(seen) if is_newer(seen) => *seen = memory.clone(),
            Some(_) => {}
            None => reports.push(memory.clone()),
        }
    }
    // The first release remembered only each pool's node, and the paths at which both pools had data.
    for (&id, node) in &before.peers {
        if reports.iter().all(|report| report.id != id) {
            let copies =
                before.shared.get(&id).into_iter().flatten().map(|mark| DataCopy::unknown(id, *mark)).collect();
            reports.push(Report { id, node: node.clone(), remembered: true, copies, ..Report::default() });
        }
    }
    reports.sort_by(|a, b| (a.id, &a.node).cmp(&(b.id, &b.node)));
    reports
}

/// Leaves out what changes without a change to the pool, so that a disk at rest is not written to.
fn as_remembered(report: Report) -> Report {
    let (peers, superseded, measures, problems) = Default::default();
    Report { remembered: true, away: false, peers, superseded, measures, problems, ..report }
}

/// A hash of the copies that the driver has made or adopted. Other data comes and goes without its knowledge.
fn digest(copies: &[DataCopy]) -> Uuid {
    let known = copies.iter().filter(|copy| copy.kind != CopyKind::Unknown);
    let bytes = known.flat_map(|copy| [copy.mark.0, copy.id.0, copy.kind as u64]).flat_map(u64::to_be_bytes);
    Uuid::new_v5(&Uuid::NAMESPACE_OID, &bytes.collect::<Vec<_>>())
}

fn twin_problem(own: &Report, twin: &Report) -> String {
    format!(
        "The pools on nodes {} and {} have the same id, so one is a copy of the other. If {0} has the copy, run \
         kubectl homelab new-pool-id {0} --pool {}. If {1} no longer has its pool, run kubectl homelab forget {1}",
        own.node, twin.node, own.path
    )
}

/// The copies of `own` that claims have used apart from a copy in another pool, each with that pool's node. Neither
/// copy has all that was written.
pub fn forks<'a>(own: &'a Report, reports: &'a [Report]) -> Vec<(CopyId, &'a str)> {
    let superseded: BTreeSet<_> = reports.iter().chain([own]).flat_map(|it| &it.superseded).collect();
    let is_current = |copy: &&DataCopy| copy.kind == CopyKind::Kept && !superseded.contains(&copy.id);
    let rival = |mark: Mark, id: CopyId| {
        let mut others = reports.iter().filter(|other| other.is_live() && !other.is_same_pool(own));
        others.find(|other| other.copies_at(mark).filter(is_current).any(|it| it.id != id))
    };
    own.copies.iter().filter(is_current).filter_map(|it| Some((it.id, &*rival(it.mark, it.id)?.node))).collect()
}
