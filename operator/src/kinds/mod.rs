//! What the operator does for each kind. The types are in `homelab_api::kinds`.
//!
//! In a kind's folder, `plan` works out without I/O what should exist, and `mod` observes and applies. A kind never
//! uses another's folder: what several need is in `homelab_api` if it is pure, and otherwise in `shared`.

mod authentik_client;
mod authentik_server;
pub mod bootstrap;
mod environment;
mod generate_secret;
mod http_service;
mod postgres_cluster;
mod postgres_database;
mod redis_server;
mod shared;

pub use shared::platform::{Pass, Platform};

use crate::runtime::{Reconcile, Registration};

/// The controller of every kind in `homelab_api`'s list. A kind that lacks a folder here does not compile.
pub fn all() -> Vec<Registration<Platform>> {
    fn register<K: Reconcile<Platform>>() -> Registration<Platform> {
        Registration::of::<K>()
    }
    homelab_api::for_each_kind!(register).into()
}

/// An object of one of our kinds, for the tests of plans.
#[cfg(test)]
fn example<K: serde::de::DeserializeOwned>(namespace: &str, name: &str, spec: serde_json::Value) -> K {
    serde_json::from_value(serde_json::json!({"metadata": {"namespace": namespace, "name": name}, "spec": spec}))
        .unwrap()
}
