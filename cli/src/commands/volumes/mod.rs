//! `kubectl homelab volumes`, which answers "what is eating my disk?".

mod report;
mod text;

use std::process::ExitCode;

use anyhow::Result;
use homelab_api::driver::{SnapshotRow, TrashRow, VolumeRow};
use report::{Item, Report};

use crate::{
    choice::Entry,
    cluster::Node,
    exit,
    session::{Format, Listing, OnNode, Session},
    terminal,
};

const STATES: &str = "\
States:
  mounted, claimed   A claim has it, and a pod does or does not use it
  unclaimed          It is kept for the next claim of that name
  waiting            It was restored or imported, and waits for the next claim of that name
  unrecorded         It is a folder that a claim of that name would adopt
  aside              It was in the way of a restore, and no claim will adopt it
  snapshot, trash    Several of one claim share a line, except with -o wide
  missing, damaged   Its data is gone, or its record cannot be read

A pool's totals count all namespaces, and KEPT is the sum of unclaimed, waiting and unrecorded data. Blocks that a
snapshot shares with its volume are counted for both.";

#[derive(Debug, clap::Args)]
#[command(after_help = STATES)]
pub struct Args {
    #[command(flatten)]
    listing: Listing,
    #[command(flatten)]
    only: OnNode,
}

pub async fn run(session: &Session, args: &Args) -> Result<ExitCode> {
    let nodes = session.nodes(&args.only).await?;
    let answers = nodes.ask(items).await?;
    let pools = nodes.up.iter().flat_map(|node| node.pools.iter().map(|pool| (&*node.name, pool)));
    let report = Report::new(answers, pools, &session.scope);
    match args.listing.output {
        Some(Format::Json) => terminal::print_json(&report)?,
        format => terminal::print(&text::render(&report, format == Some(Format::Wide))?)?,
    }
    for node in nodes.up.iter().filter(|node| node.pools.is_empty()) {
        terminal::warn(format_args!("the driver on {} is too old to say how full its pools are", node.name));
    }
    for item in &report.items {
        if let Some(problem) = &item.row.problem {
            terminal::warn(format_args!("node {}: {problem}", item.node));
        }
    }
    if args.listing.output != Some(Format::Json) {
        if report.items.is_empty() {
            terminal::note(format_args!("No data was found in {}.", session.scope));
        }
        if let Some(bytes) = report.elsewhere {
            terminal::note(format_args!("Other namespaces use {}. Add -A to list them.", terminal::size(bytes)));
        }
    }
    Ok(exit::attention_if(report.needs_attention()))
}

async fn items(node: &Node) -> Result<Vec<Item>> {
    let (volumes, snapshots, trash) = tokio::try_join!(
        node.json::<Vec<VolumeRow>>(VolumeRow::COMMAND),
        node.json::<Vec<SnapshotRow>>(SnapshotRow::COMMAND),
        node.json::<Vec<TrashRow>>(TrashRow::COMMAND),
    )?;
    let volumes = volumes.into_iter().map(Item::from);
    Ok(volumes.chain(snapshots.into_iter().map(Item::from)).chain(trash.into_iter().map(Item::from)).collect())
}
