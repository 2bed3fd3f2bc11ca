//! What every kind shares.
//!
//! ```text
//! controller ─ runs a Pass for each object that changed, was woken or is due
//!   Pass     ─ reads objects and applies Children; `wakers` notes each read
//!   Outcome  ─ ready, or a Halt; `status` turns it into conditions, an Event and the next requeue
//! watches    ─ one metadata stream per kind that any pass read; a change wakes that object's readers
//! ```

pub mod api;
mod apply;
mod child;
mod contest;
mod controller;
pub mod crd;
mod drift;
mod lasting;
pub mod lease;
pub mod lineage;
mod outcome;
mod pass;
mod status;
mod wakers;
mod watches;

use std::{any::Any, collections::HashMap, fmt::Debug, sync::Arc};

pub use child::{Child, Replace};
pub use contest::Contender;
use futures::future::LocalBoxFuture;
use k8s_openapi::NamespaceResourceScope;
use kube::{Client, CustomResourceExt, Resource, runtime::events::Recorder};
pub use lasting::Lasting;
pub use outcome::{Halt, Outcome, Progress, Severity, root_cause};
use parking_lot::Mutex;
pub use pass::Pass;
use serde::{Serialize, de::DeserializeOwned};
pub use status::{Condition, Status, blamed, find, readiness};

use crate::{cli::Settings, keyring::Keyring, metrics::Metrics};

/// The name under which the operator writes fields and Events.
pub const MANAGER: &str = "homelab-operator";

/// A custom resource that the operator keeps true.
pub trait Kind:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + CustomResourceExt
    + Clone
    + Debug
    + DeserializeOwned
    + Serialize
    + Send
    + Sync
    + 'static
{
    /// What the status holds beside its conditions.
    type Facts: Default + Serialize + DeserializeOwned;
    const NAMING: crd::Naming;

    /// `facts` starts as the status has it, and is written back however the pass ends.
    async fn reconcile(&self, pass: &Pass, facts: &mut Self::Facts) -> Outcome;

    /// Whether deletion must wait for [`Kind::clean_up`].
    fn needs_clean_up(&self) -> bool {
        false
    }

    /// Removes what garbage collection cannot.
    async fn clean_up(&self, _pass: &Pass, _facts: &Self::Facts) -> Outcome {
        Ok(())
    }
}

/// A kind with its type erased.
pub struct Registration {
    pub kind: api::ApiKind,
    pub crd: serde_json::Value,
    pub start: fn(Arc<Context>) -> LocalBoxFuture<'static, ()>,
}

pub fn register<K: Kind>() -> Registration {
    Registration { kind: api::of::<K>(), crd: crd::definition::<K>(), start: controller::start::<K> }
}

pub struct Context {
    client: Client,
    settings: Settings,
    pub keyring: Option<Keyring>,
    metrics: Arc<Metrics>,
    recorder: Recorder,
    wakers: Arc<wakers::Wakers>,
    watches: watches::Watches,
    applied: drift::Applied,
    /// Each controller's `Store<DeserializeGuard<K>>`.
    caches: Mutex<HashMap<api::ApiKind, Box<dyn Any + Send>>>,
}

impl Context {
    pub fn new(client: Client, settings: Settings, metrics: Arc<Metrics>) -> Arc<Self> {
        let wakers = Arc::new(wakers::Wakers::default());
        Arc::new(Self {
            keyring: Keyring::new(client.clone(), &settings.namespace, &settings.keyring),
            recorder: Recorder::new(client.clone(), MANAGER.into()),
            watches: watches::Watches::new(client.clone(), wakers.clone()),
            applied: drift::Applied::default(),
            caches: Mutex::default(),
            client,
            settings,
            metrics,
            wakers,
        })
    }
}
