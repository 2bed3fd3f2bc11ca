//! `kubectl homelab forget`. The driver decides what is lost and gives it up. The plugin asks the user, restarts a
//! driver that is to see a new disk, and makes the claims again.

mod claims;
mod driver;

use std::process::ExitCode;

use anyhow::{Result, ensure};
use driver::Runner;
use homelab_api::driver::Loss;

use crate::{
    names::{self, FullName, Name},
    session::Session,
    terminal,
};

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Of a node that is down or gone, it gives up everything. Of a node that runs, it gives up only \
                        the pools and the claims' data that the node no longer has. It lists them before it asks."
)]
pub struct Args {
    /// A node that is gone or has lost data, or the id of a pool
    #[arg(value_name = "NODE|POOL-ID", value_parser = names::kubernetes_name)]
    what: String,
    /// Give up only the node's pool at this path
    #[arg(long, value_name = "DIR")]
    pool: Option<String>,
    /// Give up only this claim's volume
    #[arg(long, value_name = "[NAMESPACE/]NAME")]
    claim: Option<Name>,
    /// Also delete the lost claims and their pods, and make the claims again
    #[arg(long)]
    delete_claims: bool,
}

pub async fn run(session: &Session, args: &Args) -> Result<ExitCode> {
    let claim = args.claim.as_ref().map(|claim| claim.resolve(&session.scope)).transpose()?;
    let mut command = vec!["forget".to_owned(), args.what.clone()];
    command.extend(args.pool.iter().map(|pool| format!("--only-pool={pool}")));
    command.extend(claim.iter().map(|claim| format!("--claim={claim}")));

    let nodes = session.installation.nodes(None).await?;
    let (mut runner, losses) = Runner::choose(&nodes, &args.what, command).await?;
    ensure!(
        losses.is_some() || !args.delete_claims,
        "the driver is too old to name the lost claims. Upgrade the chart, or leave out --delete-claims"
    );
    let lost = lost_claims(losses.iter().flatten());
    let doomed = if args.delete_claims { claims::find(session, &lost).await? } else { Vec::new() };
    session.consent.confirm(&question(&args.what, losses.as_deref(), &doomed))?;

    let new_pools: Vec<_> = losses.iter().flatten().filter_map(replaced_path).collect();
    if !new_pools.is_empty() {
        runner.restart(session).await?;
    }
    if let Some(losses) = &losses {
        let is_unchanged = runner.plan().await?.as_ref() == Some(losses);
        ensure!(is_unchanged, "what is lost has changed meanwhile, so nothing was given up. Run the command again");
    }
    runner.forget().await?;
    runner.await_pools(&new_pools).await?;
    if args.delete_claims {
        claims::make_again(session, &doomed, |node| nodes.get(node).is_ok()).await?;
    } else if let Some((_, _, node)) = lost.first() {
        terminal::say(format_args!(
            "To make the Lost claims again, run kubectl homelab forget {node} --delete-claims"
        ))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Each lost claim, with the name of its volume and that volume's node.
fn lost_claims<'a>(losses: impl Iterator<Item = &'a Loss>) -> Vec<(FullName, &'a str, &'a str)> {
    let describe = |loss: &'a Loss| {
        let Loss::Volume { claim: Some(claim), name: volume, node } = loss else { return None };
        let (namespace, name) = claim.split_once('/')?;
        Some((FullName { namespace: namespace.into(), name: name.into() }, &**volume, &**node))
    };
    losses.filter_map(describe).collect()
}

fn replaced_path(loss: &Loss) -> Option<&std::path::Path> {
    if let Loss::Pool { path, replaced: true, .. } = loss { path.as_deref() } else { None }
}

fn question(what: &str, losses: Option<&[Loss]>, doomed: &[claims::Doomed]) -> String {
    let Some(losses) = losses else {
        return format!(
            "This gives up on {what} for good. If it is a node, its PersistentVolumes are removed and their claims \
             become Lost. No disk is touched."
        );
    };
    let mut lines = vec!["This gives up for good:".to_owned()];
    let mut listed: Vec<_> = losses.iter().collect();
    listed.sort_by_key(|loss| (!matches!(loss, Loss::Pool { .. }), loss.to_string()));
    lines.extend(listed.iter().map(|loss| format!("  {loss}")));
    lines.extend(losses.iter().filter_map(replaced_path).map(|path| {
        format!("The node will use whatever is at {} from now on, so mount the new disk there first.", path.display())
    }));
    if !doomed.is_empty() {
        lines.push("It deletes these claims and their pods, and makes the claims again:".into());
        lines.extend(doomed.iter().map(|claim| format!("  {claim}")));
    }
    lines.push("No data is deleted from any disk.".into());
    lines.join("\n")
}
