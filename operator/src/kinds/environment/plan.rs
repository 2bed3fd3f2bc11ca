//! An Environment's storage and services.

use homelab_api::{
    Address, ApiKind, ObjectName,
    kinds::{
        authentik_server::{AuthentikServer, AuthentikServerSpec},
        environment::Environment,
        postgres_cluster::{self, PostgresCluster, PostgresClusterSpec},
        redis_server::RedisServer,
    },
    values::names::{Label, Name},
};
use k8s_openapi::api::core::v1::ResourceQuota;
use kube::ResourceExt;
use serde_json::json;

use crate::{
    runtime::{Child, Replace},
    settings::Settings,
};

pub fn storage_location(environment: &Environment, settings: &Settings) -> String {
    match &environment.spec.storage.location {
        Some(location) => location.to_string(),
        None => format!("{}/{}", settings.storage_path.trim_end_matches('/'), environment.name_any()),
    }
}

/// The Environment's StorageClass. A change replaces it, which is safe because deleting a class touches none of its
/// volumes or claims.
pub fn storage_class(environment: &Environment, settings: &Settings) -> Child {
    let body = json!({
        "provisioner": settings.driver_name,
        "parameters": {"storageLocation": storage_location(environment, settings)},
        "reclaimPolicy": "Retain",
        "allowVolumeExpansion": true,
        "volumeBindingMode": settings.volume_binding_mode,
    });
    Child::new(environment.storage_class(), body).replaceable(Replace::Outright)
}

pub fn quota(environment: &Environment) -> (Address, Option<Child>) {
    let (address, hard) = (ApiKind::of::<ResourceQuota>().named(&ObjectName::of(environment)), &environment.spec.quota);
    (address.clone(), (!hard.is_empty()).then(|| Child::new(address, json!({"spec": {"hard": hard}}))))
}

/// The address of each service, and the service if it is switched on.
pub fn services(environment: &Environment) -> [(Address, Option<Child>); 3] {
    let (name, spec) = (ObjectName::of(environment), &environment.spec);
    let (postgres_name, redis_name) = (name.with_suffix(postgres_cluster::SUFFIX), name.with_suffix("redis-server"));

    let postgres = PostgresClusterSpec { environment: name.clone().into(), server: spec.postgres.options.clone() };
    let mut redis = spec.redis.options.clone();
    redis.allowed_namespaces.retain(|namespace| environment.admits(namespace));
    if let Some(storage) = &mut redis.persistence {
        storage.storage_class.get_or_insert(Name(environment.storage_class().object.name));
    }
    let authentik = environment.sign_on().map(|(_, subdomain)| AuthentikServerSpec {
        environment: name.into(),
        postgres_cluster: spec.authentik.options.postgres_cluster.clone().unwrap_or(postgres_name.clone().into()),
        redis_server: spec.redis.enabled.then(|| redis_name.clone().into()),
        subdomain: Label(subdomain.into()),
        release: spec.authentik.options.release.clone(),
    });
    [
        (ApiKind::of::<PostgresCluster>().named(&postgres_name), spec.postgres.enabled.then(|| json!(postgres))),
        (ApiKind::of::<RedisServer>().named(&redis_name), spec.redis.enabled.then(|| json!(redis))),
        (ApiKind::of::<AuthentikServer>().named(&environment.authentik_name()), authentik.map(|spec| json!(spec))),
    ]
    .map(|(address, spec)| (address.clone(), spec.map(|spec| Child::new(address, json!({"spec": spec})))))
}
