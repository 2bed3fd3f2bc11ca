//! `homelab-csi snapshots`. It needs no VolumeSnapshot, so snapshots stay usable after a rebuild.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use serde::Serialize;

use super::{Selector, announce, recipient, report};
use crate::{
    backend,
    cli::{SnapshotsArgs, SnapshotsCommand},
    error,
    model::{Layout, SnapshotId},
    store::{Content, Snapshot, Visitor},
};

pub(super) struct Entry<'a> {
    pub pool: &'a Visitor,
    pub id: SnapshotId,
    pub snapshot: error::Result<Snapshot>,
}

#[derive(Serialize)]
struct Row {
    id: String,
    claim: Option<String>,
    created: Option<String>,
    layout: Option<Layout>,
    capacity: Option<u64>,
    atomic: Option<bool>,
    /// Of its source.
    path: Option<PathBuf>,
    problem: Option<String>,
}

pub fn run(args: &SnapshotsArgs) -> Result<()> {
    let pools = args.pools.open()?;
    match &args.command {
        SnapshotsCommand::List { of, json } => {
            let entries = select(&pools, of.clone().map(Selector::Claim).as_ref())?;
            report::list(&entries.iter().map(row).collect::<Vec<_>>(), *json)
        }
        SnapshotsCommand::Restore { what, claim } => {
            let Entry { pool, id, snapshot } = newest(&pools, what)?;
            let snapshot = snapshot?;
            let claim = recipient(&pools, claim.as_ref(), snapshot.claim.as_ref())?;
            let (entry, _lock) = pool.open_snapshot(id)?;
            let data = backend::open(entry, snapshot.layout, snapshot.source.key)?;
            pool.deliver_copy(&*data, &claim, Content::Copy(snapshot.layout))?;
            report::print(&format!("Restored {id}.\n"))?;
            announce(pool, &claim)
        }
        SnapshotsCommand::Delete { what, all } => {
            let entries = select(&pools, Some(what))?;
            match entries.len() {
                0 => bail!(none(what)),
                count @ 2.. if !all => bail!("there are {count} snapshots {what}; name one by its id, or add --all"),
                _ => {}
            }
            for Entry { pool, id, snapshot } in entries {
                snapshot.and_then(|_| pool.discard_snapshot(id)).with_context(|| format!("{id} was left as it is"))?;
                pool.remove_discarded()?;
                report::print(&format!("Deleted {id}.\n"))?;
            }
            Ok(())
        }
    }
}

fn none(wanted: &Selector<SnapshotId>) -> String {
    format!("there is no snapshot {wanted}; see homelab-csi snapshots list")
}

pub(super) fn newest<'a>(pools: &'a [Visitor], wanted: &Selector<SnapshotId>) -> Result<Entry<'a>> {
    select(pools, Some(wanted))?.pop().with_context(|| none(wanted))
}

/// Oldest first.
fn select<'a>(pools: &'a [Visitor], wanted: Option<&Selector<SnapshotId>>) -> Result<Vec<Entry<'a>>> {
    let mut entries = Vec::new();
    for pool in pools {
        entries.extend(pool.snapshots()?.into_iter().map(|(id, snapshot)| Entry { pool, id, snapshot }));
    }
    entries.retain(|Entry { id, snapshot, .. }| {
        wanted.is_none_or(|wanted| wanted.matches(*id, snapshot.as_ref().ok().and_then(|it| it.claim.as_ref())))
    });
    entries.sort_by_key(|entry| (entry.snapshot.as_ref().ok().map(|snapshot| snapshot.created), entry.id));
    Ok(entries)
}

fn row(Entry { pool, id, snapshot }: &Entry) -> Row {
    let known = snapshot.as_ref().ok();
    Row {
        id: id.to_string(),
        claim: known.and_then(|snapshot| Some(snapshot.claim.as_ref()?.to_string())),
        created: known.and_then(|snapshot| report::time(snapshot.created)),
        layout: known.map(|snapshot| snapshot.layout),
        capacity: known.map(|snapshot| snapshot.capacity),
        atomic: known.map(|snapshot| snapshot.atomic),
        path: known.map(|snapshot| pool.root.path().join(&snapshot.path)),
        problem: snapshot.as_ref().err().map(ToString::to_string),
    }
}

impl report::Row for Row {
    const HEADINGS: &[&str] = &["ID", "CLAIM", "CREATED", "LAYOUT", "SIZE", "ATOMIC"];

    fn cells(&self) -> Vec<Option<String>> {
        vec![
            Some(self.id.clone()),
            self.claim.clone(),
            self.created.clone(),
            report::layout(self.layout),
            report::size(self.capacity),
            self.atomic.map(|atomic| if atomic { "yes" } else { "no" }.into()),
        ]
    }

    fn problem(&self) -> Option<&str> {
        self.problem.as_deref()
    }
}
