//! What the driver serves over HTTP: its health, its metrics, and the usage of its pools.

mod calls;
mod claims;
mod gauges;
mod health;
pub mod metrics;

pub use calls::Calls;
pub use claims::Claims;
pub use health::Health;
