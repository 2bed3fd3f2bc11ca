//! The gRPC services.

pub mod authority;
mod controller;
mod identity;
mod node;
mod parse;
pub mod registration;
mod status;
mod topology;
mod wire;

use std::{collections::HashMap, sync::Arc};

use homelab_proto::csi::{
    controller_server::ControllerServer, identity_server::IdentityServer, node_server::NodeServer,
};
use parking_lot::Mutex;
use tonic::{Response, Status, service::Routes};

use crate::{
    error::{Error, Result},
    model::{Source, VolumeId},
    steering::Steering,
    store::{Route, Store},
};

type Reply<T> = Result<Response<T>, Status>;

/// Serves Identity, Controller and Node.
pub struct Driver {
    pub name: String,
    pub node_id: String,
    pub store: Arc<Store>,
    pub steering: Option<Arc<Steering>>,
    /// The `storageLocation` of classes that name none, on a node that lacks the cluster's first pool. Using the node's
    /// own first pool would give a claim another path here than where its data is.
    pub default_location: Option<std::path::PathBuf>,
    pub unlimited_capacity: bool,
    pub accounting: bool,
    /// The errors of copies that failed after their client had stopped waiting, by request name.
    pub undelivered_errors: Arc<Mutex<HashMap<String, Error>>>,
}

impl Driver {
    pub fn into_routes(self) -> Routes {
        let driver = Arc::new(self);
        Routes::new(IdentityServer::from_arc(driver.clone()))
            .add_service(ControllerServer::from_arc(driver.clone()))
            .add_service(NodeServer::from_arc(driver))
    }

    /// Runs work that may take longer than its client waits. If it then fails, the next retry gets the error. Otherwise
    /// each retry would start the work again, and the user would only ever see a timeout.
    async fn with_store_for_copy<T: Send + 'static>(
        &self,
        route: Route,
        request: String,
        work: impl FnOnce(&Store) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if let Some(error) = self.undelivered_errors.lock().remove(&request) {
            return Err(error);
        }
        let (undelivered_errors, (reply, answer)) = (self.undelivered_errors.clone(), tokio::sync::oneshot::channel());
        let deliver = move |store: &Store| {
            // An `Aborted` error is not kept, because it only says that an earlier try was still running.
            if let Err(Err(error)) = reply.send(work(store))
                && !matches!(error, Error::Aborted(_))
            {
                tracing::warn!("{request} failed after its caller left: {error}");
                undelivered_errors.lock().insert(request, error);
            }
            Ok(())
        };
        self.store.run(route, deliver).await?;
        answer.await.map_err(|_| Error::Unavailable("the call did not finish".into()))?
    }

    async fn with_volume<T: Send + 'static>(
        &self,
        id: VolumeId,
        work: impl FnOnce(&Store) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.store.run(self.store.route_to(Source::Volume(id)), work).await
    }
}
