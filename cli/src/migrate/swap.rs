//! Giving a claim a CSI volume. Neither a volume's source nor a claim's volume can change, so the claim is made
//! again, and the driver adopts the data.

use std::{fmt::Debug, time::Duration};

use anyhow::{Context, Result, bail};
use homelab_api::{
    ObjectName,
    job::{End, pod_label},
};
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{PersistentVolume, PersistentVolumeClaim, Pod},
    storage::v1::StorageClass,
};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams, PostParams, Preconditions},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::volumes::Volume;

pub const NOTE: &str = "homelab.mortenolsen.pro/migration";
/// A finalizer that keeps the old claim's name taken, so that no StatefulSet makes a new claim before the data is
/// ready.
const HOLD: &str = "homelab.mortenolsen.pro/migration";
const PATIENCE: Duration = Duration::from_secs(600);
const COPYING: Duration = Duration::from_secs(7 * 24 * 3600);

/// Writes the note on the old volume. The same write sets its policy to Retain, because its claim is about to be
/// deleted.
pub async fn note(client: &Client, volume: &Volume) -> Result<()> {
    let patch = json!({
        "metadata": {"annotations": {NOTE: json!(volume.note).to_string()}},
        "spec": {"persistentVolumeReclaimPolicy": "Retain"},
    });
    let volumes = Api::<PersistentVolume>::all(client.clone());
    Ok(volumes.patch(&volume.name, &PatchParams::default(), &Patch::Merge(patch)).await.map(drop)?)
}

pub async fn run(client: &Client, volume: &Volume) -> Result<()> {
    let (name, note) = (volume.claim(), &volume.note);
    let claims = Api::<PersistentVolumeClaim>::namespaced(client.clone(), &name.namespace);
    if let Some(class) = &note.class {
        let classes = Api::<StorageClass>::all(client.clone());
        if let Some(live) = classes.get_opt(&class.name_any()).await?.filter(|it| it.provisioner != class.provisioner) {
            delete(&classes, &live).await?;
        }
        create(&classes, class).await?;
    }
    if let Some(old) = claims.get_opt(&name.name).await?.filter(|live| live.uid().as_ref() == Some(&note.former_uid)) {
        retire(client, &claims, &old, volume).await?;
    }
    let class = |claim: &PersistentVolumeClaim| claim.spec.as_ref()?.storage_class_name.clone();
    until(PATIENCE, "the old claim has not gone", async || {
        create(&claims, &note.claim).await?;
        let live = claims.get_opt(&name.name).await?.filter(|live| live.metadata.deletion_timestamp.is_none());
        let Some(live) = live else { return Ok(false) };
        if class(&live) == class(&note.claim) {
            // If a StatefulSet made the claim before we did, it lacks the annotations that name the node.
            let mut annotations = note.claim.annotations().clone();
            annotations.retain(|key, _| !live.annotations().contains_key(key));
            if !annotations.is_empty() {
                let patch = Patch::Merge(json!({"metadata": {"annotations": annotations}}));
                claims.patch(&name.name, &PatchParams::default(), &patch).await?;
            }
            return Ok(true);
        }
        if is_bound(&live) {
            bail!("something made the claim again in its former class. Scale its workload to 0 and delete that claim");
        }
        delete(&claims, &live).await.map(|()| false)
    })
    .await?;
    for pod in &note.pods {
        create(&Api::namespaced(client.clone(), &name.namespace), pod).await?;
    }
    let why = "the new claim is not bound; its Events say why";
    until(PATIENCE, why, async || Ok(is_bound(&claims.get(&name.name).await?))).await?;
    let volumes = Api::<PersistentVolume>::all(client.clone());
    delete(&volumes, &volumes.get(&volume.name).await?).await?;
    until(PATIENCE, "the old volume has not gone", async || Ok(volumes.get_opt(&volume.name).await?.is_none())).await
}

fn is_bound(claim: &PersistentVolumeClaim) -> bool {
    claim.spec.as_ref().is_some_and(|spec| spec.volume_name.is_some())
}

/// The pods that are on a node with this claim.
pub async fn users(client: &Client, claim: &ObjectName) -> Result<Vec<Pod>> {
    let mut pods = Api::<Pod>::namespaced(client.clone(), &claim.namespace).list(&ListParams::default()).await?.items;
    pods.retain(|pod| {
        let volumes = pod.spec.iter().filter(|spec| spec.node_name.is_some()).flat_map(|spec| &spec.volumes).flatten();
        volumes.filter_map(|it| it.persistent_volume_claim.as_ref()).any(|it| it.claim_name == claim.name)
    });
    Ok(pods)
}

/// Deletes the old claim, stops its pods and moves its data if need be. No pod can start on a claim that is being
/// deleted, so nothing writes to the data after the last pod has ended.
async fn retire(
    client: &Client,
    claims: &Api<PersistentVolumeClaim>,
    old: &PersistentVolumeClaim,
    volume: &Volume,
) -> Result<()> {
    let (name, note) = (volume.claim(), &volume.note);
    let change = async |list: &str| {
        let patch = Patch::Strategic(json!({"metadata": {"uid": note.former_uid, list: [HOLD]}}));
        claims.patch(&name.name, &PatchParams::default(), &patch).await
    };
    if old.metadata.deletion_timestamp.is_none() {
        change("finalizers").await?;
        delete(claims, old).await?;
    }
    let pods = Api::<Pod>::namespaced(client.clone(), &name.namespace);
    until(PATIENCE, "its pods have not stopped", async || {
        let users = users(client, &name).await?;
        for pod in users.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none()) {
            delete(&pods, pod).await?;
        }
        Ok(users.is_empty())
    })
    .await?;
    if let Some((node, pool)) = note.node.as_ref().zip(note.pool.as_ref()) {
        finish(client, &volume.driver.take_in(node, &note.path, pool, &name)?).await?;
    }
    match change("$deleteFromPrimitiveList/finalizers").await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        changed => Ok(changed.map(drop)?),
    }
}

/// Runs a Job, or goes on waiting for it, and removes it however it ends.
async fn finish(client: &Client, wanted: &Job) -> Result<()> {
    let name = ObjectName::of(wanted);
    let (jobs, mut failure) = (Api::<Job>::namespaced(client.clone(), &name.namespace), None);
    create(&jobs, wanted).await?;
    until(COPYING, "the data is still being moved", async || {
        let live = jobs.get(&name.name).await?;
        let Some(end) = End::of(&live) else { return Ok(false) };
        if !end.succeeded {
            let (pods, (key, value)) = (Api::<Pod>::namespaced(client.clone(), &name.namespace), pod_label(&live));
            failure =
                Some(end.failure(pods.list(&ListParams::default().labels(&format!("{key}={value}"))).await?.items));
        }
        delete(&jobs, &live).await.map(|()| true)
    })
    .await?;
    failure.map_or(Ok(()), |why| bail!("the data cannot be put into the pool: {why}"))
}

async fn until(limit: Duration, otherwise: &str, mut done: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !done().await? {
        if start.elapsed() > limit {
            bail!("{otherwise}");
        }
        sleep(Duration::from_millis(200)).await;
    }
    Ok(())
}

/// Makes an object, unless one of that name exists.
async fn create<K: Resource + Clone + Debug + Serialize + DeserializeOwned>(api: &Api<K>, object: &K) -> Result<()> {
    match api.create(&PostParams::default(), object).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
        made => made.map(drop).with_context(|| format!("cannot make {}", object.name_any())),
    }
}

/// Deletes this very object, if it is still there.
async fn delete<K: Resource + Clone + Debug + DeserializeOwned>(api: &Api<K>, object: &K) -> Result<()> {
    let params = DeleteParams::background().preconditions(Preconditions { uid: object.uid(), resource_version: None });
    match api.delete(&object.name_any(), &params).await {
        Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => Ok(()),
        deleted => deleted.map(drop).with_context(|| format!("cannot delete {}", object.name_any())),
    }
}
