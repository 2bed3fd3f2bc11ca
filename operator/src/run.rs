//! Start-up and shutdown.

use std::{
    io::Write,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::{Context as _, Result, bail};
use axum::{Router, http::StatusCode, routing::get};
use futures::future::OptionFuture;
use kube::Client;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};

use crate::{
    cli::{Cli, Command, Settings},
    frame::{Context, crd, lease::Lease},
    keyring::{self, Keyring},
    kinds, logging, migrate, secret,
};

pub fn command(cli: Cli) -> Result<()> {
    let Some(command) = cli.command else { return run(cli.settings) };
    logging::init(tracing::Level::WARN);
    match command {
        Command::Crds => Ok(std::io::stdout().write_all(crate::crds_yaml()?.as_bytes())?),
        Command::Keyring(args) => block_on(keyring::commands::run(args)),
        Command::Migrate(args) => block_on(migrate::run(args)),
    }
}

pub fn run(settings: Settings) -> Result<()> {
    logging::init(settings.log_level);
    block_on(serve(settings))
}

fn block_on(work: impl Future<Output = Result<()>>) -> Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}

/// Ends `work` at SIGTERM or SIGINT, which a container's first process would otherwise ignore.
pub(crate) async fn until_signalled(work: impl Future<Output = Result<()>>) -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    tokio::select! {
        outcome = work => outcome,
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    }
}

async fn serve(settings: Settings) -> Result<()> {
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
    let outcome = until_signalled(lead).await;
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
        Some(()) = OptionFuture::from(context.keyring.as_ref().map(Keyring::attend)) => {}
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
