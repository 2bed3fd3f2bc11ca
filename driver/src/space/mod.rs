//! A pool's free space: the reserve, accounting, purging the trash, emergency space, and measuring usage.

mod budget;
pub mod emergency_space;
mod purge;
pub mod staging;
mod usage;

pub use budget::Budget;
pub use purge::{TrashPolicy, purge_entry};
pub use staging::Stage;
pub use usage::PoolMeter;
