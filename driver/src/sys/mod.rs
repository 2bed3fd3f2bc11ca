//! System calls. Work below a pool goes through directory handles, never through paths, so that a symlink
//! or a mount that appears meanwhile cannot redirect it.

mod dir;
mod mount;
mod mount_table;
mod remove;

pub use dir::{Dir, Identity};
pub use mount::{bind, has_flags, unmount};
pub use mount_table::MountTable;
pub use remove::remove_tree;
