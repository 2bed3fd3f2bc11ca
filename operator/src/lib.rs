//! An operator for homelab environments.
//!
//! ```text
//! kinds   a folder per kind: its types, a pure plan, and the effects that observe and apply
//! frame   what all kinds share: passes, watches, children, status, CRDs, the leader's lease
//! keyring what must outlive the cluster
//! migrate the command that takes over from the original operator
//! routing gateways, routes and certificates, behind one interface
//! status  the cluster as a tree, in a terminal and as a page
//! types   checked values that appear in several specs
//! ```

mod authentik;
pub mod cli;
mod frame;
mod http;
mod keyring;
mod kinds;
mod logging;
mod metrics;
mod migrate;
mod postgres;
mod routing;
pub mod run;
mod secret;
mod status;
mod third_party;
mod types;

/// Every CustomResourceDefinition, as a YAML stream.
pub fn crds_yaml() -> anyhow::Result<String> {
    let documents = kinds::all().into_iter().map(|kind| Ok(format!("---\n{}", serde_saphyr::to_string(&kind.crd)?)));
    documents.collect()
}
