//! Checked values. Whatever holds one of these need not check it again.

mod access;
mod id;
mod parameters;
mod path;
mod size;

pub use access::{Access, Atime, MountFlags};
pub use id::{Key, VolumeId};
pub use parameters::{Claim, Parameters};
pub use path::{PoolPath, RESERVED, Segment, absolute};
pub use size::SizeRange;
