//! What the driver serves over HTTP: its health, its metrics, and the usage of its pools.

mod calls;
mod gauges;
mod health;
pub mod metrics;

pub use calls::Calls;
pub use health::Health;
