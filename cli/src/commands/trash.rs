//! `kubectl homelab trash`.

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use homelab_api::driver::{TrashRow, VolumeRow, VolumeState};

use super::entries::{self, ListArgs, Listed, RestoreArgs};
use crate::{
    choice::{self, ClaimOrPath, Entry, Wanted},
    exit,
    names::Name,
    session::{OnNode, Session},
    terminal::{self, size},
};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    only: OnNode,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// List deleted volumes, oldest first
    List(ListArgs),
    /// Have the next claim of its name adopt a deleted volume
    Restore(RestoreArgs),
    /// Send unclaimed, set-aside or waiting data to the trash
    Put {
        /// The claim that had it, as NAME or NAMESPACE/NAME, or its path as `volumes -o wide` shows it
        #[arg(value_name = "CLAIM|PATH")]
        what: ClaimOrPath,
    },
    /// Remove deleted volumes for good
    Purge {
        /// An id from the list, or a claim, as NAME or NAMESPACE/NAME
        #[arg(value_name = "ID|CLAIM", required_unless_present = "all")]
        what: Option<Name>,
        /// All of the claim's entries or, without a claim, all of the namespace's. With -A that is the whole trash
        #[arg(long)]
        all: bool,
    },
}

const PURGE: &[&str] = &["trash", "purge"];
const PURGE_PLAN: &str = "This removes these deleted volumes for good:";

pub async fn run(session: &Session, Args { command, only }: &Args) -> Result<ExitCode> {
    match command {
        Command::List(args) => entries::list::<TrashRow>(session, only, args).await,
        Command::Restore(args) => entries::restore::<TrashRow>(session, only, args, &["trash", "restore"]).await,
        Command::Put { what } => put(session, only, what).await,
        Command::Purge { what: None, .. } => purge_all(session, only).await,
        Command::Purge { what: Some(what), all } => {
            let wanted = Wanted::id_or_claim::<TrashRow>(what, &session.scope)?;
            let nodes = session.nodes(only).await?;
            let chosen = entries::select::<TrashRow>(&wanted, *all, &nodes, only).await?;
            entries::remove(session, &nodes, &chosen, PURGE_PLAN, PURGE).await?;
            Ok(ExitCode::SUCCESS)
        }
    }
}

/// Nothing is chosen here, so a node that is down keeps its trash and does not stop the others.
async fn purge_all(session: &Session, only: &OnNode) -> Result<ExitCode> {
    let nodes = session.nodes(only).await?;
    let mut answers = nodes.list::<TrashRow>(TrashRow::COMMAND).await?;
    answers.items.retain(|item| session.scope.includes(item.row.claim()));
    if answers.items.is_empty() {
        terminal::note(format_args!("No deleted volume was found in {}.", session.scope));
    } else {
        entries::remove(session, &nodes, &answers.items, PURGE_PLAN, PURGE).await?;
    }
    Ok(exit::attention_if(answers.is_partial()))
}

async fn put(session: &Session, only: &OnNode, what: &ClaimOrPath) -> Result<ExitCode> {
    let wanted = what.resolve(&session.scope)?;
    let nodes = session.nodes(only).await?;
    let mut answers = nodes.list::<VolumeRow>(VolumeRow::COMMAND).await?;
    let is_live = |row: &VolumeRow| matches!(row.state, VolumeState::Mounted | VolumeState::Claimed);
    // After a restore or a move, a claim has the volume that it uses and an older copy. Its name means the older one.
    if matches!(wanted, Wanted::Claim(_)) && answers.items.iter().any(|it| wanted.matches(&it.row) && !is_live(&it.row))
    {
        answers.items.retain(|item| !is_live(&item.row));
    }
    let volume = wanted.one(answers, only)?;
    let (node, path) = (nodes.get(&volume.node)?, volume.row.path.clone().context("its record cannot be read")?);
    let shown = path.display();
    ensure!(!is_live(&volume.row), "{shown} on {} belongs to a claim that exists; delete the claim first", node.name);
    ensure!(
        volume.row.state != VolumeState::Unrecorded,
        "the driver has never had {shown} on {}, so it does not remove it. Remove it on the node, or let a claim adopt it",
        node.name
    );
    let mut plan =
        "This sends data to the trash, from which it is purged after a time, or sooner if the pool runs short"
            .to_owned();
    plan +=
        if volume.row.state == VolumeState::Waiting { ". The claim that it waits for will not get it:" } else { ":" };
    session.consent.confirm(&format!("{plan}\n{}", choice::list(&[volume])))?;
    node.run(&["trash", "put", "--", &path.to_string_lossy()]).await?;
    Ok(ExitCode::SUCCESS)
}

impl Listed for TrashRow {
    const HEADINGS: &[&str] = &["ID", "CLAIM", "DELETED", "USED", "NODE"];
    const WIDE_HEADINGS: &[&str] = &["SIZE", "LAYOUT", "WAS-AT"];

    fn time(&self) -> Option<&str> {
        self.deleted.as_deref()
    }

    fn cells(&self, node: &str) -> Vec<Option<String>> {
        let Self { id, claim, deleted, used, capacity, layout, path, .. } = self.clone();
        let path = path.map(|path| path.display().to_string());
        vec![Some(id), claim, deleted, used.map(size), Some(node.into()), capacity.map(size), layout, path]
    }
}
