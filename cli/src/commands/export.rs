//! `kubectl homelab export`.

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::ArgGroup;
use homelab_api::driver::{SnapshotRow, VolumeRow, VolumeState};

use crate::{
    choice::{ClaimOrPath, Entry, Wanted},
    cluster::{Located, Nodes},
    names::Name,
    session::{OnNode, Session},
    terminal,
    transfer::{ArchiveEnd, DestinationArgs},
};

#[derive(Debug, clap::Args)]
#[command(group = ArgGroup::new("source").required(true).args(["volume", "snapshot"]))]
pub struct Args {
    /// A claim, as NAME or NAMESPACE/NAME, or a path as `volumes -o wide` shows it
    #[arg(value_name = "CLAIM|PATH")]
    volume: Option<ClaimOrPath>,
    /// Export this snapshot instead, or the newest snapshot of this claim
    #[arg(long, value_name = "ID|CLAIM")]
    snapshot: Option<Name>,
    #[command(flatten)]
    destination: DestinationArgs,
    #[command(flatten)]
    only: OnNode,
}

/// The data to export.
struct Found {
    nodes: Nodes,
    node: String,
    /// The driver's flag that names it.
    flag: String,
    /// What it takes on disk, which is about the size of its archive.
    used: Option<u64>,
}

pub async fn run(session: &Session, args: &Args) -> Result<ExitCode> {
    let destination = args.destination.check()?;
    let found = match (&args.volume, &args.snapshot) {
        (Some(volume), _) => find_volume(session, volume, &args.only).await?,
        (None, snapshot) => find_snapshot(session, snapshot.as_ref().context("nothing is named")?, &args.only).await?,
    };
    let (node, bar) = (found.nodes.get(&found.node)?, terminal::progress("Exporting", found.used));
    let written = destination.write(async |out| {
        let mut archive = ArchiveEnd::new(bar.wrap_async_write(out));
        node.stream(&["export", &found.flag], &mut archive).await?;
        ensure!(archive.was_reached(), "the archive from node {} was cut off before its end", node.name);
        Ok(())
    });
    written.await?;
    bar.finish_and_clear();
    terminal::note(format_args!("Exported {} from {}.", homelab_api::driver::format_size(bar.position()), node.name));
    Ok(ExitCode::SUCCESS)
}

/// A claim that exists means the volume that it is bound to, whatever older copies there are and whichever other node
/// is down. Otherwise the name means the data that is kept for it.
async fn find_volume(session: &Session, volume: &ClaimOrPath, only: &OnNode) -> Result<Found> {
    let wanted = volume.resolve(&session.scope)?;
    if let Wanted::Claim(claim) = &wanted {
        match session.installation.bound(claim).await? {
            Some(bound) if only.node.as_ref().is_none_or(|node| *node == bound.node) => {
                let nodes = session.installation.nodes(Some(&bound.node)).await?;
                return Ok(Found { nodes, node: bound.node, flag: format!("--path={}", bound.path), used: None });
            }
            Some(_) => {}
            None => ensure!(
                session.installation.volume_name(claim).await?.is_none(),
                "{claim} is bound to a volume of another driver, so any data that a pool has for it is from an \
                 earlier claim. To export that, give its path as `volumes -o wide` shows it"
            ),
        }
    }
    let nodes = session.nodes(only).await?;
    let mut answers = nodes.list::<VolumeRow>(VolumeRow::COMMAND).await?;
    if matches!(wanted, Wanted::Claim(_)) {
        answers.items.retain(|item| !matches!(item.row.state, VolumeState::Aside | VolumeState::Missing));
    }
    let Located { node, row } = wanted.one(answers, only)?;
    ensure!(
        row.state != VolumeState::Waiting,
        "the data on {node} waits for its claim; make the claim, then export it"
    );
    let path = row.path.context("its record cannot be read")?;
    if matches!(wanted, Wanted::Claim(_)) {
        terminal::note(format_args!("Exporting the {} data at {}.", row.state, path.display()));
    }
    Ok(Found { nodes, node, flag: format!("--path={}", path.display()), used: row.used })
}

async fn find_snapshot(session: &Session, name: &Name, only: &OnNode) -> Result<Found> {
    let wanted = Wanted::id_or_claim::<SnapshotRow>(name, &session.scope)?;
    let nodes = session.nodes(only).await?;
    let Located { node, row } = wanted.newest(nodes.list::<SnapshotRow>(SnapshotRow::COMMAND).await?, only)?;
    Ok(Found { nodes, node, flag: format!("--snapshot={}", row.id), used: row.used })
}
