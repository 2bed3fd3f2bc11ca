//! An operator for homelab environments.
//!
//! Each line may use only the lines below it, which `tests/layers` checks.
//!
//! ```text
//! serve  manifests   start-up and shutdown; the files that `make crds` writes
//! kinds              a folder per kind: its pure plan, and the effects that observe and apply
//! settings           the flags
//! routing  install   Istio or Gateway API behind one interface; Flux releases
//! clients  keyring   Authentik and Postgres; values and names that outlive the cluster
//! runtime            the pass, apply, watches and conditions
//! ```
//!
//! The kinds' types are in `homelab_api`. The status, its page, the migration and the keyring's commands are in
//! `homelab_cli`, which only the program in `bin/` calls.

mod clients;
mod install;
pub mod keyring;
mod kinds;
mod manifests;
mod routing;
mod runtime;
mod serve;
mod settings;

pub use manifests::{chart_kinds_yaml, crds_yaml};
pub use runtime::{http, until_signalled};
pub use serve::serve;
pub use settings::Settings;
