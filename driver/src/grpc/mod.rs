//! The gRPC services.

pub mod authority;
mod controller;
mod identity;
mod node;
mod parse;
pub mod registration;
mod status;
mod topology;

use std::sync::Arc;

use homelab_proto::csi::{
    controller_server::ControllerServer, identity_server::IdentityServer, node_server::NodeServer,
};
use tonic::{Response, Status, service::Routes};

use crate::{
    error::{Error, Result},
    steering::Steering,
    store::Store,
};

type Reply<T> = Result<Response<T>, Status>;

/// Serves Identity, Controller and Node.
pub struct Driver {
    pub name: String,
    pub node_id: String,
    pub store: Arc<Store>,
    pub steering: Option<Steering>,
    pub unlimited_capacity: bool,
}

impl Driver {
    pub fn into_routes(self) -> Routes {
        let driver = Arc::new(self);
        Routes::new(IdentityServer::from_arc(driver.clone()))
            .add_service(ControllerServer::from_arc(driver.clone()))
            .add_service(NodeServer::from_arc(driver))
    }

    /// Runs `work` on a thread of its own, where it finishes even if the client hangs up.
    async fn with_store<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Store) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let store = self.store.clone();
        let finished = tokio::task::spawn_blocking(move || work(&store)).await;
        finished.map_err(|cause| Error::Unavailable(format!("the call did not finish: {cause}")))?
    }
}
