//! The chart on a real two-node cluster, under its own RBAC. Each test keeps to namespaces of its own.

mod admission;
mod environment;
mod fixtures;
mod operator;
mod postgres_cluster;
mod postgres_database;
mod storage;

mod prelude {
    pub use std::{sync::LazyLock, time::Duration};

    pub use homelab_tests::{lab::*, *};
    pub use serde_json::{Value, json};

    pub use crate::fixtures::*;
}
