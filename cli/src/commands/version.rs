//! `kubectl homelab version`.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use serde::Serialize;

use crate::{
    cluster::VERSION,
    exit,
    session::{Format, Listing, Options, Session},
    terminal::{self, Table},
};

#[derive(Serialize)]
struct Row {
    program: &'static str,
    node: Option<String>,
    /// This is missing if the program did not answer.
    version: Option<String>,
}

/// The plugin's own version is shown even if there is no cluster to ask.
pub async fn run(options: &Options, listing: &Listing) -> Result<ExitCode> {
    let mut rows = vec![Row { program: "kubectl-homelab", node: None, version: Some(VERSION.into()) }];
    let asked = ask_cluster(options, &mut rows).await;
    if listing.output == Some(Format::Json) {
        terminal::print_json(&serde_json::json!({"items": rows}))?;
    } else {
        let mut table = Table::new(&["PROGRAM", "NODE", "VERSION"], &[], false);
        rows.iter().for_each(|row| table.row([Some(row.program.into()), row.node.clone(), row.version.clone()]));
        table.print()?;
    }
    asked?;
    Ok(exit::attention_if(rows.iter().any(|row| row.version.as_deref() != Some(VERSION))))
}

/// The chart can be installed without the driver or without the operator.
async fn ask_cluster(options: &Options, rows: &mut Vec<Row>) -> Result<()> {
    let installation = Session::open(options).await?.installation;
    let has_driver = installation.has_driver().await?;
    let operator = |version| Row { program: "homelab-operator", node: None, version };
    match installation.operator_if_installed().await {
        Ok(Some(program)) => rows.push(operator(Some(program.version))),
        Ok(None) => ensure!(has_driver, installation.not_installed("driver or the operator")),
        Err(error) => {
            terminal::warn(format_args!("{error:#}"));
            rows.push(operator(None));
        }
    }
    if has_driver {
        let nodes = installation.nodes(None).await?;
        let driver = |node, version| Row { program: "homelab-csi", node: Some(node), version };
        rows.extend(nodes.up.into_iter().map(|node| driver(node.name, Some(node.driver.version))));
        rows.extend(nodes.down.into_iter().map(|absent| driver(absent.node, None)));
    }
    Ok(())
}
