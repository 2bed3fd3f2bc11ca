//! `kubectl homelab`, the one command for a whole cluster.
//!
//! The plugin never touches a disk of the cluster itself. It runs `homelab-csi` or `homelab-operator` in their pods,
//! through the API server, and puts their answers together.
//!
//! ```text
//! args      ─ the command line
//! commands  ─ a file for each command
//! session   ─ what every command gets: the client, the namespace filter and the user's consent
//! choice    ─ which node's data a name means, without I/O
//! transfer  ─ files and streams on the user's machine
//! cluster   ─ the way to every node and to the operator's pod
//! terminal  ─ tables, questions and progress bars
//! ```

mod args;
mod choice;
pub mod cluster;
mod commands;
mod entry;
pub mod exit;
pub mod names;
pub mod session;
pub mod terminal;
mod transfer;

pub use entry::main;
