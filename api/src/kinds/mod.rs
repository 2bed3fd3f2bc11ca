//! The kinds. Each file holds one kind's types, the names of its parts, and how it shows in the status.
#![allow(clippy::duplicated_attributes, reason = "it takes two printer columns of one type for a repetition")]

pub mod authentik_client;
pub mod authentik_server;
pub mod bootstrap;
pub mod environment;
pub mod generate_secret;
pub mod http_service;
pub mod postgres_cluster;
pub mod postgres_database;
pub mod redis_server;

use std::fmt::Debug;

use k8s_openapi::NamespaceResourceScope;
use kube::{CustomResourceExt, Resource, api::ObjectMeta};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    ApiKind,
    summary::{Fields, Summary, Tier},
};

/// Makes an array by calling the generic function `$function` for each kind.
///
/// This is the only list of the kinds. The operator's controllers, the CRDs and the status all come from it.
#[macro_export]
macro_rules! for_each_kind {
    ($function:ident) => {
        [
            $function::<$crate::kinds::authentik_client::AuthentikClient>(),
            $function::<$crate::kinds::authentik_server::AuthentikServer>(),
            $function::<$crate::kinds::bootstrap::Bootstrap>(),
            $function::<$crate::kinds::environment::Environment>(),
            $function::<$crate::kinds::generate_secret::GenerateSecret>(),
            $function::<$crate::kinds::http_service::HttpService>(),
            $function::<$crate::kinds::postgres_cluster::PostgresCluster>(),
            $function::<$crate::kinds::postgres_database::PostgresDatabase>(),
            $function::<$crate::kinds::redis_server::RedisServer>(),
        ]
    };
}

/// Why neither the operator nor the migration goes on while one of our CRDs is cluster-wide.
pub fn cluster_wide_refusal(crd: &str) -> String {
    format!(
        "the CRD {crd} is cluster-wide, as the original operator's last version made it, and Kubernetes cannot make \
         it namespaced. Nothing was changed. kubectl homelab migrate takes only the versions of the original in which \
         every kind is namespaced. Do not simply delete the CRD, because that deletes all that its objects own; \
         follow \"If a CRD is cluster-wide\" in docs/tasks/migrate.md"
    )
}

/// One of our custom resources.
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
    const NAMING: Naming;
    const AUTHORS: Authors;
    /// Where the status lists objects of this kind.
    const TIER: Tier;

    /// Adds what is particular to this kind to an object's summary, which already has its name and its state.
    fn summarize(_object: &Fields, _summary: &mut Summary) {}
}

/// The rule for an object's name. It follows from the names of the children that are called after it.
pub enum Naming {
    /// The name has at most this many characters, because a child's name adds to it.
    Object(usize),
    /// The name has at most this many characters, and no dots.
    Slug(usize),
    /// The name is a slug that does not start with a digit, because a Service is named after it.
    Service(usize),
}

/// Who may make objects of a kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Authors {
    Administrators,
    /// Whoever may edit a namespace. Such a kind must give them no power beyond that namespace.
    AppAuthors,
}

/// A kind with its type erased, for programs that treat all kinds alike.
pub struct AnyKind {
    pub kind: ApiKind,
    pub authors: Authors,
    pub summarize: fn(&ObjectMeta, &Value) -> Summary,
}

pub fn all() -> Vec<AnyKind> {
    fn erase<K: Kind>() -> AnyKind {
        AnyKind { kind: ApiKind::of::<K>(), authors: K::AUTHORS, summarize: Summary::of::<K> }
    }
    for_each_kind!(erase).into()
}
