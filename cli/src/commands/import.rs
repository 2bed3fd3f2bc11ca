//! `kubectl homelab import`. The data waits for the next claim of its name and replaces nothing, so nothing is asked.

use std::{collections::BTreeSet, path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, bail};
use homelab_api::driver::VolumeRow;

use crate::{
    choice::Entry,
    cluster::Nodes,
    names::{FullName, Name},
    session::{OnNode, Session},
    terminal,
    transfer::SourceArgs,
};

#[derive(Debug, clap::Args)]
#[command(after_help = "Without --node, the data goes to the node that has the claim's data now, or to the only node.")]
pub struct Args {
    /// The claim that is to get the data, as NAME or NAMESPACE/NAME
    claim: Name,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    only: OnNode,
    /// The pool that the claim's class uses, if that is not the node's first
    #[arg(long, value_name = "DIR")]
    pool: Option<PathBuf>,
}

pub async fn run(session: &Session, args: &Args) -> Result<ExitCode> {
    let (claim, source) = (args.claim.resolve(&session.scope)?, args.source.open().await?);
    let bound_to = session.installation.bound(&claim).await?.map(|bound| bound.node);
    let named = args.only.node.clone().or(bound_to.clone());
    let nodes = session.installation.nodes(named.as_deref()).await?;
    let name = match named {
        Some(name) => name,
        None => choose_node(&nodes, &claim).await?,
    };
    let node = nodes.up.into_iter().find(|node| node.name == name);
    let mut node = node.with_context(|| format!("node {name} did not answer"))?;
    node.put_first(args.pool.as_deref())?;

    let bar = terminal::progress("Importing", source.length);
    let mut archive = bar.wrap_async_read(source.reader);
    let said = node.change(&["import", &format!("--claim={claim}")], Some(&mut archive)).await;
    bar.finish_and_clear();
    said?.iter().try_for_each(terminal::say)?;
    // The driver says the same of data on its own node.
    if let Some(other) = bound_to.filter(|other| *other != name) {
        terminal::say(format_args!("{claim} still uses its data on {other}: delete the claim and make it again."))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// The cluster's only node, or the one that has data of the claim.
async fn choose_node(nodes: &Nodes, claim: &FullName) -> Result<String> {
    if let ([only], []) = (&nodes.up[..], &nodes.down[..]) {
        return Ok(only.name.clone());
    }
    let (answers, name) = (nodes.list::<VolumeRow>(VolumeRow::COMMAND).await?, claim.to_string());
    let holders = answers.items.iter().filter(|item| item.row.claim() == Some(&name)).map(|item| &*item.node);
    let holders = Vec::from_iter(holders.collect::<BTreeSet<_>>());
    let why = match holders[..] {
        _ if answers.is_partial() => format!("it is not known where {claim} has data"),
        [node] => return Ok(node.into()),
        [] => format!("{claim} has no data on any node yet"),
        _ => format!("{claim} has data on each of {}", holders.join(", ")),
    };
    let choices = nodes.up.iter().map(|node| match node.pools.first().and_then(|pool| pool.available) {
        Some(free) => format!("{} ({} free)", node.name, terminal::size(free)),
        None => node.name.clone(),
    });
    bail!("{why}, so choose a node with --node: {}", choices.collect::<Vec<_>>().join(", "))
}
