//! `/healthz` fails when a restart would help, and `/readyz` when the node cannot serve all of its volumes.

use std::{path::PathBuf, sync::Arc};

use axum::{Router, extract::State, http::StatusCode, routing::get};

use crate::{
    grpc::registration::{self, Registrar},
    store::Store,
};

pub struct Health {
    pub sockets: Vec<PathBuf>,
    pub registrar: Option<Arc<Registrar>>,
    pub store: Arc<Store>,
}

impl Health {
    pub fn into_router(self) -> Router {
        Router::new()
            .route("/healthz", get(async |State(health): State<Arc<Self>>| answer(health.alive())))
            .route("/readyz", get(async |State(health): State<Arc<Self>>| answer(health.ready().await)))
            .with_state(Arc::new(self))
    }

    fn alive(&self) -> Result<(), String> {
        if let Some(socket) = self.sockets.iter().find(|socket| !socket.exists()) {
            return Err(format!("the socket {} was removed", socket.display()));
        }
        match self.registration() {
            Some(registration::State::Rejected(why)) => Err(format!("kubelet refused the driver: {why}")),
            _ => Ok(()),
        }
    }

    async fn ready(&self) -> Result<(), String> {
        self.alive()?;
        if let Some(registration::State::Pending) = self.registration() {
            return Err("kubelet has not registered the driver; is the kubelet directory right?".into());
        }
        self.store.check_pools().await.map_err(|error| error.to_string())
    }

    fn registration(&self) -> Option<registration::State> {
        self.registrar.as_deref().map(Registrar::state)
    }
}

fn answer(outcome: Result<(), String>) -> (StatusCode, String) {
    match outcome {
        Ok(()) => (StatusCode::OK, "ok\n".into()),
        Err(why) => (StatusCode::SERVICE_UNAVAILABLE, why + "\n"),
    }
}
