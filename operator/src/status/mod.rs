//! The cluster as a tree, for `homelab-operator status` and for the page.
//!
//! ```text
//! observe ─ lists the cluster into `facts`; `usage` adds what the drivers' metrics say
//! tree    ─ turns the facts into a `report`, without I/O
//! text    ─ shows a report in a terminal, and `page` in a browser
//! ```

pub mod facts;
mod observe;
pub mod page;
mod report;
mod text;
mod tree;
mod usage;

use std::{
    io::{ErrorKind, IsTerminal, Write},
    process::ExitCode,
};

use anyhow::{Context, Result};
use kube::{Client, Config};
use observe::Observer;
use report::Report;
use usage::Route;

use crate::{cli::StatusArgs, run::until_signalled};

/// 1 is for errors, and 2 for a wrong command line.
const NEEDS_ATTENTION: u8 = 3;

pub async fn run(args: StatusArgs) -> Result<ExitCode> {
    let client = Client::try_default().await.context("cannot find a cluster")?;
    let in_cluster = std::env::var_os("KUBECONFIG").is_none() && Config::incluster().is_ok();
    let route = if in_cluster { Route::PodAddress } else { Route::ApiServer };
    let mut observer = Observer::new(client, route, &args.driver_namespace, &args.driver_name, &args.lease_namespace);
    if args.watch {
        until_signalled(watch(&mut observer, &args)).await?;
        return Ok(ExitCode::SUCCESS);
    }
    let report = observer.report().await?;
    show(&report, &args)?;
    Ok(if report.healthy { ExitCode::SUCCESS } else { NEEDS_ATTENTION.into() })
}

async fn watch(observer: &mut Observer, args: &StatusArgs) -> Result<()> {
    // A first failure is likely a mistake, such as the wrong cluster. Later ones are shown, and waited out.
    let mut report = observer.report().await?;
    while show(&report, args)? {
        report = observer.next(Some(&report)).await;
    }
    Ok(())
}

/// Returns whether anyone is still reading.
fn show(report: &Report, args: &StatusArgs) -> Result<bool> {
    let mut out = std::io::stdout();
    let terminal = out.is_terminal();
    let colour = terminal && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let text = match (args.json, args.watch) {
        (true, true) => serde_json::to_string(report)? + "\n",
        (true, false) => serde_json::to_string_pretty(report)? + "\n",
        (false, true) if terminal => format!("\x1b[H\x1b[2J{}", text::render(report, colour)),
        (false, true) => text::render(report, colour) + "\n",
        (false, false) => text::render(report, colour),
    };
    match out.write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        written => Ok(written.map(|()| true)?),
    }
}
