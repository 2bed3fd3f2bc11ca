//! Kubelet's plugin registration, which spares each node a registrar sidecar.

use std::sync::Arc;

use homelab_proto::registration::{
    InfoRequest, PluginInfo, RegistrationStatus, RegistrationStatusResponse,
    registration_server::{Registration, RegistrationServer},
};
use parking_lot::Mutex;
use tonic::{Request, Response, service::Routes};

use super::Reply;

pub struct Registrar {
    driver_name: String,
    endpoint: String,
    state: Mutex<State>,
}

#[derive(Clone)]
pub enum State {
    Pending,
    Accepted,
    Rejected(String),
}

impl Registrar {
    pub fn new(driver_name: String, endpoint: String) -> Arc<Self> {
        Arc::new(Self { driver_name, endpoint, state: Mutex::new(State::Pending) })
    }

    pub fn routes(self: &Arc<Self>) -> Routes {
        Routes::new(RegistrationServer::from_arc(self.clone()))
    }

    pub fn state(&self) -> State {
        self.state.lock().clone()
    }
}

#[tonic::async_trait]
impl Registration for Registrar {
    async fn get_info(&self, _: Request<InfoRequest>) -> Reply<PluginInfo> {
        Ok(Response::new(PluginInfo {
            r#type: "CSIPlugin".into(),
            name: self.driver_name.clone(),
            endpoint: self.endpoint.clone(),
            supported_versions: vec!["1.0.0".into()],
        }))
    }

    async fn notify_registration_status(
        &self,
        request: Request<RegistrationStatus>,
    ) -> Reply<RegistrationStatusResponse> {
        let RegistrationStatus { plugin_registered, error } = request.into_inner();
        *self.state.lock() = if plugin_registered {
            tracing::info!("registered with kubelet");
            State::Accepted
        } else {
            tracing::error!("kubelet refused the driver: {error}");
            State::Rejected(error)
        };
        Ok(Response::new(RegistrationStatusResponse {}))
    }
}
