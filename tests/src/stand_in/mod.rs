//! Stand-ins for what cannot run in the local cluster: Flux, cert-manager, a Gateway API controller and Authentik.

mod authentik;
mod controllers;
mod crds;
mod schema;

use std::{collections::HashMap, path::PathBuf, sync::Arc};

pub use authentik::{Fault, StandInAuthentik};
pub use controllers::FAILING_VERSION;
pub use crds::{install_crds, remove_crds};
use parking_lot::Mutex;

use crate::{eventually, repository, say};

/// A folder of third-party schemas to check against, if there is one. They are not ours to ship.
fn schemas(folder: &str) -> Option<PathBuf> {
    let root = std::env::var_os("HOMELAB_SCHEMAS").map_or_else(|| repository().join("../shared"), PathBuf::from);
    Some(root.join(folder)).filter(|path| path.is_dir())
}

type Servers = Arc<Mutex<HashMap<String, Arc<StandInAuthentik>>>>;

pub struct Platform {
    servers: Servers,
}

impl Platform {
    pub fn start() -> Self {
        say("STAND-IN: Flux, cert-manager, the Gateway API controller and Authentik are stand-ins; Istio does not run");
        if schemas("authentik").is_none() {
            say(
                "SKIPPED: Authentik's API schemas are not present, so its stand-in's traffic is not checked against them",
            );
        }
        install_crds();
        let servers = Servers::default();
        let shared = servers.clone();
        std::thread::spawn(move || {
            tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()
                .unwrap()
                .block_on(controllers::run(shared));
        });
        Self { servers }
    }

    /// The server that the HelmRelease `namespace/name` installed.
    #[track_caller]
    pub fn authentik(&self, release: &str) -> Arc<StandInAuthentik> {
        eventually(|| self.servers.lock().get(release).cloned().ok_or_else(|| format!("{release} is not installed")))
    }
}
