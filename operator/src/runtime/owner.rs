//! The object that a pass works for, and the labels that tie its children to it.
//!
//! The labels are the proof that the operator made a child. They hold the owner's name rather than its UID, so that
//! they are still right when the owner is deleted and applied again.

use std::collections::BTreeMap;

use homelab_api::{
    Address, ApiKind, ObjectName, Reason,
    kinds::Kind,
    labels::{ADOPT, CONTROLLED, ENVIRONMENT, ENVIRONMENT_NAMESPACE, OWNER_KIND, OWNER_NAME, OWNER_NAMESPACE},
    values::names::shorten,
};
use kube::{Resource, ResourceExt, api::DynamicObject};

use super::{Halt, Outcome};

const LABEL_BYTES: usize = 63;

#[derive(Clone, Debug)]
pub struct Owner {
    pub address: Address,
    pub uid: String,
    pub environment: Option<ObjectName>,
    adopts: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Ours,
    Adoptable,
}

fn asks_adoption(object: &impl Resource) -> bool {
    object.annotations().get(ADOPT).is_some_and(|value| value.trim().eq_ignore_ascii_case("true"))
}

impl Owner {
    /// Describes an object as an owner. If it is part of an Environment, its children become part of the same one.
    pub fn new(address: Address, object: &impl Resource) -> Self {
        let labels = object.labels();
        let environment = labels.get(ENVIRONMENT_NAMESPACE).zip(labels.get(ENVIRONMENT));
        Self {
            address,
            uid: object.uid().unwrap_or_default(),
            environment: environment.map(|(namespace, name)| ObjectName::new(namespace, name)),
            adopts: asks_adoption(object),
        }
    }

    pub fn of<K: Kind>(object: &K) -> Self {
        Self::new(ApiKind::of::<K>().named(&ObjectName::of(object)), object)
    }

    pub fn identity(&self) -> [(&'static str, String); 3] {
        [
            (OWNER_KIND, self.address.kind.kind.to_string()),
            (OWNER_NAMESPACE, self.address.object.namespace.clone()),
            (OWNER_NAME, shorten(&self.address.object.name, LABEL_BYTES)),
        ]
    }

    pub fn labels(&self) -> BTreeMap<&'static str, String> {
        let mut labels = BTreeMap::from(self.identity());
        labels.insert(CONTROLLED, "true".into());
        if let Some(environment) = &self.environment {
            labels.insert(ENVIRONMENT, shorten(&environment.name, LABEL_BYTES));
            labels.insert(ENVIRONMENT_NAMESPACE, environment.namespace.clone());
        }
        labels
    }

    /// Whether this owner made the object. Either the labels or our owner reference are proof enough, so a child whose
    /// labels were edited is repaired rather than disowned.
    pub fn made(&self, live: &DynamicObject) -> bool {
        let labelled = self.identity().iter().all(|(key, value)| live.labels().get(*key) == Some(value));
        let applied_by_us = live.managed_fields().iter().any(|entry| entry.manager.as_deref() == Some(super::MANAGER))
            && live.annotations().contains_key(super::child::APPLIED_HASH);
        labelled || (applied_by_us && live.owner_references().iter().any(|owner| owner.uid == self.uid))
    }

    pub fn standing(&self, address: &Address, live: &DynamicObject) -> Outcome<Standing> {
        if self.made(live) {
            return Ok(Standing::Ours);
        }
        let label = |key| live.labels().get(key);
        let message = match (label(OWNER_KIND), label(OWNER_NAMESPACE), label(OWNER_NAME)) {
            // Two owners that may both adopt would take it from each other for ever.
            (Some(kind), Some(namespace), Some(name)) => format!("{address} belongs to {kind} {namespace}/{name}"),
            _ if self.adopts || asks_adoption(live) => return Ok(Standing::Adoptable),
            _ => {
                format!("{address} exists and the operator did not make it; to hand it over, annotate it {ADOPT}=true")
            }
        };
        Err(Halt::stalled(Reason::Conflict, message))
    }
}
