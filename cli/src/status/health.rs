//! Whether a claim's volume has its data, going by what its driver has just seen, and the cure if it has not.

use homelab_api::{
    ObjectName,
    driver::{Fault, FaultKind, POD_SELECTOR, PoolHealth, Verdict},
    summary::{Place, State},
};

use super::{
    Trouble,
    nodes::Nodes,
    usage::{Answer, Readings},
};

/// One of the driver's PersistentVolumes.
#[derive(Clone)]
pub struct Volume {
    pub handle: String,
    pub place: Place,
    /// The claim that it is Bound to.
    pub claim: Option<ObjectName>,
}

/// Returns `None` only if the volume's driver has seen its data.
pub fn of_volume(claim: &ObjectName, volume: &Volume, readings: &Readings, nodes: &Nodes) -> Option<Trouble> {
    let (Volume { handle, place, .. }, holder) = (volume, readings.holder_of(&volume.handle, &volume.place));
    // A PersistentVolume that was written by hand need not name its node.
    let Some(node) = Some(&*place.node).filter(|node| !node.is_empty()).or(holder) else {
        return Some((State::Unknown, "no driver has seen its data, and its PersistentVolume names no node".into()));
    };
    let stalled = |message| Some((State::Stalled, message));
    let unknown = |message| Some((State::Unknown, message));
    let make_again = make_again(node, claim);
    let verdict = match readings.answers.get(node) {
        Some(Answer::Checked(pools)) => Some(Verdict::of(pools, handle, &place.path)),
        _ => None,
    };
    let has_left = nodes.is_gone(node) || matches!(verdict, Some(Verdict::NotHeld)) || is_away(verdict);
    if let Some(other) = holder.filter(|other| has_left && *other != node) {
        return stalled(format!(
            "its disk is now in node {other}, and a volume cannot leave node {node}. To make the claim again with its \
             data, run kubectl homelab forget {node} --delete-claims"
        ));
    }
    if nodes.is_gone(node) {
        return stalled(format!("its node {node} is not in the cluster. {}", cure_of_node(node)));
    }
    match (verdict, readings.answers.get(node)) {
        (Some(Verdict::Seen), _) => None,
        (Some(Verdict::Unchecked), _) => unknown(format!(
            "the driver on {node} did not get to it in time, because its pool is large or slow. To check every volume, \
             run kubectl homelab doctor --node {node}"
        )),
        (Some(Verdict::NotHeld), _) => stalled(format!(
            "its volume no longer holds {} on {node}: the disk was replaced, the record was removed, or another claim \
             took the data. To make the claim again, run {make_again}",
            place.path.display()
        )),
        (Some(Verdict::Pool(pool, fault)), _) => Some((
            if fault.kind == FaultKind::Hung { State::Unknown } else { State::Stalled },
            format!("its pool {}", of_pool(node, pool, fault, &readings.namespace)),
        )),
        (Some(Verdict::Volume(Fault { kind, message })), _) => stalled(match kind {
            FaultKind::Missing => format!("on {node}, {message}. Put it back or, to give it up, run {make_again}"),
            FaultKind::Replaced => format!(
                "on {node}, {message}. Put the original back or, to make the claim again with what is there, run \
                 {make_again}"
            ),
            FaultKind::Damaged => format!(
                "on {node}, {message}. The data is untouched. If the record cannot be read by any release, remove it, \
                 run {}, and then {make_again}",
                restart(&readings.namespace, node)
            ),
            _ => format!("on {node}, {message}. Run kubectl homelab doctor --node {node}"),
        }),
        (None, Some(Answer::Older)) => unknown(format!(
            "the driver on {node} is of an older release, which does not check volumes. Upgrade the chart with helm"
        )),
        (None, Some(Answer::Silent(why))) => unknown(why.clone()),
        (None, _) => unknown(readings.unlisted.clone().unwrap_or_else(|| {
            format!("no driver runs on {node}. Run kubectl -n {} describe daemonset", readings.namespace)
        })),
    }
}

fn is_away(verdict: Option<Verdict>) -> bool {
    matches!(verdict, Some(Verdict::Pool(_, fault)) if fault.kind == FaultKind::Away)
}

/// A pool's fault and its cure, as a text that starts with the pool's path.
pub fn of_pool(node: &str, pool: &PoolHealth, Fault { kind, message }: &Fault, namespace: &str) -> String {
    let path = pool.path.display();
    let cure = match kind {
        FaultKind::Refused => return format!("{path} on {node} cannot be used. {message}"),
        FaultKind::Away => format!(
            "Mount the disk and run {}. If it is gone for good, mount its replacement and run kubectl homelab forget \
             {node} --delete-claims",
            restart(namespace, node)
        ),
        FaultKind::ReadOnly => "Run dmesg on the node to see why, repair the filesystem, and restart the node".into(),
        FaultKind::Hung => "Run dmesg on the node, and check the disk or the server behind it".into(),
        _ => format!("Run kubectl homelab doctor --node {node}"),
    };
    format!("{path} on {node} cannot be used: {message}. {cure}")
}

pub fn cure_of_node(node: &str) -> String {
    format!("Bring it back or, if it is gone for good, run kubectl homelab forget {node} --delete-claims")
}

pub fn make_again(node: &str, claim: &ObjectName) -> String {
    format!("kubectl homelab forget {node} --claim {claim} --delete-claims")
}

fn restart(namespace: &str, node: &str) -> String {
    format!("kubectl -n {namespace} delete pod -l {POD_SELECTOR} --field-selector spec.nodeName={node}")
}
