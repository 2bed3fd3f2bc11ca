//! An Environment's children.

use k8s_openapi::api::storage::v1::StorageClass;
use kube::ResourceExt;
use serde_json::json;

use super::Environment;
use crate::{
    cli::Settings,
    frame::{
        Child, Replace,
        api::{self, Address},
    },
    kinds::postgres_cluster::{self, PostgresCluster, PostgresClusterSpec},
    types::ObjectName,
};

impl Environment {
    pub fn storage_class(&self) -> Address {
        api::of::<StorageClass>().cluster_wide(&format!("{}-retain", self.name_any()))
    }

    pub fn storage_location(&self, settings: &Settings) -> String {
        match &self.spec.storage.location {
            Some(location) => location.to_string(),
            None => format!("{}/{}", settings.storage_path.trim_end_matches('/'), self.name_any()),
        }
    }
}

/// Deleting a class touches none of its volumes or claims, which is what makes replacing it safe.
pub fn storage_class(environment: &Environment, settings: &Settings) -> Child {
    let body = json!({
        "provisioner": settings.driver_name,
        "parameters": {"storageLocation": environment.storage_location(settings)},
        "reclaimPolicy": "Retain",
        "allowVolumeExpansion": true,
        "volumeBindingMode": "WaitForFirstConsumer",
    });
    Child::new(environment.storage_class(), body).replaceable(Replace::Outright)
}

pub fn postgres_cluster(environment: &Environment) -> Child {
    let name = ObjectName::of(environment);
    let address = api::of::<PostgresCluster>().named(&name.with_suffix(postgres_cluster::SUFFIX));
    let spec = PostgresClusterSpec { environment: name.into(), server: environment.spec.postgres.clone() };
    Child::new(address, json!({"spec": spec}))
}
