//! `kubectl homelab import`. The data waits for the next claim of its name and replaces nothing.

use std::{collections::BTreeSet, path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, bail, ensure};
use homelab_api::driver::{PoolRow, TrashRow, VolumeRow};

use crate::{
    choice::Entry,
    cluster::{Node, Nodes},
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
    /// The pool that the claim's class uses [default: that of the claim's volume, or else the node's first]
    #[arg(long, value_name = "DIR")]
    pool: Option<PathBuf>,
}

pub async fn run(session: &Session, args: &Args) -> Result<ExitCode> {
    let (claim, source) = (args.claim.resolve(&session.scope)?, args.source.open().await?);
    let bound = session.installation.bound(&claim).await?;
    let bound_to = bound.as_ref().map(|bound| bound.node.clone());
    let named = args.only.node.clone().or(bound_to.clone());
    let nodes = session.installation.nodes(named.as_deref()).await?;
    let name = match named {
        Some(name) => name,
        None => choose_node(&nodes, &claim).await?,
    };
    let node = nodes.up.into_iter().find(|node| node.name == name);
    let mut node = node.with_context(|| format!("node {name} did not answer"))?;
    let in_use = bound.filter(|bound| bound.node == name).map(|bound| PathBuf::from(bound.path));
    let pools = node.pools.iter().map(|pool| &pool.path);
    let claims_pool = pools.filter(|pool| in_use.as_ref().is_some_and(|path| path.starts_with(pool))).max().cloned();
    let chosen = args.pool.clone().or(claims_pool);
    node.put_first(chosen.as_deref())?;
    let pool = node.pools.iter().find(|pool| chosen.as_ref().is_none_or(|chosen| pool.path == *chosen));
    let mut words = vec!["import".to_owned(), format!("--claim={claim}")];
    if let Some((pool, length)) = pool.zip(source.length)
        && may_purge(session, &node, pool, length).await?
    {
        words.push(format!("--size={length}"));
    }

    let bar = terminal::progress("Importing", source.length);
    let mut archive = bar.wrap_async_read(source.reader);
    let said = node.change(&Vec::from_iter(words.iter().map(String::as_str)), Some(&mut archive)).await;
    bar.finish_and_clear();
    said?.iter().try_for_each(terminal::say)?;
    // The driver says the same of data on its own node.
    if let Some(other) = bound_to.filter(|other| *other != name) {
        terminal::say(format_args!("{claim} still uses its data on {other}: delete the claim and make it again."))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Whether the trash may make way, which it does only for an archive whose size the driver is told. One that cannot fit
/// is refused before it is sent, and one that fits only in the trash's place needs consent.
async fn may_purge(session: &Session, node: &Node, pool: &PoolRow, length: u64) -> Result<bool> {
    let Some(available) = pool.available else { return Ok(false) };
    let reserve = pool.reserve.unwrap_or(0);
    if length.saturating_add(reserve) <= available {
        return Ok(false);
    }
    let trash: Vec<TrashRow> = node.json(TrashRow::COMMAND).await?;
    let in_trash: u64 = trash.iter().filter(|it| it.pool.as_ref() == Some(&pool.path)).filter_map(|it| it.used).sum();
    let [size, free] = [length, available.saturating_sub(reserve)].map(terminal::size);
    let shortage =
        format!("pool {} on {} has room for {free}, and the archive has {size}", pool.path.display(), node.name);
    ensure!(length.saturating_add(reserve) <= available.saturating_add(in_trash), "{shortage}; nothing was imported");
    session.consent.confirm(&format!("The {shortage}. The oldest volumes in its trash may be purged to make room."))?;
    Ok(true)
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
