//! Asks the cluster whether anything still holds a volume's data.

use std::path::Path;

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};

use super::Cluster;
use crate::{error::Result, pool::Record};

/// Kubernetes puts this annotation on a claim once it has a volume.
const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";

impl Cluster {
    /// Names the claim or the PersistentVolume that holds the data of `record`, which is at `path`, if any does.
    pub async fn owner_of(&self, record: &Record, path: &Path) -> Result<Option<String>> {
        // A claim has its data a moment before it has a PersistentVolume, so the claim must be looked for first.
        // csi-provisioner ends the name of each request with the claim's UID.
        if let Some(claim) = &record.claim
            && let Some(PersistentVolumeClaim { metadata, .. }) = self.claim(claim).await?
        {
            let is_holder =
                record.holder.as_ref().zip(metadata.uid).is_some_and(|(it, uid)| it.request.ends_with(&uid));
            // A claim that has no volume yet is going to adopt the data, and would otherwise start empty.
            let is_pending = !metadata.annotations.unwrap_or_default().contains_key(BIND_COMPLETED);
            if is_holder || (is_pending && !record.aside) {
                return Ok(Some(format!("claim {claim}")));
            }
        }
        let handle = record.holder.as_ref().map(|holder| holder.id.to_string());
        Ok(self.scan_volumes(|volume| name_if_it_holds(volume, handle.as_deref(), path)).await?.pop())
    }
}

/// A PersistentVolume holds data by its handle unless it is Released. One of another provisioner, such as the
/// original operator's, holds it by its path while it is Bound.
fn name_if_it_holds(volume: PersistentVolume, handle: Option<&str>, path: &Path) -> Option<String> {
    let (spec, phase) = (volume.spec?, volume.status.and_then(|status| status.phase).unwrap_or_default());
    let has_handle = spec.csi.is_some_and(|csi| Some(&*csi.volume_handle) == handle);
    let on_host = spec.host_path.map(|source| source.path).or(spec.local.map(|source| source.path));
    let has_path = on_host.is_some_and(|on_host| Path::new(&on_host).starts_with(path));
    let holds = (has_handle && phase != "Released") || (has_path && phase == "Bound");
    holds.then(|| format!("PersistentVolume {}", volume.metadata.name.unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use axum::{Router, http::StatusCode, routing::get};
    use serde_json::{Value, json};

    use super::*;

    const HANDLE: &str = "2c04d0e8742d51e787d268cb19e75e57-0000000000000001";

    /// Asks an API server that has this one PersistentVolume, and a claim `a/b` with this UID, which is bound
    /// unless that UID is `pending`.
    async fn owner(uid: &str, spec: Value, phase: &str, status: StatusCode) -> Result<Option<String>> {
        let annotations = (uid != "pending").then(|| json!({BIND_COMPLETED: "yes"}));
        let claim = json!({"metadata": {"uid": uid, "annotations": annotations}}).to_string();
        let volume = json!({"metadata": {"name": "pv"}, "spec": spec, "status": {"phase": phase}});
        let volumes = json!({"metadata": {}, "items": [volume]}).to_string();
        let server = Router::new()
            .route("/api/v1/namespaces/a/persistentvolumeclaims/b", get(async || claim))
            .route("/api/v1/persistentvolumes", get(async move || (status, volumes)));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let config = kube::Config::new(format!("http://{}", listener.local_addr().unwrap()).parse().unwrap());
        tokio::spawn(axum::serve(listener, server).into_future());
        let record = json!({
            "path": "a/b", "claim": {"namespace": "a", "name": "b"}, "origin": "created", "directory": {"inode": 1},
            "holder": {"id": HANDLE, "request": "pvc-first", "capacity": 1, "retain": false, "reuse": true},
        });
        let cluster = Cluster { client: config.try_into().unwrap(), driver_name: "driver".into() };
        cluster.owner_of(&serde_json::from_value(record).unwrap(), "/pool/a/b".as_ref()).await
    }

    #[tokio::test]
    async fn data_is_held_by_its_own_claim_or_by_a_volume_in_use() {
        let csi = |handle| json!({"csi": {"driver": "any", "volumeHandle": handle}});
        let host = |path| json!({"hostPath": {"path": path}});
        for (uid, spec, phase, expected) in [
            ("first", csi("other"), "Bound", Some("claim a/b")),
            ("later", csi(HANDLE), "Bound", Some("PersistentVolume pv")),
            ("later", csi(HANDLE), "Available", Some("PersistentVolume pv")),
            ("later", csi(HANDLE), "Released", None),
            ("pending", csi(HANDLE), "Released", Some("claim a/b")),
            ("later", csi("other"), "Bound", None),
            ("later", host("/pool/a/b"), "Bound", Some("PersistentVolume pv")),
            ("later", host("/pool/a/b"), "Released", None),
            ("later", host("/pool/a/bc"), "Bound", None),
        ] {
            let found = owner(uid, spec.clone(), phase, StatusCode::OK).await.unwrap();
            assert_eq!(found.as_deref(), expected, "{uid} {spec} {phase}");
        }
        assert!(owner("later", csi(HANDLE), "Released", StatusCode::FORBIDDEN).await.is_err());
    }
}
