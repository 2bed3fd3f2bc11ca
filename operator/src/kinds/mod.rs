//! The kinds. Each folder has `types` (the CRD), `plan` (pure) and `mod` (the effects).

mod environment;
mod postgres_cluster;
mod postgres_database;
mod workload;

use crate::frame::{Registration, register};

pub fn all() -> Vec<Registration> {
    vec![
        register::<environment::Environment>(),
        register::<postgres_cluster::PostgresCluster>(),
        register::<postgres_database::PostgresDatabase>(),
    ]
}
