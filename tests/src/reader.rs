//! Reads the lab's objects without kubectl, whose start costs more than all else that a waiting test does.

use std::{collections::HashMap, sync::LazyLock};

use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind},
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};

use crate::{eventually, lab::Namespace};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Builder::new_current_thread().enable_all().build().unwrap());
static CLIENT: LazyLock<Client> = LazyLock::new(|| RUNTIME.block_on(Client::try_default()).unwrap());

#[derive(Clone)]
struct Kind {
    resource: ApiResource,
    namespaced: bool,
}

/// Every kind, under the names that kubectl takes for it.
fn discover(namespace: &Namespace) -> Result<HashMap<String, Kind>, String> {
    let mut kinds = HashMap::new();
    for line in namespace.try_kubectl(&["api-resources", "--no-headers"], "")?.lines() {
        let columns: Vec<_> = line.split_whitespace().collect();
        let [plural, short @ .., api_version, namespaced, kind] = &columns[..] else { return Err(line.into()) };
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let resource = ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural);
        let found = Kind { resource, namespaced: *namespaced == "true" };
        let short = short.iter().flat_map(|names| names.split(',')).map(String::from);
        for name in short.chain([kind.to_lowercase(), format!("{plural}.{group}")]) {
            kinds.entry(name).or_insert_with(|| found.clone());
        }
    }
    Ok(kinds)
}

fn kind_called(name: &str, namespace: &Namespace) -> Result<Kind, String> {
    static KINDS: LazyLock<Mutex<HashMap<String, Kind>>> = LazyLock::new(Mutex::default);
    let mut kinds = KINDS.lock();
    if !kinds.contains_key(name) {
        kinds.extend(discover(namespace)?);
    }
    kinds.get(name).cloned().ok_or_else(|| format!("no kind is called {name}"))
}

#[track_caller]
pub fn read(namespace: &Namespace, object: &str) -> Option<Value> {
    let (kind, name) = object.split_once('/').unwrap();
    assert!(!name.is_empty(), "{object} lacks a name");
    let Kind { resource, namespaced } = eventually(|| kind_called(kind, namespace));
    let api: Api<DynamicObject> = if namespaced {
        Api::namespaced_with(CLIENT.clone(), &namespace.name, &resource)
    } else {
        Api::all_with(CLIENT.clone(), &resource)
    };
    // A connection does not outlive the API server, which some tests restart.
    let mut found = eventually(|| RUNTIME.block_on(api.get_opt(name)))?;
    found.metadata.managed_fields = None;
    Some(json!(found))
}
