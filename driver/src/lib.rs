//! A CSI driver for host-path volumes.
//!
//! ```text
//! grpc     parses a request into `model` values and maps errors to gRPC codes
//!   store  synchronous; owns pools, records and locks; knows nothing of gRPC or Kubernetes
//!     backend  what differs between a directory and an image
//!       sys    every system call that touches a pool, a device or a mount
//! ```
//!
//! `commands` reach the store beside `grpc`, from a process of their own.
//! `steering` is the only part that talks to Kubernetes, and is optional.

mod backend;
mod blocking;
pub mod cli;
pub mod commands;
mod error;
mod grpc;
mod health;
pub mod logging;
mod metrics;
mod model;
pub mod serve;
mod steering;
mod store;
mod sys;

pub use commands::doctor;
pub use sys::freeze::guard as thaw_guard;
