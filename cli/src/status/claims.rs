//! The state of each claim, and why it has no volume yet.

use std::collections::HashMap;

use homelab_api::{
    ApiKind,
    labels::{OWNER_KIND, SELECTED_NODE},
    summary::{Place, State, Summary, Tier},
};
use k8s_openapi::{
    api::{
        core::v1::{Event, PersistentVolumeClaim},
        storage::v1::StorageClass,
    },
    jiff::Timestamp,
};
use kube::ResourceExt;

/// The classes, volumes and Events that explain the state of claims.
#[derive(Default)]
pub struct Storage {
    pub driver: String,
    pub classes: HashMap<String, StorageClass>,
    /// Where each of the driver's PersistentVolumes is, by its name.
    pub places: HashMap<String, Place>,
    /// The Events of each claim, by its UID.
    pub remarks: HashMap<String, Vec<Remark>>,
}

/// What the status needs of an Event.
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

impl Storage {
    /// Summarizes a claim. It returns `None` for one that has nothing to do with the driver or the operator.
    pub fn claim(&self, claim: &PersistentVolumeClaim) -> Option<Summary> {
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
        Some(Summary {
            detail: format!("{}{node}", class_name.map_or("no class", String::as_str)),
            class: class_name.cloned(),
            place: place.cloned(),
            ..Summary::new(
                ApiKind::of::<PersistentVolumeClaim>(),
                Tier::Claim,
                &claim.metadata,
                state,
                vec![message.into()],
            )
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
        storage.claim(&from_value(claim).unwrap()).map(|item| (item.state, homelab_api::cause::message(&item.causes)))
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
}
