//! `kubectl homelab forget`.

use std::process::ExitCode;

use anyhow::{Context, Result};

use crate::{names, session::Session, terminal};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A node, whose PersistentVolumes are removed too, or a pool's id as an Event gives it
    #[arg(value_name = "NODE|POOL-ID", value_parser = names::kubernetes_name)]
    what: String,
}

pub async fn run(session: &Session, Args { what }: &Args) -> Result<ExitCode> {
    // The command changes only objects of the cluster, so any node's driver can run it.
    let nodes = session.installation.nodes(None).await?;
    let node = nodes.up.first().context("no node answered")?;
    session.consent.confirm(&format!(
        "This gives up on {what} for good: claims will start empty instead of waiting for its data.\n\
         If it is a node, its PersistentVolumes are removed and their claims become Lost. No disk is touched."
    ))?;
    node.driver.change(&["forget", what], None).await?.lines().try_for_each(terminal::say)?;
    Ok(ExitCode::SUCCESS)
}
