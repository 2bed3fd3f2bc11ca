//! The little that the tree needs to know of each object. Nothing else of it is kept, so no value in a spec, such
//! as a GenerateSecret's, can reach a report.

use std::{collections::HashMap, path::PathBuf};

use k8s_openapi::{
    api::{
        core::v1::{Event, PersistentVolume, PersistentVolumeClaim},
        storage::v1::StorageClass,
    },
    jiff::Timestamp,
};
use kube::{ResourceExt, api::ObjectMeta};
use serde::Deserialize;
use serde_json::Value;

use super::{
    report::{Backup, State},
    usage::Readings,
};
use crate::{
    frame::{
        Condition,
        api::{self, Address, ApiKind},
        find,
        lineage::{OWNER_KIND, OWNER_NAME},
    },
    kinds::{
        authentik_client::AuthentikClient,
        authentik_server::AuthentikServer,
        environment::Environment,
        http_service::HttpService,
        postgres_cluster::{self, PostgresCluster},
        postgres_database::PostgresDatabase,
    },
    types::{ObjectName, Ref},
};

const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

#[derive(Default)]
pub struct Facts {
    /// Ours, and the claims.
    pub items: Vec<Item>,
    pub readings: Readings,
    pub problems: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Item {
    pub address: Address,
    pub state: State,
    /// The Ready condition's.
    pub reason: String,
    pub message: String,
    pub detail: String,
    /// The kind and name of the object that made it.
    pub maker: Option<(String, String)>,
    /// What the ref that leads to its Environment can mean, in order.
    pub via: Vec<Address>,
    /// The StorageClass that an Environment provides, or a claim uses.
    pub class: Option<String>,
    pub backup: Option<Backup>,
    pub place: Option<Place>,
}

/// Where a volume's data is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub node: String,
    pub path: PathBuf,
}

impl Item {
    fn new(kind: ApiKind, meta: &ObjectMeta, state: State, message: &str) -> Self {
        let label = |key| meta.labels.as_ref()?.get(key).cloned();
        let (state, message) = match (&meta.deletion_timestamp, state.is_fine()) {
            (None, _) => (state, message.into()),
            (Some(_), true) => (State::Waiting, "it is being deleted".into()),
            (Some(_), false) => (state, format!("it is being deleted: {message}")),
        };
        Self {
            address: kind.at(meta.namespace.as_deref().unwrap_or_default(), meta.name.as_deref().unwrap_or_default()),
            state,
            reason: String::new(),
            message,
            detail: String::new(),
            maker: label(OWNER_KIND).zip(label(OWNER_NAME)),
            via: Vec::new(),
            class: None,
            backup: None,
            place: None,
        }
    }

    /// One of our kinds, from its JSON, since one that does not decode must be shown most of all.
    pub fn object(kind: &ApiKind, meta: &ObjectMeta, body: &Value) -> Self {
        let (spec, status) = (&body["spec"], &body["status"]);
        let conditions = Vec::<Condition>::deserialize(&status["conditions"]).unwrap_or_default();
        let holds = |kind| find(&conditions, kind).is_some_and(Condition::is_true);
        let ready = find(&conditions, "Ready").filter(|_| status["observedGeneration"].as_i64() == meta.generation);
        let (state, message) = match ready {
            None => (State::Waiting, "the operator has not looked at this spec yet"),
            Some(_) if holds("Ready") => (State::Ready, ""),
            Some(ready) => (if holds("Stalled") { State::Stalled } else { State::Waiting }, &*ready.message),
        };
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let target = |field: &str| {
            let reference = Ref::deserialize(&spec[field]).ok();
            reference.map(|reference| reference.resolve_in(meta.namespace.as_deref().unwrap_or_default())).into_iter()
        };
        let environment = || target("environment").map(|name| api::of::<Environment>().named(&name)).collect();
        let (via, detail) = if *kind == api::of::<Environment>() {
            (Vec::new(), text(&spec["domain"]))
        } else if *kind == api::of::<PostgresCluster>() {
            let version = status["version"].as_str().and_then(|version| version.split(' ').next());
            (environment(), version.map(|version| format!("PostgreSQL {version}")).unwrap_or_default())
        } else if *kind == api::of::<AuthentikServer>() {
            (environment(), text(&status["url"]))
        } else if *kind == api::of::<HttpService>() {
            (environment(), text(&status["host"]))
        } else if *kind == api::of::<PostgresDatabase>() {
            let clusters = target("cluster").flat_map(|name| postgres_cluster::meanings(&name));
            (clusters.map(|name| api::of::<PostgresCluster>().named(&name)).collect(), text(&status["database"]))
        } else if *kind == api::of::<AuthentikClient>() {
            (target("server").map(|name| api::of::<AuthentikServer>().named(&name)).collect(), String::new())
        } else {
            Default::default()
        };
        Self {
            reason: ready.map(|ready| ready.reason.clone()).unwrap_or_default(),
            detail,
            via,
            class: status["storageClass"].as_str().map(Into::into),
            backup: Backup::deserialize(&status["backup"]).ok(),
            ..Self::new(kind.clone(), meta, state, message)
        }
    }

    pub fn is<K: kube::Resource<DynamicType = ()>>(&self) -> bool {
        self.address.kind == api::of::<K>()
    }

    pub fn name(&self) -> &ObjectName {
        &self.address.object
    }
}

/// What explains a claim.
#[derive(Default)]
pub struct Storage {
    pub driver: String,
    pub classes: HashMap<String, StorageClass>,
    /// Of the driver's PersistentVolumes, by their names.
    pub places: HashMap<String, Place>,
    /// By their claim's UID.
    pub remarks: HashMap<String, Vec<Remark>>,
}

/// An Event.
pub struct Remark {
    time: Option<Timestamp>,
    warning: bool,
    reason: String,
    message: String,
}

impl Remark {
    pub fn of(event: Event) -> Option<(String, Self)> {
        let repeated = event.series.and_then(|series| series.last_observed_time).map(|time| time.0);
        let remark = Self {
            time: repeated.or(event.last_timestamp.map(|time| time.0)).or(event.event_time.map(|time| time.0)),
            warning: event.type_.as_deref() == Some("Warning"),
            reason: event.reason.unwrap_or_default(),
            message: event.message?,
        };
        Some((event.involved_object.uid?, remark))
    }
}

impl Place {
    pub fn of(volume: PersistentVolume, driver: &str) -> Option<(String, Self)> {
        let mut attributes = volume.spec?.csi.filter(|csi| csi.driver == driver)?.volume_attributes.unwrap_or_default();
        let mut take = |key| attributes.remove(key).unwrap_or_default();
        Some((volume.metadata.name?, Self { node: take("node"), path: take("path").into() }))
    }
}

impl Storage {
    /// `None` for a claim that has nothing to do with the driver or the operator.
    pub fn claim(&self, claim: &PersistentVolumeClaim) -> Option<Item> {
        let spec = claim.spec.as_ref()?;
        let class_name = spec.storage_class_name.as_ref().filter(|name| !name.is_empty());
        let class = class_name.and_then(|name| self.classes.get(name));
        let place = spec.volume_name.as_ref().and_then(|name| self.places.get(name));
        let phase = claim.status.as_ref().and_then(|status| status.phase.as_deref());
        // A class that does not exist may be a misspelling of ours, or that of an Environment to come.
        let lacks_class = phase == Some("Pending") && class_name.is_some() && class.is_none();
        let ours = place.is_some() || class.is_some_and(|class| class.provisioner == self.driver);
        if !(ours || lacks_class || claim.labels().contains_key(OWNER_KIND)) {
            return None;
        }
        let (state, message) = match phase {
            Some("Bound") => (State::Ready, ""),
            Some("Lost") => (State::Stalled, "its PersistentVolume no longer exists"),
            _ => self.why_pending(claim, class),
        };
        let node = place.map(|place| format!(" on {}", place.node)).unwrap_or_default();
        Some(Item {
            detail: format!("{}{node}", class_name.map_or("no class", String::as_str)),
            class: class_name.cloned(),
            place: place.cloned(),
            ..Item::new(api::of::<PersistentVolumeClaim>(), &claim.metadata, state, message)
        })
    }

    fn why_pending(&self, claim: &PersistentVolumeClaim, class: Option<&StorageClass>) -> (State, &str) {
        let remarks = || claim.metadata.uid.iter().filter_map(|uid| self.remarks.get(uid)).flatten();
        let latest = remarks().max_by_key(|remark| (remark.time, remark.reason != "WaitForFirstConsumer"));
        if class.is_some_and(|class| class.volume_binding_mode.as_deref() == Some("WaitForFirstConsumer"))
            && !claim.annotations().contains_key(SELECTED_NODE)
            && latest.is_none_or(|remark| remark.reason == "WaitForFirstConsumer")
        {
            return (State::Unused, "");
        }
        // Kubernetes repeats that it waits for the provisioner every 15 s, which would hide the provisioner's answer.
        let telling = remarks().max_by_key(|remark| (remark.warning, remark.time));
        (State::Waiting, telling.map_or("it has no volume yet", |remark| &remark.message))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn storage(events: &[(&str, &str, u8)]) -> Storage {
        let class = |provisioner| json!({"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"});
        let remarks = events.iter().map(|(kind, reason, second)| {
            let event = json!({
                "metadata": {}, "involvedObject": {"uid": "u"}, "type": kind, "reason": reason,
                "message": format!("{reason} at {second}"), "lastTimestamp": format!("2026-01-01T00:00:{second:02}Z"),
            });
            Remark::of(from_value(event).unwrap()).unwrap().1
        });
        Storage {
            driver: "ours".into(),
            classes: from_value(json!({"homelab": class("ours"), "nfs": class("theirs")})).unwrap(),
            places: HashMap::new(),
            remarks: [("u".into(), remarks.collect())].into(),
        }
    }

    fn seen(storage: &Storage, class: &str, phase: &str) -> Option<(State, String)> {
        let claim = json!({"metadata": {"uid": "u"}, "spec": {"storageClassName": class}, "status": {"phase": phase}});
        storage.claim(&from_value(claim).unwrap()).map(|item| (item.state, item.message))
    }

    #[test]
    fn a_pending_claim_gives_its_latest_warning_unless_it_only_lacks_a_pod() {
        let pending = |events| seen(&storage(events), "homelab", "Pending").unwrap();
        let failed = [("Warning", "Failed", 1), ("Warning", "Failed", 2), ("Normal", "ExternalProvisioning", 3)];
        assert_eq!(pending(&failed), (State::Waiting, "Failed at 2".into()));
        assert_eq!(pending(&[("Normal", "WaitForPodScheduled", 1)]).1, "WaitForPodScheduled at 1");
        assert_eq!(pending(&[("Warning", "Failed", 1), ("Normal", "WaitForFirstConsumer", 2)]).0, State::Unused);
        assert_eq!(pending(&[]).0, State::Unused);
    }

    #[test]
    fn the_claims_of_other_drivers_are_left_out() {
        let state = |class, phase| seen(&storage(&[]), class, phase).map(|(state, _)| state);
        assert_eq!([state("nfs", "Pending"), state("nfs", "Bound"), state("manual", "Bound")], [None; 3]);
        assert_eq!(state("homlab", "Pending"), Some(State::Waiting));
        assert_eq!(state("homelab", "Lost"), Some(State::Stalled));
    }

    #[test]
    fn an_object_is_ready_only_for_its_current_spec_and_while_it_stays() {
        let body = json!({"status": {"observedGeneration": 1, "conditions": [{"type": "Ready", "status": "True"}]}});
        let state = |meta, body| Item::object(&api::of::<HttpService>(), &from_value(meta).unwrap(), body).state;
        assert_eq!(state(json!({"generation": 1}), &body), State::Ready);
        assert_eq!(state(json!({"generation": 2}), &body), State::Waiting);
        assert_eq!(state(json!({"generation": 1, "deletionTimestamp": "2026-01-01T00:00:00Z"}), &body), State::Waiting);
        assert_eq!(state(json!({}), &json!({"spec": 7, "status": {"conditions": "odd"}})), State::Waiting);
    }
}
