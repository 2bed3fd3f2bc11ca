//! What several kinds need.

pub mod environments;
pub mod job;
pub mod platform;
pub mod postgres_clusters;
pub mod workload;
