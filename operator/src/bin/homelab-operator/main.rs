//! `homelab-operator`. With no command it is the operator. Most of its commands call the code of `kubectl homelab`.

mod args;
mod keyring;
mod logging;

use std::{io::Write, process::ExitCode};

use anyhow::{Context, Result, anyhow};
use clap::{CommandFactory, Parser};
use homelab_cli::{
    ca, migrate,
    status::{self, Observer, Output, Route, Source},
    terminal::Consent,
};
use homelab_operator::{Settings, http, until_signalled};
use kube::{Client, Config};

use self::args::{Cli, Command, KeyringArgs, KeyringCommand::Serve, LogFormat, StatusArgs};

fn main() -> ExitCode {
    let cli = Cli::parse();
    let serves = matches!(cli.command, None | Some(Command::Keyring(KeyringArgs { command: Serve(_), .. })));
    logging::init(if serves { cli.log_level } else { tracing::Level::WARN }, cli.log_format);
    dispatch(cli.command, cli.settings, cli.page_port).unwrap_or_else(|error| {
        // A server's error goes into its log. A command's error is for a person, so it stays plain even in a pod that
        // logs JSON.
        match cli.log_format {
            LogFormat::Json if serves => tracing::error!("{error:#}"),
            _ => eprintln!("error: {error:#}"),
        }
        ExitCode::FAILURE
    })
}

fn dispatch(command: Option<Command>, settings: Settings, page_port: Option<u16>) -> Result<ExitCode> {
    match command {
        None => block_on(operate(settings, page_port))?,
        Some(Command::Status(args)) => return block_on(show_status(args)),
        Some(Command::Ca) => block_on(async { ca::print(connect().await?).await })?,
        Some(Command::Crds) => std::io::stdout().write_all(homelab_operator::crds_yaml()?.as_bytes())?,
        Some(Command::ChartKinds) => std::io::stdout().write_all(homelab_operator::chart_kinds_yaml().as_bytes())?,
        Some(Command::Keyring(args)) => block_on(keyring::run(args))?,
        Some(Command::Migrate(args)) => {
            block_on(async { migrate::run(&connect().await?, &args, Consent::Given).await })?
        }
        Some(Command::Completions { shell }) => {
            // The script goes through a buffer, because the generator panics if it cannot write.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), env!("CARGO_PKG_NAME"), &mut script);
            std::io::stdout().write_all(&script)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}

async fn connect() -> Result<Client> {
    Client::try_default().await.context("cannot find a cluster")
}

async fn operate(settings: Settings, page_port: Option<u16>) -> Result<()> {
    let client = connect().await?;
    if let Some(port) = page_port {
        let Settings { namespace, driver_name, lease_namespace, .. } = settings.clone();
        let names = status::InstalledNames { driver_name, lease_namespace };
        let source = Source { client: client.clone(), route: pod_address()?, driver_namespace: namespace, names };
        status::page::start(source, port).await?;
    }
    homelab_operator::serve(client, settings).await
}

async fn show_status(StatusArgs { watch, json, driver_namespace, names }: StatusArgs) -> Result<ExitCode> {
    let client = connect().await?;
    let in_cluster = std::env::var_os("KUBECONFIG").is_none() && Config::incluster().is_ok();
    let route = if in_cluster { pod_address()? } else { Route::ApiServer };
    let shown = status::run(Observer::new(Source { client, route, driver_namespace, names }), Output { watch, json });
    if watch { until_signalled(async { shown.await.map(drop) }).await.map(|()| ExitCode::SUCCESS) } else { shown.await }
}

fn pod_address() -> Result<Route> {
    Ok(Route::PodAddress(http::client().map_err(|why| anyhow!(why))?.clone()))
}
