//! Watches on the kinds that passes read. They carry metadata only and cache nothing, so a cluster's unrelated
//! Secrets cost no memory. Each has its own stream, so a missing CRD holds up no other.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures::StreamExt;
use k8s_openapi::{
    api::core::v1::Pod, apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, Client,
    api::{DynamicObject, PartialObjectMeta},
    runtime::watcher::{self, Event},
};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::{
    api::{self, ApiKind},
    lineage::CONTROLLED,
    outcome::root_cause,
    wakers::Wakers,
};
use crate::types::ObjectName;

/// The pause after a watch fails.
pub const RETRY: Duration = Duration::from_secs(1);
const CRD_RECHECK: Duration = Duration::from_secs(300);

pub struct Watches {
    client: Client,
    wakers: Arc<Wakers>,
    watched: Mutex<HashSet<ApiKind>>,
    crds_changed: watch::Sender<()>,
}

impl Watches {
    pub fn new(client: Client, wakers: Arc<Wakers>) -> Self {
        let watches = Self { client, wakers, watched: Mutex::default(), crds_changed: watch::Sender::default() };
        watches.ensure(&api::of::<CustomResourceDefinition>());
        watches
    }

    /// Says that a controller's own stream reports this kind's changes.
    pub fn covered(&self, kind: ApiKind) {
        self.watched.lock().insert(kind);
    }

    pub fn ensure(&self, kind: &ApiKind) {
        if self.watched.lock().insert(kind.clone()) {
            tokio::spawn(follow(self.client.clone(), kind.clone(), self.wakers.clone(), self.crds_changed.clone()));
        }
    }
}

async fn follow(client: Client, kind: ApiKind, wakers: Arc<Wakers>, crds_changed: watch::Sender<()>) {
    let mut config = watcher::Config::default();
    if kind == api::of::<Pod>() {
        config = config.labels(&format!("{CONTROLLED}=true"));
    }
    let is_crds = kind == api::of::<CustomResourceDefinition>();
    let mut crds = crds_changed.subscribe();
    let objects = Api::<PartialObjectMeta<DynamicObject>>::all_with(client, &kind.resource());
    let start = || watcher::watcher(objects.clone(), config.clone()).boxed();
    let address = |object: &PartialObjectMeta<_>| kind.clone().named(&ObjectName::of(object));
    let mut events = start();
    // A kind is served a moment after its CRD's last change, so one look per change is not enough.
    let mut looks_left = 0;
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init | Event::InitApply(_)) => continue,
            Ok(Event::Apply(object)) => wakers.changed(address(&object), object.metadata.resource_version),
            Ok(Event::Delete(object)) => wakers.changed(address(&object), None),
            Ok(Event::InitDone) => wakers.all_changed(&kind),
            Err(error) if is_not_served(&error) && looks_left == 0 => {
                let _ = tokio::time::timeout(CRD_RECHECK, crds.changed()).await;
                looks_left = 3;
                // Resuming where a removed CRD's watch left off would not list, and so would wake nobody.
                events = start();
            }
            Err(error) => {
                if is_not_served(&error) {
                    looks_left -= 1;
                } else {
                    report(&kind, &error);
                }
                tokio::time::sleep(RETRY).await;
            }
        }
        if is_crds {
            crds_changed.send_replace(());
        }
    }
}

fn is_not_served(error: &watcher::Error) -> bool {
    use watcher::Error::{InitialListFailed, WatchStartFailed};
    matches!(error, InitialListFailed(kube::Error::Api(status)) | WatchStartFailed(kube::Error::Api(status)) if status.code == 404)
}

pub fn report(kind: &ApiKind, error: &watcher::Error) {
    // An expired position is routine: the watch lists again.
    if !matches!(error, watcher::Error::WatchError(status) if status.code == 410) {
        tracing::warn!("cannot watch {}: {}", kind.kind, root_cause(error));
    }
}
