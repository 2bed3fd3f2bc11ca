//! Handing the original's objects to this operator, which does the rest when it sees the annotations.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use anyhow::Result;
use homelab_api::{
    Address, ApiKind, ObjectName,
    kinds::{
        authentik_client::AuthentikClient, authentik_server::AuthentikServer, bootstrap::NAMESPACE,
        environment::Environment, generate_secret::GenerateSecret, http_service::HttpService,
        postgres_cluster::PostgresCluster, postgres_database::PostgresDatabase, redis_server::RedisServer,
    },
    labels::{ADOPT, INHERIT, INHERIT_APPLICATIONS, OWNER_KIND},
    third_party::*,
    values::{Ref, listed},
};
use k8s_openapi::api::{
    apps::v1::{Deployment, StatefulSet},
    core::v1::{Secret, Service},
    storage::v1::StorageClass,
};
use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, ListParams, Patch, PatchParams},
};
use serde_json::{Value, json};

pub struct Change {
    address: Address,
    what: String,
    patch: Value,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.what)
    }
}

impl Change {
    fn annotate(address: Address, key: &str, value: &str, what: String) -> Self {
        Self { address, what, patch: json!({"metadata": {"annotations": {key: value}}}) }
    }

    pub async fn make(&self, client: &Client) -> Result<()> {
        let (api, patch) = (endpoint(client, &self.address), Patch::Merge(&self.patch));
        Ok(api.patch(&self.address.object.name, &PatchParams::default(), &patch).await.map(drop)?)
    }
}

/// For each kind, the kinds and names of what the original made for an object called `*`.
fn children() -> [(ApiKind, Vec<(ApiKind, &'static str)>); 8] {
    let (secret, service) = (ApiKind::of::<Secret>, ApiKind::of::<Service>);
    let environment = vec![
        (ApiKind::of::<StorageClass>(), "/*-retain"),
        (CERTIFICATE, "homelab/*-tls"),
        (ISTIO_GATEWAY, "*"),
        (ApiKind::of::<PostgresCluster>(), "*-postgres-cluster"),
        (ApiKind::of::<RedisServer>(), "*-redis-server"),
        (ApiKind::of::<AuthentikServer>(), "*-authentik-server"),
    ];
    let postgres =
        vec![(secret(), "*"), (ApiKind::of::<StatefulSet>(), "*"), (service(), "*"), (service(), "*-headless")];
    let authentik =
        vec![(secret(), "*-init"), (secret(), "*-server"), (ApiKind::of::<HttpService>(), "*"), (HELM_RELEASE, "*")];
    [
        (ApiKind::of::<Environment>(), environment),
        (ApiKind::of::<PostgresCluster>(), postgres),
        (ApiKind::of::<PostgresDatabase>(), vec![(secret(), "*-postgres-database")]),
        (ApiKind::of::<RedisServer>(), vec![(ApiKind::of::<Deployment>(), "*"), (service(), "*")]),
        (ApiKind::of::<AuthentikServer>(), authentik),
        (ApiKind::of::<AuthentikClient>(), vec![(secret(), "authentik-client-*")]),
        (
            ApiKind::of::<HttpService>(),
            vec![(VIRTUAL_SERVICE, "*-virtual-service"), (DESTINATION_RULE, "*-destination-rule")],
        ),
        (ApiKind::of::<GenerateSecret>(), vec![(secret(), "*")]),
    ]
}

fn bootstrapped() -> impl Iterator<Item = Address> {
    let repositories = ["jetstack", "istio", "authentik"].map(|name| HELM_REPOSITORY.at(NAMESPACE, name));
    let releases =
        ["cert-manager", "istio-base", "istiod", "istio-gateway"].map(|name| HELM_RELEASE.at(NAMESPACE, name));
    repositories.into_iter().chain(releases).chain([CLUSTER_ISSUER.cluster_wide("cluster-issuer")])
}

fn endpoint(client: &Client, Address { kind, object }: &Address) -> Api<DynamicObject> {
    match object.namespace.is_empty() {
        true => Api::all_with(client.clone(), &kind.resource()),
        false => Api::namespaced_with(client.clone(), &object.namespace, &kind.resource()),
    }
}

/// Fetches an object. It returns `None` if the object or its CRD is missing.
async fn get(client: &Client, address: &Address) -> Result<Option<DynamicObject>> {
    match endpoint(client, address).get(&address.object.name).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        found => Ok(Some(found?)),
    }
}

/// The change that hands an object over, unless it is missing or handed over already.
async fn adoption(client: &Client, address: Address) -> Result<Option<Change>> {
    let live = get(client, &address).await?;
    if live.is_none_or(|live| live.labels().contains_key(OWNER_KIND) || live.annotations().contains_key(ADOPT)) {
        return Ok(None);
    }
    let mut change = Change::annotate(address.clone(), ADOPT, "true", format!("hand over {address}"));
    // The original's owner references would delete Authentik's keys along with their object, so they are removed. The
    // operator sets the owners that it wants.
    change.patch["metadata"]["ownerReferences"] = Value::Null;
    Ok(Some(change))
}

/// Plans the changes to the original's objects. Adoptions come last, because they tell a later run that an object is
/// done.
///
/// An app's author can make objects that look like the original's, so no change gives one anything beyond its own
/// namespace. The original made no databases, so none is handed over.
pub async fn plan(client: &Client) -> Result<Vec<Change>> {
    let (mut changes, mut adoptions) = (Vec::new(), Vec::new());
    let mut heirs: BTreeMap<Address, BTreeSet<String>> = BTreeMap::new();
    for (kind, children) in children() {
        let owners = Api::<DynamicObject>::all_with(client.clone(), &kind.resource());
        let owners = match owners.list(&ListParams::default()).await {
            Err(kube::Error::Api(status)) if status.code == 404 => continue,
            owners => owners?,
        };
        for owner in owners {
            let (object, before) = (ObjectName::of(&owner), adoptions.len());
            for (kind, pattern) in &children {
                let name = pattern.replace('*', &object.name);
                let (namespace, name) = name.split_once('/').unwrap_or((&object.namespace, &name));
                adoptions.extend(adoption(client, kind.clone().at(namespace, name)).await?);
            }
            if adoptions.len() == before {
                continue;
            }
            if kind == ApiKind::of::<AuthentikServer>() {
                changes.extend(prepare_authentik(client, &owner).await?);
            } else if kind == ApiKind::of::<AuthentikClient>()
                && let Some(server) = server_of(&owner)
            {
                heirs.entry(server).or_default().insert(object.to_string());
            }
        }
    }
    for (server, mut names) in heirs {
        let Some(live) = get(client, &server).await? else { continue };
        let what = format!(
            "let {} keep the applications in {server} whose secrets they have",
            Vec::from_iter(names.clone()).join(", ")
        );
        names.extend(listed(live.annotations().get(INHERIT_APPLICATIONS).map(String::as_str)).map(Into::into));
        changes.push(Change::annotate(server, INHERIT_APPLICATIONS, &Vec::from_iter(names).join(","), what));
    }
    for address in bootstrapped() {
        adoptions.extend(adoption(client, address).await?);
    }
    changes.extend(adoptions);
    Ok(changes)
}

/// The AuthentikServer that an AuthentikClient names.
fn server_of(client: &DynamicObject) -> Option<Address> {
    let server = Ref::try_from(client.data["spec"]["server"].as_str()?.to_owned()).ok()?;
    Some(ApiKind::of::<AuthentikServer>().named(&server.resolve_in(&client.namespace()?)))
}

/// Stops an AuthentikServer's pods, and gives it its tables. Running pods would fill the new, empty database `postgres`
/// with tables. The upgrade of the release starts them again.
async fn prepare_authentik(client: &Client, server: &DynamicObject) -> Result<Vec<Change>> {
    let (object, mut changes) = (ObjectName::of(server), Vec::new());
    if adoption(client, HELM_RELEASE.named(&object)).await?.is_some() {
        let selector = ListParams::default().labels(&format!("app.kubernetes.io/instance={}", object.name));
        for deployment in Api::<Deployment>::namespaced(client.clone(), &object.namespace).list(&selector).await? {
            let address = ApiKind::of::<Deployment>().named(&ObjectName::of(&deployment));
            let what = format!("stop {address} until its release is upgraded");
            changes.push(Change { address, what, patch: json!({"spec": {"replicas": 0}}) });
        }
    }
    if !server.annotations().contains_key(INHERIT) {
        let address = ApiKind::of::<AuthentikServer>().named(&object);
        let what = format!("give {address} its tables in the database postgres");
        changes.push(Change::annotate(address, INHERIT, "true", what));
    }
    Ok(changes)
}
