//! Watches on the kinds that passes read. They carry metadata only and cache nothing, so a cluster's unrelated
//! Secrets cost no memory. Each has its own stream, so a missing CRD holds up no other.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures::StreamExt;
use homelab_api::{ApiKind, ObjectName, labels::CONTROLLED};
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

use super::{outcome::root_cause, wakers::Wakers};

/// The pause after a watch fails.
pub const RETRY: Duration = Duration::from_secs(1);
/// How many objects a watch lists at a time when it starts. The memory that its largest page took stays resident.
pub const PAGE: u32 = 100;
/// The same for CRDs. One that kubectl applied has its whole schema in an annotation.
const CRD_PAGE: u32 = 5;
const CRD_RECHECK: Duration = Duration::from_secs(300);

pub struct Watches {
    client: Client,
    wakers: Arc<Wakers>,
    /// Each kind that has a watch, with that watch's label selector.
    watched: Mutex<HashSet<(ApiKind, String)>>,
    crds_changed: watch::Sender<()>,
}

impl Watches {
    pub fn new(client: Client, wakers: Arc<Wakers>) -> Self {
        let watches = Self { client, wakers, watched: Mutex::default(), crds_changed: watch::Sender::default() };
        watches.ensure(&ApiKind::of::<CustomResourceDefinition>());
        watches
    }

    /// Records that a controller's own stream reports this kind's changes, so that it needs no watch here.
    pub fn covered(&self, kind: ApiKind) {
        self.watched.lock().insert((kind, String::new()));
    }

    /// Starts the watch that reports changes to single objects of this kind.
    pub fn ensure(&self, kind: &ApiKind) {
        self.ensure_selection(kind, &usual_selector(kind));
    }

    pub fn ensure_selection(&self, kind: &ApiKind, labels: &str) {
        if self.watched.lock().insert((kind.clone(), labels.into())) {
            let (client, wakers) = (self.client.clone(), self.wakers.clone());
            tokio::spawn(follow(client, kind.clone(), labels.into(), wakers, self.crds_changed.clone()));
        }
    }
}

/// The label selector for watching single objects of a kind. Only our own pods are watched, because a cluster's pods
/// change all the time and passes read no others by name.
fn usual_selector(kind: &ApiKind) -> String {
    if *kind == ApiKind::of::<Pod>() { format!("{CONTROLLED}=true") } else { String::new() }
}

async fn follow(client: Client, kind: ApiKind, labels: String, wakers: Arc<Wakers>, crds_changed: watch::Sender<()>) {
    let is_crds = kind == ApiKind::of::<CustomResourceDefinition>();
    let config = watcher::Config::default().labels(&labels).page_size(if is_crds { CRD_PAGE } else { PAGE });
    let mut crds = crds_changed.subscribe();
    let objects = Api::<PartialObjectMeta<DynamicObject>>::all_with(client, &kind.resource());
    let start = || watcher::watcher(objects.clone(), config.clone()).boxed();
    let changed = |object: ObjectName, version| {
        // Each change of an object must be reported once, or a pass would hear of its own write.
        if labels == usual_selector(&kind) {
            wakers.changed(kind.clone().named(&object), version);
        }
        wakers.selection_changed(kind.clone(), labels.clone());
    };
    let mut events = start();
    // A kind is served a moment after its CRD's last change, so one look per change is not enough.
    let mut looks_left = 0;
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init | Event::InitApply(_)) => continue,
            Ok(Event::Apply(object)) => changed(ObjectName::of(&object), object.metadata.resource_version),
            Ok(Event::Delete(object)) => changed(ObjectName::of(&object), None),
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
