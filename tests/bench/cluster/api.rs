//! Making objects, and timing how long they take. kubectl would add more than is being measured.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use futures::{StreamExt, TryStreamExt, future::join_all, stream};
use homelab_tests::lab::text;
use kube::{
    Api, Client, ResourceExt,
    api::{
        ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, PostParams, WatchEvent, WatchParams,
    },
    core::GroupVersion,
};
use serde_json::{Value, json};

const AT_ONCE: usize = 8;

pub struct Space {
    client: Client,
    name: String,
}

impl Space {
    pub async fn create(name: &str) -> Self {
        let space = Self { client: Client::try_default().await.expect("no cluster"), name: name.into() };
        space.make(&[space.manifest()]).await;
        let accounts = space.api(&json!({"apiVersion": "v1", "kind": "ServiceAccount"}));
        while accounts.get_opt("default").await.unwrap().is_none() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        space
    }

    pub async fn remove(self) {
        self.api(&self.manifest()).delete(&self.name, &DeleteParams::default()).await.unwrap();
    }

    fn manifest(&self) -> Value {
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.name}})
    }

    fn api(&self, like: &Value) -> Api<DynamicObject> {
        let (version, kind): (GroupVersion, _) = (text(&like["apiVersion"]).parse().unwrap(), text(&like["kind"]));
        let mut resource = ApiResource::from_gvk(&GroupVersionKind::gvk(&version.group, &version.version, kind));
        match kind {
            "Namespace" => return Api::all_with(self.client.clone(), &resource),
            "GenerateSecret" => resource.plural = "generate-secrets".into(),
            _ => {}
        }
        Api::namespaced_with(self.client.clone(), &self.name, &resource)
    }

    pub async fn make(&self, manifests: &[Value]) {
        let make = async |manifest: &Value| {
            let object = serde_json::from_value(manifest.clone()).unwrap();
            self.api(manifest).create(&PostParams::default(), &object).await.unwrap();
        };
        stream::iter(manifests).for_each_concurrent(AT_ONCE, make).await;
    }

    /// From the first request until each pod is Running and each of our objects Ready.
    pub async fn time(&self, manifests: &[Value]) -> Duration {
        let kinds: HashSet<_> =
            manifests.iter().map(|it| &it["kind"]).filter(|it| *it != "PersistentVolumeClaim").collect();
        let mut waits = Vec::new();
        for kind in kinds {
            let alike: Vec<_> = manifests.iter().filter(|it| it["kind"] == *kind).collect();
            let api = self.api(alike[0]);
            let version = api.list_metadata(&ListParams::default().limit(1)).await.unwrap().metadata.resource_version;
            let mut events = api.watch(&WatchParams::default(), &version.unwrap()).await.unwrap().boxed();
            let mut pending: HashSet<_> = alike.iter().map(|it| text(&it["metadata"]["name"])).collect();
            waits.push(async move {
                while !pending.is_empty() {
                    match events.try_next().await.unwrap() {
                        Some(WatchEvent::Modified(object)) if is_up(&object) => {
                            pending.remove(&*object.name_any());
                        }
                        Some(_) => {}
                        None => panic!("these did not come up: {pending:?}"),
                    }
                }
            });
        }
        let start = Instant::now();
        tokio::join!(self.make(manifests), join_all(waits));
        start.elapsed()
    }

    /// Returns when they are gone.
    pub async fn delete(&self, manifests: &[Value]) {
        for manifest in manifests {
            self.api(manifest).delete(text(&manifest["metadata"]["name"]), &DeleteParams::default()).await.unwrap();
        }
        for manifest in manifests {
            while self.api(manifest).get_opt(text(&manifest["metadata"]["name"])).await.unwrap().is_some() {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

fn is_up(object: &DynamicObject) -> bool {
    let status = &object.data["status"];
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    status["phase"] == "Running" || conditions.any(|it| it["type"] == "Ready" && it["status"] == "True")
}
