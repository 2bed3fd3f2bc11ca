//! Start-up and shutdown.

use std::{
    io::Write,
    process::ExitCode,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::{Context as _, Result, bail};
use axum::{
    Router,
    http::{StatusCode, header},
    routing::get,
};
use clap::CommandFactory;
use futures::future::OptionFuture;
use kube::{Api, Client};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};

use crate::{
    cli::{Cli, Command, KeyringArgs, KeyringCommand::Serve, LogFormat, Settings},
    frame::{Context, crd, lease::Lease},
    keyring::{self, Keyring},
    kinds::{self, bootstrap::Bootstrap},
    logging,
    metrics::{self, Metrics},
    migrate, secret, status,
};

pub fn command(cli: Cli) -> ExitCode {
    let serves = matches!(cli.command, None | Some(Command::Keyring(KeyringArgs { command: Serve(_), .. })));
    logging::init(if serves { cli.settings.log_level } else { tracing::Level::WARN }, cli.log_format);
    dispatch(cli.command, cli.settings).unwrap_or_else(|error| {
        // A server's last words are part of its log. A command's are for a person, in whichever pod it is run.
        match cli.log_format {
            LogFormat::Json if serves => tracing::error!("{error:#}"),
            _ => eprintln!("error: {error:#}"),
        }
        ExitCode::FAILURE
    })
}

fn dispatch(command: Option<Command>, settings: Settings) -> Result<ExitCode> {
    match command {
        None => block_on(serve(settings))?,
        Some(Command::Status(args)) => return block_on(status::run(args)),
        Some(Command::Ca) => block_on(print_ca())?,
        Some(Command::Crds) => std::io::stdout().write_all(crate::crds_yaml()?.as_bytes())?,
        Some(Command::Keyring(args)) => block_on(keyring::commands::run(args))?,
        Some(Command::Migrate(args)) => block_on(migrate::run(args))?,
        Some(Command::Completions { shell }) => {
            // The generator panics if it cannot write.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), env!("CARGO_PKG_NAME"), &mut script);
            std::io::stdout().write_all(&script)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn print_ca() -> Result<()> {
    let client = Client::try_default().await.context("cannot find a cluster")?;
    let name = kinds::bootstrap::object_name();
    let bootstrap = Api::<Bootstrap>::namespaced(client, &name.namespace).get(&name.name).await;
    let status = bootstrap.with_context(|| format!("cannot read Bootstrap {name}"))?.status.unwrap_or_default();
    let Some(certificate) = status.facts.ca_certificate else {
        bail!(
            "there is no private CA: bootstrap.privateCa is switched off, or it is not made yet. \
             `kubectl -n {} get bootstrap {} -o wide` says what it waits for",
            name.namespace,
            name.name
        );
    };
    Ok(writeln!(std::io::stdout(), "{}", certificate.trim_end())?)
}

fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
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
    let (ready, metrics) = (Arc::new(AtomicBool::new(false)), Arc::new(Metrics::default()));
    if let Some(address) = settings.health_address {
        let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
        tokio::spawn(axum::serve(listener, health(ready.clone(), metrics.clone())).into_future());
    }
    if let Some(port) = settings.page_port {
        status::page::start(client.clone(), settings.clone(), port).await?;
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
    for kind in &kinds {
        crd::install(&client, &kind.crd).await?;
    }
    let bootstrap = kinds::bootstrap::keep_object(client.clone(), settings.clone());
    let context = Context::new(client, settings, metrics);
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
