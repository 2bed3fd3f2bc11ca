//! The VolumeSnapshots that are not ready, or do not go away. The others are left out, since there may be hundreds.

use std::collections::HashMap;

use homelab_api::{
    ObjectName,
    driver::{SnapshotContent, VOLUME_SNAPSHOT},
    summary::{State, Summary, Tier},
};
use kube::api::DynamicObject;

use super::{Trouble, nodes::Nodes};

pub struct Snapshots<'a> {
    /// The driver's contents, by the VolumeSnapshot that each is for.
    pub contents: HashMap<ObjectName, SnapshotContent>,
    /// The claims that the status shows.
    pub claims: &'a [Summary],
    pub nodes: &'a Nodes,
}

impl Snapshots<'_> {
    pub fn summarize(&self, snapshot: &DynamicObject) -> Option<Summary> {
        let (name, status) = (ObjectName::of(snapshot), &snapshot.data["status"]);
        let source = snapshot.data["spec"]["source"]["persistentVolumeClaimName"].as_str();
        let source = source.map(|claim| ObjectName::new(&name.namespace, claim));
        let claim = source.and_then(|source| self.claims.iter().find(|claim| *claim.name() == source));
        let content = self.contents.get(&name);
        let content = content.filter(|it| it.snapshot_uid.is_none() || it.snapshot_uid == snapshot.metadata.uid);
        let place = claim.and_then(|claim| claim.place.as_ref());
        if content.is_none() && place.is_none() {
            return None;
        }
        let delete = format!("kubectl -n {} delete volumesnapshot {}", name.namespace, name.name);
        let error = content.and_then(|it| it.error.as_deref()).or(status["error"]["message"].as_str());
        let is_deleted = snapshot.metadata.deletion_timestamp.is_some();
        let is_ready = status["readyToUse"] == true;
        let node = content.and_then(|content| content.node.as_deref());
        let forget = |node| format!("Bring it back or, if it is gone for good, run kubectl homelab forget {node}");
        let (state, message): Trouble = match (node, error) {
            (Some(node), _) if self.nodes.is_gone(node) => {
                (State::Stalled, format!("its node {node} is not in the cluster. {}", forget(node)))
            }
            _ if is_ready && !is_deleted => return None,
            (Some(node), _) if self.nodes.is_down(node) => {
                (State::Waiting, format!("its node {node} is not Ready. {}", forget(node)))
            }
            _ if is_deleted => {
                let object = content.map_or_else(
                    || format!("-n {} describe volumesnapshot {}", name.namespace, name.name),
                    |content| format!("describe volumesnapshotcontent {}", content.name),
                );
                (State::Waiting, format!("if that takes long, kubectl {object} says why"))
            }
            (_, Some(error)) => (State::Waiting, format!("{error}. It is tried again. To give it up, run {delete}")),
            (None, _) if let Some(content) = content => {
                let what = content.handle.as_ref().map_or("its volume".into(), |id| format!("snapshot {id}"));
                let cure =
                    format!("kubectl homelab snapshots list -A shows what there is. To give it up, run {delete}");
                (State::Waiting, format!("no node has been found that has {what}. {cure}"))
            }
            _ => (State::Waiting, "it is being taken".into()),
        };
        Some(Summary {
            detail: node.map(|node| format!("on {node}")).unwrap_or_default(),
            class: claim.and_then(|claim| claim.class.clone()),
            ..Summary::new(VOLUME_SNAPSHOT, Tier::Claim, &snapshot.metadata, state, vec![message.into()])
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;
    use crate::status::nodes::NodeFacts;

    fn shown(node: Option<&str>, status: Value, is_deleted: bool) -> Option<String> {
        let labels = node.map(|node| json!({homelab_api::driver::SNAPSHOT_NODE_LABEL: node}));
        let reference = json!({"namespace": "n", "name": "s"});
        let spec = json!({"driver": "ours", "source": {"snapshotHandle": "snap-1"}, "volumeSnapshotRef": reference});
        let content = from_value(json!({"metadata": {"name": "c", "labels": labels}, "spec": spec})).unwrap();
        let content = SnapshotContent::of(&content, "ours").unwrap();
        let ready =
            json!({"metadata": {"name": "up"}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}});
        let nodes = Nodes(Some([NodeFacts::of(from_value(ready).unwrap()).unwrap()].into()));
        let snapshots =
            Snapshots { contents: [(content.snapshot.clone(), content)].into(), claims: &[], nodes: &nodes };
        let meta =
            json!({"namespace": "n", "name": "s", "deletionTimestamp": is_deleted.then_some("2026-01-01T00:00:00Z")});
        let summary = snapshots.summarize(&from_value(json!({"metadata": meta, "status": status})).unwrap())?;
        Some(homelab_api::cause::message(&summary.causes))
    }

    #[test]
    fn only_a_stuck_snapshot_is_shown_and_with_its_cure() {
        let ready = || json!({"readyToUse": true});
        assert_eq!(shown(Some("up"), ready(), false), None);
        for (node, status, is_deleted, part) in [
            (Some("gone"), ready(), false, "kubectl homelab forget gone"),
            (Some("gone"), ready(), true, "it is being deleted: its node gone is not in the cluster"),
            (Some("up"), json!({"error": {"message": "no room"}}), false, "no room. It is tried again"),
            (None, json!({}), false, "no node has been found that has snapshot snap-1"),
        ] {
            let message = shown(node, status, is_deleted).unwrap();
            assert!(message.contains(part), "{message}");
        }
    }
}
