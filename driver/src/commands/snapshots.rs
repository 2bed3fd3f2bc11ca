//! `homelab-csi snapshots`. It needs no VolumeSnapshot, so snapshots stay usable after a rebuild.

use anyhow::{Context, Result, bail};
use homelab_api::driver::SnapshotRow;

use super::{
    Selector, announce,
    args::{SnapshotsArgs, SnapshotsCommand},
    output, recipient,
};
use crate::{
    backend,
    error::{self, Error},
    model::SnapshotId,
    pool::{Pool, Snapshot, deleting},
    space::emergency_space,
    store::{self, Content},
};

pub(super) struct Entry<'a> {
    pub pool: &'a Pool,
    pub id: SnapshotId,
    pub snapshot: error::Result<Snapshot>,
}

pub fn run(args: &SnapshotsArgs) -> Result<()> {
    let pools = args.pools.open()?;
    match &args.command {
        SnapshotsCommand::List { of, json } => {
            let entries = select(&pools, of.clone().map(Selector::Claim).as_ref())?;
            output::list(&entries.iter().map(|entry| row(entry, *json)).collect::<Vec<_>>(), *json)
        }
        SnapshotsCommand::Restore { what, claim } => {
            let Entry { pool, id, snapshot } = newest(&pools, what)?;
            let snapshot = snapshot?;
            let claim = recipient(&pools, claim.as_ref(), snapshot.claim.as_ref())?;
            let (entry, _lock) = pool.open_snapshot(id)?;
            let data = backend::open(entry, snapshot.layout, snapshot.source.key)?;
            store::deliver_copy(pool, &*data, &claim, Content::Copy(snapshot.layout))?;
            output::print(&format!("Restored {id}.\n"))?;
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
                let earlier = deleting::queued(&pool.reserved)?;
                snapshot.and_then(|_| discard(pool, id)).with_context(|| format!("{id} was left as it is"))?;
                pool.finish_removals(&earlier)?;
                output::print(&format!("Deleted {id}.\n"))?;
            }
            Ok(())
        }
    }
}

fn discard(pool: &Pool, id: SnapshotId) -> error::Result<()> {
    if pool.is_making_snapshot(id)? {
        return Err(Error::Aborted(format!("snapshot {id} is still being made")));
    }
    emergency_space::with_room(&pool.reserved, || pool.discard_snapshot(id))
}

fn none(wanted: &Selector<SnapshotId>) -> String {
    format!("there is no snapshot {wanted}; see homelab-csi snapshots list")
}

pub(super) fn newest<'a>(pools: &'a [Pool], wanted: &Selector<SnapshotId>) -> Result<Entry<'a>> {
    select(pools, Some(wanted))?.pop().with_context(|| none(wanted))
}

/// The snapshots that are wanted, oldest first.
fn select<'a>(pools: &'a [Pool], wanted: Option<&Selector<SnapshotId>>) -> Result<Vec<Entry<'a>>> {
    let mut entries = Vec::new();
    for pool in pools {
        entries.extend(pool.list_snapshots()?.into_iter().map(|(id, snapshot)| Entry { pool, id, snapshot }));
    }
    entries.retain(|Entry { id, snapshot, .. }| {
        wanted.is_none_or(|wanted| wanted.matches(*id, snapshot.as_ref().ok().and_then(|it| it.claim.as_ref())))
    });
    entries.sort_by_key(|entry| (entry.snapshot.as_ref().ok().map(|it| (it.position(), it.created)), entry.id));
    Ok(entries)
}

/// Describes a snapshot. `measure` adds its usage, which only the JSON shows, since that means reading every folder in
/// it.
fn row(Entry { pool, id, snapshot }: &Entry, measure: bool) -> SnapshotRow {
    let known = snapshot.as_ref().ok();
    SnapshotRow {
        id: id.to_string(),
        claim: known.and_then(|snapshot| Some(snapshot.claim.as_ref()?.to_string())),
        created: known.and_then(|snapshot| output::time(snapshot.created)),
        layout: known.map(|snapshot| snapshot.layout.keyword().into()),
        capacity: known.map(|snapshot| snapshot.capacity),
        atomic: known.map(|snapshot| snapshot.atomic),
        path: known.map(|snapshot| pool.absolute(&snapshot.path)),
        problem: snapshot.as_ref().err().map(ToString::to_string),
        used: measure.then(|| pool.snapshot_usage(*id).ok()).flatten(),
        pool: Some(pool.root.path().into()),
    }
}

impl output::Row for SnapshotRow {
    const HEADINGS: &[&str] = &["ID", "CLAIM", "CREATED", "LAYOUT", "SIZE", "ATOMIC"];

    fn cells(&self) -> Vec<Option<String>> {
        vec![
            Some(self.id.clone()),
            self.claim.clone(),
            self.created.clone(),
            self.layout.clone(),
            output::size(self.capacity),
            self.atomic.map(|atomic| if atomic { "yes" } else { "no" }.into()),
        ]
    }

    fn problem(&self) -> Option<&str> {
        self.problem.as_deref()
    }
}
