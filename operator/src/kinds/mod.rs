//! The kinds. Each folder has `types` (the CRD), `plan` (pure) and `mod` (the effects).
#![allow(clippy::duplicated_attributes, reason = "it takes two printer columns of one type for a repetition")]

pub mod authentik_client;
pub mod authentik_server;
pub mod bootstrap;
pub mod environment;
pub mod generate_secret;
pub mod http_service;
pub mod job;
pub mod postgres_cluster;
pub mod postgres_database;
pub mod redis_server;
mod workload;

use crate::frame::{Registration, register};

pub fn all() -> Vec<Registration> {
    vec![
        register::<authentik_client::AuthentikClient>(),
        register::<authentik_server::AuthentikServer>(),
        register::<bootstrap::Bootstrap>(),
        register::<environment::Environment>(),
        register::<generate_secret::GenerateSecret>(),
        register::<http_service::HttpService>(),
        register::<postgres_cluster::PostgresCluster>(),
        register::<postgres_database::PostgresDatabase>(),
        register::<redis_server::RedisServer>(),
    ]
}

/// An object of one of our kinds, for the tests of plans.
#[cfg(test)]
fn example<K: serde::de::DeserializeOwned>(namespace: &str, name: &str, spec: serde_json::Value) -> K {
    serde_json::from_value(serde_json::json!({"metadata": {"namespace": namespace, "name": name}, "spec": spec}))
        .unwrap()
}
