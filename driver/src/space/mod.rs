//! A pool's free space: the reserve, accounting, purging the trash, emergency space, and measuring usage.

mod budget;
pub mod emergency_space;
mod expiry;
mod policy;
mod purge;
pub mod staging;
mod usage;

pub use budget::{Budget, Purpose};
pub use expiry::Expiry;
pub use policy::{Policy, TrashPolicy};
pub use purge::purge_entry;
pub use staging::Stage;
pub use usage::PoolMeter;
