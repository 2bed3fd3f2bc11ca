//! `kubectl homelab snapshots`. It needs no VolumeSnapshot, so snapshots stay usable after a rebuild.

use std::process::ExitCode;

use anyhow::Result;
use homelab_api::driver::SnapshotRow;

use super::entries::{self, ListArgs, Listed, RestoreArgs};
use crate::{
    choice::Wanted,
    names::Name,
    session::{OnNode, Session},
    terminal::size,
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
    /// List snapshots, oldest first
    List(ListArgs),
    /// Have the next claim of its name adopt a copy of a snapshot
    Restore(RestoreArgs),
    /// Remove snapshots for good
    Delete {
        /// An id from the list, or a claim, as NAME or NAMESPACE/NAME
        #[arg(value_name = "ID|CLAIM")]
        what: Name,
        /// All of the claim's snapshots
        #[arg(long)]
        all: bool,
    },
}

pub async fn run(session: &Session, Args { command, only }: &Args) -> Result<ExitCode> {
    match command {
        Command::List(args) => entries::list::<SnapshotRow>(session, only, args).await,
        Command::Restore(args) => entries::restore::<SnapshotRow>(session, only, args, &["snapshots", "restore"]).await,
        Command::Delete { what, all } => {
            let wanted = Wanted::id_or_claim::<SnapshotRow>(what, &session.scope)?;
            let nodes = session.nodes(only).await?;
            let chosen = entries::select::<SnapshotRow>(&wanted, *all, &nodes, only).await?;
            let plan = "This removes these snapshots for good, even if a VolumeSnapshot still refers to them:";
            entries::remove(session, &nodes, &chosen, plan, &["snapshots", "delete"]).await?;
            Ok(ExitCode::SUCCESS)
        }
    }
}

impl Listed for SnapshotRow {
    const HEADINGS: &[&str] = &["ID", "CLAIM", "CREATED", "USED", "ATOMIC", "NODE"];
    const WIDE_HEADINGS: &[&str] = &["SIZE", "LAYOUT", "TAKEN-OF"];

    fn time(&self) -> Option<&str> {
        self.created.as_deref()
    }

    fn cells(&self, node: &str) -> Vec<Option<String>> {
        let Self { id, claim, created, used, atomic, capacity, layout, path, .. } = self.clone();
        let atomic = atomic.map(|atomic| if atomic { "yes" } else { "no" }.into());
        let path = path.map(|path| path.display().to_string());
        vec![Some(id), claim, created, used.map(size), atomic, Some(node.into()), capacity.map(size), layout, path]
    }
}
