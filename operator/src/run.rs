//! Start-up and shutdown.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use anyhow::{Context as _, Result, bail};
use axum::{Router, http::StatusCode, routing::get};
use kube::Client;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tracing_subscriber::{
    filter::{LevelFilter, Targets},
    prelude::*,
};

use crate::{
    cli::Settings,
    frame::{Context, crd, lease::Lease},
    kinds, secret,
};

pub fn run(settings: Settings) -> Result<()> {
    // The libraries print requests, replies and statements, and with them credentials.
    let filter =
        Targets::new().with_default(LevelFilter::OFF).with_target(env!("CARGO_CRATE_NAME"), settings.log_level);
    let format = tracing_subscriber::fmt::layer().with_target(false).with_writer(std::io::stderr);
    tracing_subscriber::registry().with(format).with(filter).init();
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(serve(settings))
}

async fn serve(settings: Settings) -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let client = Client::try_default().await.context("cannot find a cluster")?;
    let ready = Arc::new(AtomicBool::new(false));
    if let Some(address) = settings.health_address {
        let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
        tokio::spawn(axum::serve(listener, health(ready.clone())).into_future());
    }
    let identity = settings.identity.clone().unwrap_or_else(secret::token);
    let lease = Lease::new(client.clone(), &settings.lease_namespace, identity);
    let lead = async {
        lease.acquire().await;
        tokio::select! {
            () = lease.keep() => bail!("lost the lease, so another instance may be active"),
            outcome = operate(client, settings, &ready) => outcome,
        }
    };
    let outcome = tokio::select! {
        outcome = lead => outcome,
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    };
    // Every pass ended with `lead`, so a successor may start at once.
    lease.release().await;
    outcome
}

async fn operate(client: Client, settings: Settings, ready: &AtomicBool) -> Result<()> {
    let kinds = kinds::all();
    for kind in &kinds {
        crd::install(&client, &kind.crd).await?;
    }
    let bootstrap = kinds::bootstrap::keep_object(client.clone(), settings.clone());
    let context = Context::new(client, settings);
    // All are started before any is polled, so that each pass finds the cache of every kind.
    let controllers: Vec<_> = kinds.iter().map(|kind| (kind.start)(context.clone())).collect();
    ready.store(true, Ordering::Relaxed);
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "active");
    tokio::select! {
        _ = futures::future::select_all(controllers) => {}
        () = bootstrap => {}
    }
    bail!("a controller stopped")
}

fn health(ready: Arc<AtomicBool>) -> Router {
    let readiness = move || {
        std::future::ready(match ready.load(Ordering::Relaxed) {
            true => (StatusCode::OK, "ok\n"),
            false => (StatusCode::SERVICE_UNAVAILABLE, "waiting for the lease or for the CRDs\n"),
        })
    };
    Router::new().route("/healthz", get(async || "ok\n")).route("/readyz", get(readiness))
}
