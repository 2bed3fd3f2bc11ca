//! Keeps each VolumeSnapshotContent with the node that has its snapshot.
//!
//! A node's csi-snapshotter sees only the contents that are labelled with that node, and the snapshot controller labels
//! only those that it makes itself, once. One that was written by hand, or whose disk is now in another node, would
//! otherwise never become ready, and could never be deleted.

use std::{sync::Arc, time::Duration};

use homelab_api::driver::{SNAPSHOT_CONTENT, SNAPSHOT_NODE_LABEL, SnapshotContent, VOLUME_SNAPSHOT};
use kube::{
    Api,
    api::{DeleteParams, DynamicObject, ListParams, Patch, PatchParams, Preconditions},
};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Cluster, Steering};
use crate::{
    error::{Error, Result},
    model::{SnapshotId, Source},
    store::Store,
};

const ROUND: Duration = Duration::from_secs(10);
/// The time between rounds while snapshots are switched off.
const IDLE_ROUND: Duration = Duration::from_secs(60);
const PAGE: u32 = 50;

impl Steering {
    /// Looks after the contents in rounds, for as long as the driver runs.
    pub async fn keep_snapshots_placed(self: Arc<Self>, store: Arc<Store>) {
        let mut last_problem = None;
        loop {
            let round = self.place_snapshots(&store).await;
            let wait = if matches!(round, Ok(false)) { IDLE_ROUND } else { ROUND };
            let problem = round.err().map(|error| error.to_string());
            if let Some(problem) = problem.as_ref().filter(|_| problem != last_problem) {
                tracing::warn!("{problem}");
            }
            last_problem = problem;
            tokio::time::sleep(wait).await;
        }
    }

    /// Returns whether snapshots are switched on.
    async fn place_snapshots(&self, store: &Arc<Store>) -> Result<bool> {
        let selector = format!("{SNAPSHOT_NODE_LABEL}!={}", self.node_id);
        let Some(contents) = self.cluster.snapshot_contents(Some(&selector)).await? else { return Ok(false) };
        for content in contents.iter().filter(|it| it.is_deleted && it.node.is_none() && !it.is_confirmed) {
            // No node has taken it on, so none would let it go. It stands for no data that a deletion would remove.
            self.cluster.patch_content(&content.name, json!({"metadata": {"finalizers": null}})).await?;
        }
        if contents.is_empty() {
            return Ok(true);
        }
        let own = in_own_pools(store, contents).await;
        let reports = if own.is_empty() { Vec::new() } else { self.cluster.reports().await? };
        for (content, pool) in own {
            // A copy of the pool on another node has the snapshot too, and the two must not take it from each other.
            let is_there = |node: &String| reports.iter().any(|it| it.id == pool && it.node == *node && it.is_live());
            if !content.node.as_ref().is_some_and(is_there) {
                self.cluster
                    .patch_content(&content.name, json!({"metadata": {"labels": {SNAPSHOT_NODE_LABEL: self.node_id}}}))
                    .await?;
                tracing::info!(content = content.name, "took on a VolumeSnapshotContent whose snapshot is here");
            }
        }
        Ok(true)
    }
}

/// The contents whose snapshots are on this node, each with the id of its pool. A pool that hangs is passed over.
async fn in_own_pools(store: &Arc<Store>, contents: Vec<SnapshotContent>) -> Vec<(SnapshotContent, Uuid)> {
    let mut own = Vec::new();
    for content in contents {
        let Some(id) = content.handle.as_ref().and_then(|handle| handle.parse::<SnapshotId>().ok()) else { continue };
        let home = store.open_pools().find(|pool| pool.knows(Source::Snapshot(id)));
        let Some(path) = home.map(|pool| pool.root.path().to_owned()) else { continue };
        // A command may have deleted the snapshot.
        if let Ok(Some(pool)) = store.on_pool(&path, move |pool| Ok(pool.snapshots.get(id)?.map(|_| pool.id))).await {
            own.push((content, pool));
        }
    }
    own
}

impl Cluster {
    /// The driver's contents that match a label selector. It is `None` if snapshots are switched off, in which case
    /// their kind does not exist or the driver may not list it.
    pub async fn snapshot_contents(&self, labels: Option<&str>) -> Result<Option<Vec<SnapshotContent>>> {
        let mut params = ListParams { label_selector: labels.map(Into::into), ..ListParams::default().limit(PAGE) };
        let mut found = Vec::new();
        loop {
            let page = match self.contents().list(&params).await {
                Err(kube::Error::Api(status)) if matches!(status.code, 403 | 404) => return Ok(None),
                page => page.map_err(failed)?,
            };
            found.extend(page.items.iter().filter_map(|it| SnapshotContent::of(it, &self.driver_name)));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(Some(found));
            }
        }
    }

    /// Removes the objects of a snapshot that no node has. The VolumeSnapshot goes too, because the snapshot controller
    /// would otherwise fill it with a new snapshot of whatever its claim holds by then.
    pub async fn drop_snapshot(&self, content: &SnapshotContent) -> Result<()> {
        // A csi-snapshotter that still runs somewhere must not take this for the word to delete data.
        self.patch_content(&content.name, json!({"spec": {"deletionPolicy": "Retain"}})).await?;
        if content.snapshot_uid.is_some() {
            let (client, name) = (self.client.clone(), &content.snapshot);
            let api = Api::<DynamicObject>::namespaced_with(client, &name.namespace, &VOLUME_SNAPSHOT.resource());
            let this_one = Preconditions { uid: content.snapshot_uid.clone(), resource_version: None };
            unless_gone(api.delete(&name.name, &DeleteParams::default().preconditions(this_one)).await)?;
        }
        unless_gone(self.contents().delete(&content.name, &DeleteParams::default()).await)?;
        self.patch_content(&content.name, json!({"metadata": {"finalizers": null}})).await
    }

    async fn patch_content(&self, name: &str, patch: Value) -> Result<()> {
        unless_gone(self.contents().patch(name, &PatchParams::default(), &Patch::Merge(patch)).await)
    }

    fn contents(&self) -> Api<DynamicObject> {
        Api::all_with(self.client.clone(), &SNAPSHOT_CONTENT.resource())
    }
}

/// A conflict means that another object has the name by now.
fn unless_gone<T>(outcome: kube::Result<T>) -> Result<()> {
    match outcome {
        Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => Ok(()),
        outcome => outcome.map(drop).map_err(failed),
    }
}

fn failed(cause: kube::Error) -> Error {
    Error::Unavailable(format!("cannot read or change the snapshots' objects: {:#}", anyhow::Error::from(cause)))
}
