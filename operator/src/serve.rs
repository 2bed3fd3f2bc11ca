//! Start-up and shutdown.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use anyhow::{Context as _, Result, bail};
use axum::{
    Router,
    http::{StatusCode, header},
    routing::get,
};
use futures::future::OptionFuture;
use kube::Client;
use tokio::net::TcpListener;

use crate::{
    keyring::Keyring,
    kinds::{self, Platform},
    runtime::{
        Context, crd,
        lease::Lease,
        metrics::{self, Metrics},
        secret, until_signalled,
    },
    settings::Settings,
};

/// Runs the operator until it is told to stop or loses the lease.
pub async fn serve(client: Client, settings: Settings) -> Result<()> {
    let (ready, metrics) = (Arc::new(AtomicBool::new(false)), Arc::new(Metrics::default()));
    if let Some(address) = settings.health_address {
        let listener = TcpListener::bind(&*homelab_api::listen::candidates(address)).await;
        let listener = listener.with_context(|| format!("cannot listen on {address}"))?;
        tokio::spawn(axum::serve(listener, health(ready.clone(), metrics.clone())).into_future());
    }
    let identity = settings.identity.clone().unwrap_or_else(secret::token);
    let lease = Lease::new(client.clone(), &settings.lease_namespace, identity);
    let lead = async {
        lease.acquire().await;
        tokio::select! {
            () = lease.keep() => bail!("lost the lease, so another instance may be active"),
            outcome = operate(client, settings, metrics, &ready) => outcome,
        }
    };
    let outcome = until_signalled(lead).await;
    // Every pass ended with `lead`, so a successor may start at once.
    lease.release().await;
    outcome
}

async fn operate(client: Client, settings: Settings, metrics: Arc<Metrics>, ready: &AtomicBool) -> Result<()> {
    let kinds = kinds::all();
    crd::install(&client, kinds.iter().map(|kind| kind.crd)).await?;
    let bootstrap = kinds::bootstrap::keep_object(client.clone(), settings.clone());
    let keyring = Keyring::new(client.clone(), &settings.namespace, &settings.keyring);
    let context = Context::new(client, settings.resync(), metrics);
    let platform = Arc::new(Platform { settings, keyring });
    // All controllers are started before any is polled, so that each pass finds the cache of every kind.
    let controllers: Vec<_> = kinds.iter().map(|kind| (kind.start)(context.clone(), platform.clone())).collect();
    ready.store(true, Ordering::Relaxed);
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "active");
    tokio::select! {
        _ = futures::future::select_all(controllers) => {}
        () = bootstrap => {}
        Some(()) = OptionFuture::from(platform.keyring.as_ref().map(Keyring::attend)) => {}
    }
    bail!("a controller stopped")
}

fn health(ready: Arc<AtomicBool>, metrics: Arc<Metrics>) -> Router {
    let readiness = move || {
        std::future::ready(match ready.load(Ordering::Relaxed) {
            true => (StatusCode::OK, "ok\n"),
            false => (StatusCode::SERVICE_UNAVAILABLE, "waiting for the lease or for the CRDs\n"),
        })
    };
    let scrape = move || {
        let reply = metrics.encode().map(|text| ([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], text));
        std::future::ready(reply.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR))
    };
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(scrape))
}
