//! `kubectl homelab new-pool-id`.

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result};

use crate::{names, session::Session};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The node that has the copy
    #[arg(value_parser = names::kubernetes_name)]
    node: String,
    /// The pool [default: the node's first]
    #[arg(long, value_name = "DIR")]
    pool: Option<PathBuf>,
}

pub async fn run(session: &Session, Args { node, pool }: &Args) -> Result<ExitCode> {
    let mut nodes = session.installation.nodes(Some(node)).await?;
    let mut driver = nodes.up.pop().with_context(|| format!("node {node} did not answer"))?;
    driver.put_first(pool.as_deref())?;
    session.consent.confirm(&format!(
        "This makes the pool on {node} a pool of its own, apart from the one that it is a copy of. No data is touched.\n\
         Claims that are Bound to its volumes will use them as they are, even if they are older."
    ))?;
    driver.run(&["new-pool-id"]).await.map(|()| ExitCode::SUCCESS)
}
