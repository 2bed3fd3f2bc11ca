//! The cluster that `tests/cluster/lab` started, changed with kubectl as a user would change it.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    process::Command,
    sync::{Arc, Once},
    thread::{self, ThreadId},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{attempt, eventually};

pub fn directory() -> PathBuf {
    std::env::var_os("HOMELAB_LAB").expect("this test needs a cluster; run make test").into()
}

/// A path in the first pool of a node.
pub fn pool_path(node: &str, path: &str) -> PathBuf {
    directory().join(node).join("data/volumes").join(path)
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    match value.as_str() {
        Some(text) => text,
        None => panic!("not a string: {value}"),
    }
}

/// kubectl in one namespace. Objects are named as `kind/name`.
#[derive(Clone)]
#[must_use]
pub struct Namespace {
    pub name: String,
    _sweeper: Option<Arc<Sweeper>>,
}

/// Removes what would keep the cluster busy after a test has passed. A failed test leaves its objects to be looked at.
struct Sweeper(String);

impl Drop for Sweeper {
    fn drop(&mut self) {
        if !thread::panicking() {
            let busy = "homelab,deployments,statefulsets,pods";
            Namespace::existing(&self.0).kubectl(&["delete", busy, "--all", "--wait=false"]);
        }
    }
}

impl Namespace {
    pub fn existing(name: &str) -> Self {
        static CHECK: Once = Once::new();
        // Never let kubectl fall back on the user's own cluster.
        CHECK.call_once(|| assert_eq!(std::env::var_os("KUBECONFIG"), Some(directory().join("kubeconfig").into())));
        Self { name: name.into(), _sweeper: None }
    }

    /// Its pods and the operator's objects in it go when the last clone of this does.
    pub fn create(name: &str) -> Self {
        static USERS: Mutex<BTreeMap<String, ThreadId>> = Mutex::new(BTreeMap::new());
        let user = USERS.lock().insert(name.into(), thread::current().id());
        assert!(user.is_none_or(|user| user == thread::current().id()), "another test has namespace {name}");
        Self { _sweeper: Some(Arc::new(Sweeper(name.into()))), ..Self::create_lasting(name) }
    }

    pub fn create_lasting(name: &str) -> Self {
        let namespace = Self::existing(name);
        namespace.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        eventually(|| namespace.try_get("serviceaccount/default").ok_or("no default account"));
        namespace
    }

    pub fn try_kubectl(&self, args: &[&str], input: &str) -> Result<String, String> {
        let cache = directory().join("kubectl-cache");
        attempt(
            Command::new("kubectl").arg("--cache-dir").arg(cache).args(["--namespace", &self.name]).args(args),
            input,
        )
    }

    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> String {
        match self.try_kubectl(args, "") {
            Ok(output) => output,
            Err(error) => panic!("kubectl {args:?} failed: {error}"),
        }
    }

    pub fn try_apply(&self, manifest: &Value) -> Result<String, String> {
        self.try_kubectl(&["apply", "--filename=-"], &manifest.to_string())
    }

    #[track_caller]
    pub fn apply(&self, manifest: &Value) {
        self.try_apply(manifest).unwrap();
    }

    #[track_caller]
    pub fn patch(&self, object: &str, patch: Value) {
        self.kubectl(&["patch", object, "--type=merge", "--patch", &patch.to_string()]);
    }

    #[track_caller]
    pub fn annotate(&self, object: &str, key: &str, value: &str) {
        self.patch(object, json!({"metadata": {"annotations": {format!("homelab.mortenolsen.pro/{key}"): value}}}));
    }

    #[track_caller]
    pub fn delete(&self, object: &str) {
        // kubectl's own wait can miss the moment, and then waits for the object that took its name.
        let uid = self.uid(object);
        self.kubectl(&["delete", object, "--wait=false"]);
        crate::becomes(true, || self.field(object, "/metadata/uid") != uid);
    }

    #[track_caller]
    pub fn try_get(&self, object: &str) -> Option<Value> {
        crate::reader::read(self, object)
    }

    /// Waits for the object to exist.
    #[track_caller]
    pub fn get(&self, object: &str) -> Value {
        eventually(|| self.try_get(object).ok_or_else(|| format!("no {object} in {}", self.name)))
    }

    /// A field by its JSON pointer, or null if it or the object is missing.
    #[track_caller]
    pub fn field(&self, object: &str, pointer: &str) -> Value {
        self.try_get(object).and_then(|found| found.pointer(pointer).cloned()).unwrap_or_default()
    }

    #[track_caller]
    pub fn uid(&self, object: &str) -> Value {
        self.get(object)["metadata"]["uid"].clone()
    }

    #[track_caller]
    pub fn await_gone(&self, object: &str) {
        eventually(|| self.try_get(object).map_or(Ok(()), Err));
    }

    /// The message of a condition that is true for the current generation, and has this reason if one is given.
    pub fn condition(&self, object: &str, kind: &str, reason: Option<&str>) -> Result<String, String> {
        let found = self.try_get(object).ok_or_else(|| format!("no {object} in {}", self.name))?;
        let mut conditions = found["status"]["conditions"].as_array().into_iter().flatten();
        let current = found["status"]["observedGeneration"] == found["metadata"]["generation"];
        conditions
            .find(|it| {
                current
                    && it["type"] == kind
                    && it["status"] == "True"
                    && reason.is_none_or(|reason| it["reason"] == reason)
            })
            .map(|condition| condition["message"].as_str().unwrap_or_default().to_owned())
            .ok_or_else(|| format!("{object} is not {kind} {reason:?}: {}", found["status"]))
    }

    #[track_caller]
    pub fn await_ready(&self, object: &str) {
        eventually(|| self.condition(object, "Ready", None));
    }

    #[track_caller]
    pub fn await_stalled(&self, object: &str, reason: &str) -> String {
        eventually(|| self.condition(object, "Stalled", Some(reason)))
    }

    /// Waits for the object to say that it waits for something.
    #[track_caller]
    pub fn await_waiting(&self, object: &str, cause: &str) {
        eventually(|| {
            self.condition(object, "Reconciling", None)
                .and_then(|why| if why.contains(cause) { Ok(()) } else { Err(why) })
        });
    }

    #[track_caller]
    pub fn await_event(&self, name: &str, part: &str) {
        let selector = format!("--field-selector=involvedObject.name={name}");
        eventually(|| {
            let events = self.kubectl(&["get", "events", &selector]);
            if events.contains(part) { Ok(()) } else { Err(events) }
        });
    }

    #[track_caller]
    pub fn secret(&self, name: &str) -> BTreeMap<String, String> {
        let decode = |value: &Value| String::from_utf8(BASE64_STANDARD.decode(text(value)).unwrap()).unwrap();
        let secret = self.get(&format!("secret/{name}"));
        secret["data"].as_object().into_iter().flatten().map(|(key, value)| (key.clone(), decode(value))).collect()
    }

    pub fn exec(&self, pod: &str, command: &[&str]) -> Result<String, String> {
        self.try_kubectl(&[&["exec", pod, "--"], command].concat(), "")
    }
}

/// A manifest of one of the operator's kinds.
pub fn resource(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "homelab.mortenolsen.pro/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// A pod that does nothing until it is told to, with `claim` at `/data`.
pub fn idle_pod(name: &str, image: &str, claim: Option<&str>) -> Value {
    let mut pod = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name},
        "spec": {"containers": [{"name": "main", "image": image, "command": ["sh", "-c", "trap exit TERM; sleep 86400 & wait"]}]},
    });
    if let Some(claim) = claim {
        pod["spec"]["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]);
        pod["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
    }
    pod
}

pub fn claim(name: &str, class: &str, size: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name},
        "spec": {"storageClassName": class, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}},
    })
}

/// Runs a script of `tests/cluster` on the lab.
#[track_caller]
pub fn script(name: &str, verb: &str, args: &[&str]) -> String {
    crate::run(Command::new(crate::repository().join("tests/cluster").join(name)).arg(verb).arg(directory()).args(args))
}

/// Runs `homelab-csi` in the driver's pod on a node.
pub fn homelab_csi(node: &str, args: &[&str]) -> Result<String, String> {
    let (home, on_node) = (Namespace::existing("homelab"), format!("--field-selector=spec.nodeName={node}"));
    let pod =
        home.kubectl(&["get", "pods", "--selector=app.kubernetes.io/name=homelab-csi", &on_node, "--output=name"]);
    home.exec(&pod, &[&["homelab-csi"], args].concat())
}

/// Runs `homelab-operator keyring` in the operator's pod.
pub fn keyring(args: &[&str], input: &str) -> Result<String, String> {
    let exec = ["exec", "--stdin", "deployment/homelab-operator", "--", "homelab-operator", "keyring"];
    Namespace::existing("homelab").try_kubectl(&[&exec, args].concat(), input)
}

/// Changes values of the installed chart, and waits for its pods.
#[track_caller]
pub fn set_values(values: &str) {
    let mut helm = Command::new("helm");
    helm.args(["upgrade", "homelab"]).arg(crate::repository().join("charts/homelab"));
    crate::run(helm.args(["--namespace=homelab", "--reuse-values", "--wait", "--timeout=3m", "--set", values]));
}
