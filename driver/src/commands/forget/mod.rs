//! `homelab-csi forget`: a node, a pool or a volume's data is gone for good. No data is touched.

mod plan;

use std::{collections::HashSet, path::Path};

use anyhow::{Context, Result};
use homelab_api::driver::{Fault, FaultKind, Loss, SnapshotContent};
use plan::{Disk, Facts, Request};

use super::{args::ForgetArgs, in_cluster, output::print, pools};
use crate::{
    pool::Pool,
    steering::Cluster,
    store::{Note, health},
    sys::Dir,
};

pub fn run(args: &ForgetArgs) -> Result<()> {
    let notes = args.pools.notes()?;
    in_cluster(&args.driver_name, async |cluster| {
        let claim = args.claim.as_ref().map(ToString::to_string);
        let request = Request { what: &args.what, pool: args.only_pool.as_deref(), claim: claim.as_deref() };
        let facts = observe(cluster, args, notes.as_ref()).await?;
        let losses = plan::losses(&request, &facts)?;
        if args.json {
            return print(&(serde_json::to_string_pretty(&losses)? + "\n"));
        } else if args.dry_run {
            return losses.iter().try_for_each(|loss| print(&format!("This would give up {loss}.\n")));
        }
        for loss in &losses {
            give_up(cluster, loss, &facts).await?;
        }
        // The notes go last. The node serves no new pool until then, and an interrupted run can be repeated.
        for loss in &losses {
            if let (Loss::Pool { path: Some(path), replaced: true, .. }, Some(notes)) = (loss, &notes) {
                Note::remove(notes, path)?;
                print(&format!("The disk that is at {} now is used from here on.\n", path.display()))?;
            }
        }
        Ok(())
    })
}

async fn observe(cluster: &Cluster, args: &ForgetArgs, notes: Option<&Dir>) -> Result<Facts> {
    let is_pool = args.what.parse::<uuid::Uuid>().is_ok();
    let mut facts = Facts {
        own_node: args.node_id.clone(),
        is_ready: !is_pool && cluster.node(&args.what).await? == Some(true),
        reports: cluster.reports().await?,
        volumes: cluster
            .volumes(|_| true)
            .await?
            .into_iter()
            .map(|it| plan::Volume {
                name: it.name,
                handle: it.handle,
                node: it.node.unwrap_or_default(),
                path: it.path.unwrap_or_default().into(),
                claim: it.claim.filter(|claim| claim != "/"),
            })
            .collect(),
        lost_claims: cluster.lost_claims(&args.what).await?,
        snapshots: cluster.snapshot_contents(None).await?.unwrap_or_default(),
        disks: Vec::new(),
    };
    // The disks are read last, so that a volume which is made meanwhile is not taken for one without data.
    if is_pool || args.node_id.as_ref() == Some(&args.what) {
        let hung = pools::hung(&args.pools)?;
        for path in &args.pools.pools {
            facts.disks.push(look_at(path, notes, hung.contains(&&**path)).with_context(|| {
                format!("cannot tell whether pool {} is lost. If its disk is dead, unmount it first", path.display())
            })?);
        }
    }
    Ok(facts)
}

fn look_at(path: &Path, notes: Option<&Dir>, is_hung: bool) -> Result<Disk> {
    let expected = Note::expected(notes, path)?;
    // A pool that hangs may well answer again, so nothing in it counts as lost.
    let found = if is_hung { expected } else { Pool::id_at(path)? };
    if is_hung || found.is_none() {
        let health = health::faulty(path, Fault::new(if is_hung { FaultKind::Hung } else { FaultKind::Away }, ""));
        return Ok(Disk { expected, found, health, snapshots: HashSet::new() });
    }
    let pool = Pool::open(path)?;
    let snapshots = pool.list_snapshots()?.iter().map(|(id, _)| id.to_string()).collect();
    Ok(Disk { expected, found, health: health::examine(&pool, None, |_| Ok(()))?, snapshots })
}

async fn give_up(cluster: &Cluster, loss: &Loss, facts: &Facts) -> Result<()> {
    match loss {
        Loss::Pool { id, node, .. } => {
            let id = id.parse()?;
            // A pool that is at another of this node's paths by now keeps its report.
            if !(facts.own_node.as_ref() == Some(node) && facts.disks.iter().any(|it| it.found == Some(id))) {
                cluster.forget(id, node).await?;
            }
            print(&format!("Forgot pool {id} of node {node}.\n"))
        }
        Loss::Volume { name, claim, .. } => {
            // A claim that is Lost has no volume of ours, and the name in it is its author's word.
            let exists = facts.volumes.iter().any(|volume| volume.name == *name);
            if exists {
                cluster.drop_volume(name).await?;
            }
            let removed = exists.then(|| format!("Removed PersistentVolume {name}."));
            let lost = claim.as_ref().map(|claim| format!("Claim {claim} is Lost."));
            print(&(removed.into_iter().chain(lost).collect::<Vec<_>>().join(" ") + "\n"))
        }
        Loss::Snapshot { content, snapshot } => {
            let is_it = |it: &&SnapshotContent| it.name == *content;
            cluster.drop_snapshot(facts.snapshots.iter().find(is_it).context("no such snapshot")?).await?;
            print(&format!("Removed VolumeSnapshot {snapshot}.\n"))
        }
        Loss::Other => Ok(()),
    }
}
